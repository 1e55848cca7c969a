//! What the author of a faulty site file most likely meant.

use super::place::SCOPES;
use qpguard_planner::stack::Family;
use qpguard_planner::text::whole_number;

/// No key or choice is nearly this long, and the comparison takes time with the length.
const LONGEST_COMPARED: usize = 60;

pub fn keys(command: &clap::Command) -> impl Iterator<Item = &str> {
    command
        .get_arguments()
        .filter_map(clap::Arg::get_long)
        .filter(|key| *key != "config")
}

pub fn nearest<'a>(typed: &str, choices: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = format!("{typed:.LONGEST_COMPARED$}").to_lowercase();
    choices.min_by_key(|choice| {
        strsim::damerau_levenshtein(choice, &typed) * 100 / choice.len().max(typed.len())
    })
}

/// None for a key that takes a number or a file.
pub fn nearest_value(command: &clap::Command, key: &str, typed: &str) -> Option<String> {
    if key == "stack" {
        return nearest(typed, Family::names().into_iter()).map(str::to_owned);
    }
    let choices = command
        .get_arguments()
        .find(|option| option.get_long() == Some(key))?
        .get_possible_values();
    let names = || choices.iter().map(|choice| choice.get_name());
    // By spelling alone, `false` is nearer to `act` than to `off`.
    let synonyms: &[&str] = match typed.to_lowercase().as_str() {
        "" | "true" | "yes" | "on" | "1" | "enabled" => &["true", "act"],
        "false" | "no" | "off" | "0" | "none" | "disabled" => &["false", "off", "none"],
        _ => &[],
    };
    let synonym = names().find(|name| synonyms.contains(name));
    synonym
        .or_else(|| nearest(typed, names()))
        .map(str::to_owned)
}

/// A valid line that is close to one that is not TOML. None if there is none.
pub fn nearest_line(command: &mut clap::Command, line: &str) -> Option<String> {
    let line = line.split('#').next()?.trim();
    let mended = match line.strip_prefix('[') {
        Some(header) => nearest_header(header)?,
        None => nearest_assignment(command, line)?,
    };
    if mended == line {
        return None;
    }
    Some(mended)
}

fn nearest_header(header: &str) -> Option<String> {
    let (scope, name) = header
        .trim_matches(['[', ']', ' '])
        .split_once(['.', ' ', ':', '='])?;
    let scope = nearest(scope, SCOPES.into_iter())?;
    let name = unquoted(name);
    if name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    {
        return Some(format!("[{scope}.{name}]"));
    }
    Some(format!("[{scope}.{name:?}]"))
}

fn nearest_assignment(command: &mut clap::Command, line: &str) -> Option<String> {
    const MOST_TYPOS: usize = 2;
    let is_separator = |c: char| c == '=' || c == ':' || c.is_whitespace();
    let (typed_key, typed_value) = line.split_once(is_separator).unwrap_or((line, ""));
    let typed_key =
        format!("{:.LONGEST_COMPARED$}", typed_key.trim_start_matches('-')).replace('_', "-");
    let typed_value = unquoted(typed_value.trim_start_matches(is_separator));

    let key = nearest(&typed_key, keys(command))?.to_owned();
    if strsim::damerau_levenshtein(&key, &typed_key.to_lowercase()) > MOST_TYPOS {
        return None;
    }
    let value = nearest_value(command, &key, typed_value).unwrap_or_else(|| typed_value.to_owned());
    command
        .try_get_matches_from_mut([format!("--{key}={value}")])
        .ok()?;

    if let Some(number) = whole_number(&value) {
        Some(format!("{key} = {number}"))
    } else if value == "true" || value == "false" {
        Some(format!("{key} = {value}"))
    } else {
        Some(format!("{key} = {value:?}"))
    }
}

/// Also without the curly quotes of a word processor.
fn unquoted(text: &str) -> &str {
    text.trim_matches(|c: char| {
        c.is_whitespace() || "\"'`;\u{2018}\u{2019}\u{201c}\u{201d}".contains(c)
    })
}
