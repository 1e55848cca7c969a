//! What the user has set for the MPI library: in the environment, or in the library's own files.

use crate::env::{Env, Variable};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A line of a configuration file, under the name that it would have in the environment.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct FileSetting {
    pub name: String,
    pub value: String,
    pub file: String,
    /// Whether the library lets it outrank the environment.
    pub is_forced: bool,
}

#[derive(Clone, Copy)]
pub struct UserSettings<'a> {
    pub env: &'a Env,
    /// Strongest first.
    pub files: &'a [FileSetting],
    /// Variables that qpguard may add, while the planner works out what the job would then cost.
    pub on_trial: &'a [Variable],
}

impl<'a> UserSettings<'a> {
    pub fn new(env: &'a Env, files: &'a [FileSetting]) -> Self {
        Self {
            env,
            files,
            on_trial: &[],
        }
    }

    /// The line that the library will go by. None if it goes by the environment, or by its default.
    fn deciding_line(self, name: &str) -> Option<&'a FileSetting> {
        let mut lines = self.files.iter().filter(|line| line.name == name);
        if let Some(forced) = lines.clone().find(|line| line.is_forced) {
            return Some(forced);
        }
        if self.env.has(name) {
            return None;
        }
        lines.next()
    }

    /// The value that the library will see.
    pub fn get(self, name: &str) -> Option<&'a str> {
        let on_trial = self.on_trial.iter().find(|ours| ours.name == name);
        match (self.deciding_line(name), on_trial) {
            (Some(line), _) if line.is_forced => Some(&line.value),
            (_, Some(ours)) => Some(&ours.value),
            (Some(line), None) => Some(&line.value),
            (None, None) => self.env.get(name),
        }
    }

    pub fn has(self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Those that have a value anywhere, in order.
    pub fn names(self) -> BTreeSet<&'a str> {
        let in_files = self.files.iter().map(|line| line.name.as_str());
        let variables = self.env.variables().iter();
        let mut names: BTreeSet<&str> = variables.map(|one| one.name.as_str()).collect();
        names.extend(in_files);
        names
    }

    pub fn has_any(self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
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
        match self.deciding_line(name) {
            Some(line) => Some(format!("{name}={} (in {})", line.value, line.file)),
            None => Some(format!("{name}={}", self.get(name)?)),
        }
    }
}

/// Whether a list such as `a,b` or `^a,b` admits anything that goes by one of `names`. With no
/// list, everything is admitted.
pub fn admits(list: Option<&str>, names: &[&str]) -> bool {
    let list = unquoted(list.unwrap_or_default());
    if list.is_empty() {
        return true;
    }
    match list.strip_prefix('^') {
        Some(exclusions) => !names_any(exclusions, names),
        None => names_any(list, names),
    }
}

fn names_any(list: &str, names: &[&str]) -> bool {
    list.split([',', ';'])
        .any(|entry| names.contains(&entry.trim().trim_start_matches('\\')))
}

pub fn unquoted(value: &str) -> &str {
    value.trim().trim_matches(['"', '\''])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(name: &str, is_forced: bool) -> FileSetting {
        FileSetting {
            name: name.into(),
            value: "file".into(),
            file: "a.conf".into(),
            is_forced,
        }
    }

    #[test]
    fn the_environment_outranks_a_file_unless_the_file_is_forced() {
        let env = &Env::from_iter([("A", "env"), ("B", "env")]);
        let files = &[line("A", false), line("B", true), line("C", false)];
        let settings = UserSettings::new(env, files);
        assert_eq!(settings.describe("A").unwrap(), "A=env");
        assert_eq!(settings.describe("B").unwrap(), "B=file (in a.conf)");
        assert_eq!(settings.get("C"), Some("file"));
        assert_eq!(settings.get("D"), None);
    }

    #[test]
    fn a_list_admits_what_it_names_or_does_not_exclude() {
        assert!(admits(None, &["ucx"]));
        assert!(admits(Some("\"ob1, ucx\""), &["ucx"]));
        assert!(admits(Some("^ob1"), &["ucx"]));
        assert!(!admits(Some("^ob1,ucx"), &["ucx"]));
        assert!(!admits(Some("ob1"), &["ucx"]));
    }
}
