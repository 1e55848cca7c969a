//! What the user has set for the MPI library: in the environment, or in the library's own files.

use qpguard_node::env::Env;
use serde::{Deserialize, Serialize};

/// A line of a configuration file, under the name that it would have in the environment.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct FileSetting {
    pub name: String,
    pub value: String,
    pub file: String,
    /// Whether the library lets it outrank the environment.
    pub forced: bool,
}

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub env: &'a Env,
    /// Strongest first.
    pub files: &'a [FileSetting],
}

impl<'a> Settings<'a> {
    /// The value that the library will see, and the file that it is from.
    fn find(self, name: &str) -> Option<(&'a str, Option<&'a str>)> {
        let in_file = |forced| {
            let found = self
                .files
                .iter()
                .find(|setting| setting.name == name && setting.forced == forced)?;
            Some((found.value.as_str(), Some(found.file.as_str())))
        };
        in_file(true)
            .or_else(|| Some((self.env.get(name)?, None)))
            .or_else(|| in_file(false))
    }

    pub fn get(self, name: &str) -> Option<&'a str> {
        self.find(name).map(|found| found.0)
    }

    pub fn number(self, name: &str) -> Option<u64> {
        self.get(name)?.trim().parse().ok()
    }

    pub fn switch(self, name: &str) -> Option<bool> {
        match self.get(name)?.trim().to_ascii_lowercase().as_str() {
            "t" | "true" | "y" | "yes" | "on" | "enabled" => Some(true),
            "f" | "false" | "n" | "no" | "off" | "disabled" => Some(false),
            other => other.parse::<i64>().ok().map(|number| number != 0),
        }
    }

    /// `NAME=VALUE`, with its file if it has one.
    pub fn describe(self, name: &str) -> Option<String> {
        let (value, file) = self.find(name)?;
        Some(format!(
            "{name}={value}{}",
            file.map(|file| format!(" (in {file})")).unwrap_or_default()
        ))
    }
}

/// Whether a list such as `a,b` or `^a,b` admits anything that goes by one of `names`. No list admits all.
pub fn admits(list: Option<&str>, names: &[&str]) -> bool {
    let Some(list) = list
        .map(|list| list.trim().trim_matches(['"', '\'']))
        .filter(|list| !list.is_empty())
    else {
        return true;
    };
    let (negated, list) = list
        .strip_prefix('^')
        .map_or((false, list), |rest| (true, rest));
    list.split([',', ';'])
        .any(|entry| names.contains(&entry.trim().trim_start_matches('\\')))
        != negated
}
