//! The site file: TOML with the command line's options as keys, and overrides by partition or queue.
//!
//! Each entry becomes a command-line word, so the two cannot drift apart. A bad entry costs only itself.

use crate::options::Options;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const SCOPES: [&str; 2] = ["partition", "queue"];
const MOST_FAULTS: usize = 10;

#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Site {
    general: Vec<String>,
    /// (scope, name, words)
    overrides: Vec<(String, String, Vec<String>)>,
    /// Each names its place.
    pub faults: Vec<String>,
}

/// Where the job runs.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    pub partition: Option<&'a str>,
    pub queue: Option<&'a str>,
}

struct Reader<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
    /// The first on each line: one mistake can upset the parser several times over.
    faults: BTreeMap<usize, String>,
}

impl Site {
    pub fn parse(content: &str, path: &Path) -> Self {
        let (table, errors) = DeTable::parse_recoverable(content);
        let mut reader = Reader {
            path,
            line_ends: content.match_indices('\n').map(|(offset, _)| offset).collect(),
            faults: BTreeMap::new(),
        };
        errors.iter().for_each(|error| reader.fault(error.span().unwrap_or_default().start, error.message()));

        let mut site = Self::default();
        for (key, value) in table.get_ref() {
            match value.get_ref() {
                DeValue::Table(sections) if SCOPES.contains(&key.get_ref().as_ref()) => {
                    for (name, section) in sections {
                        reader.section(&mut site, key.get_ref(), name.get_ref().to_string(), section);
                    }
                }
                _ => site.general.extend(reader.word(key, value.get_ref())),
            }
        }
        site.faults = reader
            .faults
            .into_iter()
            .take(MOST_FAULTS)
            .map(|(line, fault)| format!("{}, line {line}: {fault}", path.display()))
            .collect();
        site
    }

    pub fn unreadable(fault: String) -> Self {
        Self { faults: vec![fault], ..Self::default() }
    }

    /// Later words outrank earlier ones.
    pub fn words(&self, place: Place) -> Vec<String> {
        let applies = |(scope, name, _): &&(String, String, _)| {
            Some(name.as_str()) == if scope == "queue" { place.queue } else { place.partition }
        };
        self.general
            .iter()
            .chain(self.overrides.iter().filter(applies).flat_map(|section| &section.2))
            .cloned()
            .collect()
    }
}

impl Reader<'_> {
    fn line_of(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    fn fault(&mut self, offset: usize, fault: &str) {
        let line = self.line_of(offset);
        self.faults.entry(line).or_insert_with(|| fault.to_owned());
    }

    fn section(&mut self, site: &mut Site, scope: &str, name: String, section: &Spanned<DeValue>) {
        let Some(entries) = section.get_ref().as_table() else {
            return self.fault(section.span().start, &format!("a {scope}'s options belong under [{scope}.NAME]"));
        };
        let mut words = Vec::new();
        for (key, value) in entries {
            match value.get_ref() {
                // Grid Engine's queues have names such as all.q, and `[queue.all.q]` is how anyone would write one.
                DeValue::Table(_) => self.section(site, scope, format!("{name}.{}", key.get_ref()), value),
                plain => words.extend(self.word(key, plain)),
            }
        }
        site.overrides.push((scope.to_owned(), name, words));
    }

    fn word(&mut self, key: &Spanned<std::borrow::Cow<str>>, value: &DeValue) -> Option<String> {
        // What the parser salvages from a broken line, such as the 262 of `262,144`, is not what was meant.
        let line = self.line_of(key.span().start);
        let checked = (!self.faults.contains_key(&line)).then(|| self.checked_word(key.get_ref(), value))?;
        checked.map_err(|fault| self.fault(key.span().start, &fault)).ok()
    }

    fn checked_word(&self, key: &str, value: &DeValue) -> Result<String, String> {
        let command = Options::command();
        let keys = || command.get_arguments().filter_map(clap::Arg::get_long).filter(|key| *key != "config");
        let name = key.replace('_', "-");
        if !keys().any(|key| key == name) {
            let nearest = keys().chain(SCOPES).min_by_key(|key| {
                (strsim::damerau_levenshtein(key, &name.to_lowercase()) * 100) / key.len().max(name.len())
            });
            return match SCOPES.contains(&key) {
                true => Err(format!("a {key}'s options belong under [{key}.NAME]")),
                false => Err(format!("unknown key `{key:.60}`; the nearest is `{}`", nearest.unwrap_or_default())),
            };
        }
        let text = match value {
            DeValue::String(file) if name == "devinfo" => {
                self.path.with_file_name("").join(file.as_ref()).to_string_lossy().into_owned()
            }
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) if number.radix() == 10 => number.as_str().to_owned(),
            DeValue::Boolean(switch) => switch.to_string(),
            other => return Err(format!("`{key}` cannot be this {}", other.type_str())),
        };
        let word = format!("--{name}={text}");
        Options::parse(std::slice::from_ref(&word)).map(|_| word).map_err(|error| {
            let choices =
                error.get(clap::error::ContextKind::ValidValue).map(|choices| format!("expected one of {choices}"));
            format!(
                "`{key}` cannot be `{text:.60}`: {}",
                error.source().map(ToString::to_string).or(choices).unwrap_or_default()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(content: &str) -> Site {
        Site::parse(content, Path::new("/etc/site.toml"))
    }

    #[test]
    fn a_partition_or_queue_overrides_the_general_part() {
        let site = parse(
            "max_qps = \"262,144\"\r\ndevinfo = 'ib.txt'\n[partition.old]\nmax-qps = 65_000\n[queue.all.q]\nstrict = true\n",
        );
        assert!(site.faults.is_empty(), "{:?}", site.faults);
        let options = |partition, queue| Options::parse(&site.words(Place { partition, queue })).unwrap();
        assert_eq!(options(None, None).devinfo.unwrap(), Path::new("/etc/ib.txt"));
        assert_eq!(
            (options(Some("new"), None).max_qps, options(Some("old"), None).max_qps),
            (Some(262_144), Some(65_000))
        );
        assert_eq!((options(Some("all.q"), None).strict, options(None, Some("all.q")).strict), (None, Some(true)));
    }

    #[test]
    fn each_fault_names_its_line_and_costs_only_itself() {
        let site =
            parse("mode = \"off\"\nmax_qp = 9\nrails = 0\n[partition.a]\ntransport = \"tcp\"\nmax-qps = 262,144\n");
        assert_eq!(site.faults[0], "/etc/site.toml, line 2: unknown key `max_qp`; the nearest is `max-qps`");
        assert_eq!(
            site.faults[1],
            "/etc/site.toml, line 3: `rails` cannot be `0`: expected a whole number from 1 to 64"
        );
        assert!(
            site.faults[2].starts_with("/etc/site.toml, line 5: `transport` cannot be `tcp`: expected one of auto, rc")
        );
        assert!(site.faults[3].starts_with("/etc/site.toml, line 6: "));
        assert_eq!(site.words(Place { partition: Some("a"), queue: None }), ["--mode=off"]);
    }
}
