//! Environment variables as plain data, and the record of which ones qpguard set.

use crate::text;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Lists the variables that qpguard added to this environment, each as its receipt. A nested launch
/// inherits those variables, and must not take them for the user's.
pub const SET_BY_US: &str = "QPGUARD_SET";

#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

impl Variable {
    pub fn new(name: &str, value: impl ToString) -> Self {
        Self {
            name: name.to_owned(),
            value: value.to_string(),
        }
    }

    /// Holds the value's fingerprint, so that a variable which a script then changes is the user's.
    pub fn receipt(&self) -> String {
        let fingerprint = text::fingerprint(self.value.as_bytes()) as u32;
        format!("{}:{fingerprint:x}", self.name)
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.name, self.value)
    }
}

/// A list and not a map, since it is built in every launch and searched only a few dozen times.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Env(Vec<Variable>);

impl Env {
    /// The first of a name counts, and an empty value counts as unset, as for the libraries.
    pub fn get(&self, name: &str) -> Option<&str> {
        let variable = self.0.iter().find(|variable| variable.name == name)?;
        if variable.value.is_empty() {
            return None;
        }
        Some(&variable.value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// None if the variable is unset, or is no `T`.
    pub fn parse<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.trim().parse().ok()
    }

    pub fn variables(&self) -> &[Variable] {
        &self.0
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|variable| variable.name != name);
    }

    /// The variables that qpguard set, and that still have the values which it gave them.
    pub fn set_by_us(&self) -> Vec<Variable> {
        let mut ours = Vec::new();
        for receipt in self.get(SET_BY_US).unwrap_or_default().split(',') {
            let Some((name, _)) = receipt.split_once(':') else {
                continue;
            };
            let Some(value) = self.get(name) else {
                continue;
            };
            let variable = Variable::new(name, value);
            if variable.receipt() == receipt {
                ours.push(variable);
            }
        }
        ours
    }
}

impl<Name: Into<String>, Value: Into<String>> FromIterator<(Name, Value)> for Env {
    fn from_iter<Pairs: IntoIterator<Item = (Name, Value)>>(pairs: Pairs) -> Self {
        let variables = pairs.into_iter().map(|(name, value)| Variable {
            name: name.into(),
            value: value.into(),
        });
        Self(variables.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_that_a_script_has_changed_is_no_longer_ours() {
        let kept = Variable::new("KEPT", 1);
        let receipts = format!(
            "{},{}",
            kept.receipt(),
            Variable::new("CHANGED", 1).receipt()
        );
        let env = Env::from_iter([("KEPT", "1"), ("CHANGED", "2"), (SET_BY_US, &receipts)]);
        assert_eq!(env.set_by_us(), [kept]);
    }
}
