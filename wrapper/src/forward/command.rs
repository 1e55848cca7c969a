//! A launcher's command line, in parts that can be changed. Pure.

use qpguard_host::preloads;
use qpguard_planner::env::Variable;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// What must reach the ranks.
#[derive(Default)]
pub struct Forwarded {
    /// These are set in the launcher's own environment too.
    pub variables: Vec<Variable>,
    /// None under `--mode off`.
    pub shim: Option<PathBuf>,
}

impl Forwarded {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|variable| variable.name.as_str())
    }

    /// A value that the user gives LD_PRELOAD for the ranks, which would replace ours.
    pub fn with_shim(&self, preloads: &str) -> String {
        match &self.shim {
            Some(shim) if !preloads::has_shim(preloads.as_ref()) => {
                preloads::with_shim(preloads.as_ref(), shim)
                    .to_string_lossy()
                    .into_owned()
            }
            _ => preloads.to_owned(),
        }
    }

    /// Leaves any `NAME=VALUE` but LD_PRELOAD's as it is.
    pub fn with_shim_in(&self, assignment: &str) -> String {
        match assignment.split_once('=') {
            Some((preloads::VARIABLE, preloads)) => {
                format!("{}={}", preloads::VARIABLE, self.with_shim(preloads))
            }
            _ => assignment.to_owned(),
        }
    }

    /// A list of names and assignments, with ours added.
    pub fn extend_list(&self, list: &str, separator: &str) -> String {
        let entries = list.split(separator).filter(|entry| !entry.is_empty());
        let mut entries: Vec<String> = entries.map(|entry| self.with_shim_in(entry)).collect();
        for name in self.names() {
            if !entries.iter().any(|entry| name_in(entry) == name) {
                entries.push(name.to_owned());
            }
        }
        entries.join(separator)
    }
}

/// Of a `NAME` or a `NAME=VALUE`.
pub fn name_in(entry: &str) -> &str {
    entry.split('=').next().unwrap_or(entry)
}

pub struct Rewritten {
    pub command: Vec<OsString>,
    /// What the launcher itself needs in its environment, besides what it forwards.
    pub environment: Vec<Variable>,
}

/// Some words of a command line.
pub struct Words(pub Vec<OsString>);

impl Words {
    pub fn has_any(&self, options: &[&str]) -> bool {
        self.0.iter().any(|word| is_one_of(word, options))
    }

    /// The words that follow any of these.
    pub fn values_after(&self, options: &[&str]) -> Vec<&str> {
        let pairs = self
            .0
            .array_windows()
            .filter(|[option, _]| is_one_of(option, options));
        pairs.filter_map(|[_, value]| value.to_str()).collect()
    }

    /// Replaces each word that follows all of `sequence`.
    pub fn change_values_after(&mut self, sequence: &[&str], change: impl Fn(&str) -> String) {
        for place in sequence.len()..self.0.len() {
            if self.0[place - sequence.len()..place] == *sequence
                && let Some(value) = self.0[place].to_str()
            {
                self.0[place] = change(value).into();
            }
        }
    }

    pub fn prepend(&mut self, words: Vec<&str>) {
        self.0.splice(0..0, words.into_iter().map(OsString::from));
    }
}

fn is_one_of(word: &OsStr, options: &[&str]) -> bool {
    options.iter().any(|option| word == *option)
}

/// We cannot tell where a launcher's options end, since we do not know how many values each takes.
/// So we look at every word, for options that no program is likely to have.
pub struct LauncherCommand {
    launcher: OsString,
    /// The parts between colons, each with its options and its program. There is at least one.
    pub sections: Vec<Words>,
}

impl LauncherCommand {
    pub fn parse(command: &[OsString]) -> Self {
        let sections = command[1..]
            .split(|word| word == ":")
            .map(|words| Words(words.to_vec()));
        Self {
            launcher: command[0].clone(),
            sections: sections.collect(),
        }
    }

    pub fn has_any(&self, options: &[&str]) -> bool {
        self.sections.iter().any(|section| section.has_any(options))
    }

    pub fn values_after(&self, options: &[&str]) -> Vec<&str> {
        self.sections
            .iter()
            .flat_map(|section| section.values_after(options))
            .collect()
    }

    pub fn change_values_after(&mut self, sequence: &[&str], change: impl Fn(&str) -> String) {
        for section in &mut self.sections {
            section.change_values_after(sequence, &change);
        }
    }

    pub fn into_words(self) -> Vec<OsString> {
        let mut words = vec![self.launcher];
        for (number, section) in self.sections.into_iter().enumerate() {
            if number > 0 {
                words.push(":".into());
            }
            words.extend(section.0);
        }
        words
    }
}
