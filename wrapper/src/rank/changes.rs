//! Changes to a rank's environment.

use qpguard_planner::env::Variable;
use std::ffi::OsString;

#[derive(Clone, Debug)]
pub struct Change {
    pub name: String,
    /// None removes the variable.
    pub value: Option<OsString>,
}

impl Change {
    pub fn set(name: &str, value: impl Into<OsString>) -> Self {
        Self {
            name: name.to_owned(),
            value: Some(value.into()),
        }
    }

    pub fn unset(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            value: None,
        }
    }
}

impl From<&Variable> for Change {
    fn from(variable: &Variable) -> Self {
        Self::set(&variable.name, &variable.value)
    }
}
