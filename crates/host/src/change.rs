//! A change to the environment of a rank or a task.

use crate::helper::Item;
use qpguard_planner::env::Variable;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Clone, Debug, PartialEq)]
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

    /// Adds it to a reply of the executable's.
    pub fn write(&self, reply: &mut Vec<u8>) {
        let name = self.name.as_bytes();
        match &self.value {
            Some(value) => Item::Set(&[name, b"=", value.as_bytes()].concat()).write(reply),
            None => Item::Unset(name).write(reply),
        }
    }

    /// None for an item of another kind.
    pub fn read(item: Item) -> Option<Self> {
        let (Item::Set(text) | Item::Unset(text)) = item else {
            return None;
        };
        let mut parts = text.splitn(2, |byte| *byte == b'=');
        Some(Self {
            name: String::from_utf8_lossy(parts.next()?).into_owned(),
            value: parts.next().map(|value| OsStr::from_bytes(value).into()),
        })
    }
}

impl From<&Variable> for Change {
    fn from(variable: &Variable) -> Self {
        Self::set(&variable.name, &variable.value)
    }
}
