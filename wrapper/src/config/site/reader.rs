//! Turns the site file into command-line words, or names its first fault.

use super::place::{Place, SCOPES};
use super::spelling;
use crate::config::options::Options;
use serde::{Deserialize, Serialize};
use std::error::Error;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Entry {
    /// Such as `--max-qps=262144`.
    pub word: String,
    pub line: usize,
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Fault {
    pub line: usize,
    pub reason: String,
}

/// Checks the whole file, and returns the entries that apply at `place`. Later ones outrank earlier
/// ones.
pub fn parse(content: &str, path: &Path, place: Place) -> Result<Vec<Entry>, Fault> {
    let mut reader = Reader {
        path,
        line_ends: content
            .match_indices('\n')
            .map(|(offset, _)| offset)
            .collect(),
        command: Options::command(),
    };
    let table = DeTable::parse(content).map_err(|error| reader.syntax_fault(content, &error))?;

    let mut general = Vec::new();
    let mut overrides: [Vec<Entry>; SCOPES.len()] = Default::default();
    for (key, value) in table.get_ref() {
        let scope = key.get_ref().as_ref();
        let precedence = SCOPES.iter().position(|known| *known == scope);
        let (Some(precedence), DeValue::Table(sections)) = (precedence, value.get_ref()) else {
            general.push(reader.entry(key, value.get_ref())?);
            continue;
        };
        let wanted = place.name_in(scope);
        for (name, section) in sections {
            overrides[precedence].extend(reader.section(scope, name.get_ref(), section, wanted)?);
        }
    }
    general.extend(overrides.into_iter().flatten());
    Ok(general)
}

struct Reader<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
    /// The command line's parser, which judges each value.
    command: clap::Command,
}

impl Reader<'_> {
    fn line_of(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    fn syntax_fault(&mut self, content: &str, error: &toml::de::Error) -> Fault {
        let line = self.line_of(error.span().unwrap_or_default().start);
        let typed = content.lines().nth(line - 1).unwrap_or_default().trim();
        // A no-break space, as pasted from a web page, would look like the plain one that it should
        // be.
        let shown = typed.replace('\u{a0}', "<no-break space>");
        let mut reason = format!("`{shown:.60}` is not valid TOML: {}", error.message());
        if let Some(mended) = spelling::nearest_line(&mut self.command, typed) {
            reason += &format!("; the nearest is `{mended:.80}`");
        }
        Fault { line, reason }
    }

    /// Checks a `[scope.name]`, and returns its entries if it is the one that is `wanted`.
    fn section(
        &mut self,
        scope: &str,
        name: &str,
        section: &Spanned<DeValue>,
        wanted: Option<&str>,
    ) -> Result<Vec<Entry>, Fault> {
        let Some(table) = section.get_ref().as_table() else {
            return Err(Fault {
                line: self.line_of(section.span().start),
                reason: misplaced(scope),
            });
        };
        let mut entries = Vec::new();
        for (key, value) in table {
            if value.get_ref().is_table() {
                // Grid Engine's queues have names such as all.q, and `[queue.all.q]` is how anyone
                // would write one.
                entries.extend(self.section(
                    scope,
                    &format!("{name}.{}", key.get_ref()),
                    value,
                    wanted,
                )?);
                continue;
            }
            let entry = self.entry(key, value.get_ref())?;
            if wanted == Some(name) {
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    fn entry(&mut self, key: &Spanned<DeString>, value: &DeValue) -> Result<Entry, Fault> {
        let line = self.line_of(key.span().start);
        match self.word(key.get_ref(), value) {
            Ok(word) => Ok(Entry { word, line }),
            Err(reason) => Err(Fault { line, reason }),
        }
    }

    fn word(&mut self, key: &str, value: &DeValue) -> Result<String, String> {
        if SCOPES.contains(&key) {
            return Err(misplaced(key));
        }
        let name = key.replace('_', "-");
        if !spelling::keys(&self.command).any(|known| known == name) {
            let nearest = spelling::nearest(&name, spelling::keys(&self.command).chain(SCOPES));
            return Err(format!(
                "unknown key `{key:.60}`; the nearest is `{}`",
                nearest.unwrap_or_default()
            ));
        }
        let text = match value {
            DeValue::String(file) if name == "devinfo" => self
                .path
                .with_file_name("")
                .join(file.as_ref())
                .to_string_lossy()
                .into_owned(),
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) if number.radix() == 10 => number.as_str().to_owned(),
            DeValue::Boolean(switch) => switch.to_string(),
            other => return Err(format!("`{key}` cannot be this {}", other.type_str())),
        };
        let word = format!("--{name}={text}");
        let Err(error) = self.command.try_get_matches_from_mut([&word]) else {
            return Ok(word);
        };

        let mut reason = format!("`{key}` cannot be `{text:.60}`");
        if let Some(expected) = error.source() {
            reason += &format!(": {expected}");
        } else if let Some(choices) = error.get(clap::error::ContextKind::ValidValue) {
            reason += &format!(": expected one of {choices}");
        }
        if let Some(nearest) = spelling::nearest_value(&self.command, &name, &text) {
            reason += &format!("; the nearest is `{nearest}`");
        }
        Err(reason)
    }
}

fn misplaced(scope: &str) -> String {
    format!("the options for one {scope} belong under [{scope}.NAME]")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(content: &str, partition: Option<&str>, queue: Option<&str>) -> Options {
        let entries = parse(
            content,
            Path::new("/etc/site.toml"),
            Place {
                partition,
                queue,
                ..Place::default()
            },
        )
        .unwrap();
        let words: Vec<_> = entries.into_iter().map(|entry| entry.word.into()).collect();
        crate::config::layer::Layer::parse(&words).unwrap().options
    }

    fn fault(content: &str) -> String {
        let fault = parse(content, Path::new("site.toml"), Place::default()).unwrap_err();
        format!("site.toml, line {}: {}", fault.line, fault.reason)
    }

    #[test]
    fn a_partition_or_queue_overrides_the_general_part() {
        let site = "max_qps = \"262,144\"\r\ndevinfo = 'ib.txt'\nwait = 9\n\
            [partition.old]\nmax-qps = 65_000\nwait = 1\n[queue.all.q]\nstrict = true\n";
        assert_eq!(
            options(site, None, None).devinfo.unwrap(),
            Path::new("/etc/ib.txt")
        );
        assert_eq!(options(site, Some("new"), None).max_qps, Some(262_144));
        assert_eq!(options(site, Some("old"), None).max_qps, Some(65_000));
        assert_eq!(options(site, Some("old"), None).wait, Some(1));
        assert_eq!(options(site, Some("all.q"), None).strict, None);
        assert_eq!(options(site, None, Some("all.q")).strict, Some(true));
    }

    #[test]
    fn a_user_outranks_an_account_and_that_a_partition_in_any_order() {
        let site = "[user.j.doe]\nwait = 1\n[account.42]\nwait = 2\n[partition.p]\nwait = 3\n";
        let last_word = |account, user| {
            let partition = Some("p");
            let place = Place {
                partition,
                account,
                user,
                queue: None,
            };
            parse(site, Path::new("site.toml"), place)
                .unwrap()
                .pop()
                .unwrap()
                .word
        };
        assert_eq!(last_word(Some("42"), Some("j.doe")), "--wait=1");
        assert_eq!(last_word(Some("42"), Some("j")), "--wait=2");
        assert_eq!(last_word(Some("j.doe"), Some("42")), "--wait=3");
    }

    #[test]
    fn a_bad_key_or_value_is_named_with_its_line_and_the_nearest_spelling() {
        assert_eq!(
            fault("mode = 'off'\nmax_qp = 9"),
            "site.toml, line 2: unknown key `max_qp`; the nearest is `max-qps`"
        );
        assert_eq!(
            fault("rails = 0"),
            "site.toml, line 1: `rails` cannot be `0`: expected a whole number from 1 to 64"
        );
        assert_eq!(
            fault("[partition.elsewhere]\nmode = 'of'"),
            "site.toml, line 2: `mode` cannot be `of`: expected one of act, observe, off; \
             the nearest is `off`"
        );
        assert!(fault("[partiton.old]\nmode = 'off'").ends_with("the nearest is `partition`"));
        assert!(fault("stack = 'opnib'").ends_with("the nearest is `openib`"));
        assert!(fault("strict = 'yes'").ends_with("the nearest is `true`"));
        assert!(fault("mode = false").ends_with("the nearest is `off`"));
        assert!(fault("[queue]\nmode = 'off'").ends_with("belong under [queue.NAME]"));
    }

    #[test]
    fn a_line_that_is_not_toml_is_shown_mended() {
        for typed in [
            "mode = off",
            "mode off",
            "mode: off",
            "mode = \u{201c}off\u{201d}",
            "mode = \"off",
            "--mode=OFF # x",
        ] {
            let fault = fault(&format!("wait = 1\n{typed}\nquota = 2\n"));
            assert!(fault.starts_with("site.toml, line 2: "), "{fault}");
            assert!(
                fault.ends_with("the nearest is `mode = \"off\"`"),
                "{fault}"
            );
        }
        assert!(fault("mode\u{a0}= 'off'").contains("`mode<no-break space>= 'off'`"));
        assert!(fault("max-qps = 262,144").ends_with("the nearest is `max-qps = 262144`"));
        assert!(fault("max-memory = 4G").ends_with("the nearest is `max-memory = \"4G\"`"));
        assert!(fault("strict").ends_with("the nearest is `strict = true`"));
        assert!(
            fault("[partition.old\nmode = 'off'").ends_with("the nearest is `[partition.old]`")
        );
        assert!(fault("[queue all.q]").ends_with("the nearest is `[queue.all.q]`"));
    }

    #[test]
    fn no_spelling_is_made_up_for_prose_or_for_a_repeated_key() {
        assert!(!fault("switched off by the night shift\nmode = 'off'").contains("nearest"));
        assert!(!fault("mode = \"off\"\nmode = \"act\"").contains("nearest"));
    }
}
