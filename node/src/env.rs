//! Environment variables as plain data.

use std::str::FromStr;

/// What a hook that has no stderr leaves for the shim to say, with a tab for each line end.
pub const NOTICE: &str = "QPGUARD_NOTICE";
/// Set by the schedulers' hooks: an epilog will want this job's peaks and failures.
pub const RECORD: &str = "QPGUARD_RECORD";
/// Lists the variables that qpguard added to this environment, each as its `receipt`.
pub const SET_BY_US: &str = "QPGUARD_SET";

/// Holds the value's fingerprint, so that a variable which a script then changes is the user's again.
pub fn receipt(name: &str, value: &str) -> String {
    format!(
        "{name}:{:x}",
        crate::text::fingerprint(value.as_bytes()) as u32
    )
}

/// A list, since it is built in every launch and searched a few dozen times. The first of a name counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Env(Vec<(String, String)>);

impl Env {
    pub fn current() -> Self {
        let text = |word: std::ffi::OsString| {
            word.into_string()
                .unwrap_or_else(|word| word.to_string_lossy().into_owned())
        };
        std::env::vars_os()
            .map(|(name, value)| (text(name), text(value)))
            .collect()
    }

    /// An empty value counts as unset, as it does for the libraries.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter()
            .find(|variable| variable.0 == name)
            .map(|variable| variable.1)
            .filter(|value| !value.is_empty())
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.trim().parse().ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|variable| variable.0 != name);
    }

    pub fn set_by_us(&self) -> impl Iterator<Item = &str> {
        self.get(SET_BY_US)
            .unwrap_or_default()
            .split(',')
            .filter_map(|entry| {
                let (name, _) = entry.split_once(':')?;
                (receipt(name, self.get(name)?) == entry).then_some(name)
            })
    }
}

impl<Name: Into<String>, Value: Into<String>> FromIterator<(Name, Value)> for Env {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(pairs: I) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }
}
