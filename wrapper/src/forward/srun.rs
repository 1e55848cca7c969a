//! srun sends the ranks its whole environment, unless `--export` or a variable gives a list. Pure.

use super::command::{Forwarded, LauncherCommand};
use qpguard_planner::env::{Env, Variable};
use std::ffi::{OsStr, OsString};

/// `sbatch --export` sets the second.
const LISTS: [&str; 2] = ["SRUN_EXPORT_ENV", "SLURM_EXPORT_ENV"];

/// Returns the variables that srun itself needs.
pub fn forward(
    command: &mut LauncherCommand,
    forwarded: &Forwarded,
    env: &Env,
    is_program: impl Fn(&OsStr) -> bool,
) -> Vec<Variable> {
    for section in &mut command.sections {
        // A program may well have an `--export` of its own.
        let end = end_of_options(&section.0, &is_program);
        let mut follows_export = false;
        for word in &mut section.0[..end] {
            let text = word.to_string_lossy().into_owned();
            if follows_export {
                *word = extend(&text, forwarded).into();
            } else if let Some(list) = text.strip_prefix("--export=") {
                *word = format!("--export={}", extend(list, forwarded)).into();
            }
            follows_export = text == "--export";
        }
    }
    let mut variables = Vec::new();
    for name in LISTS {
        if let Some(list) = env.get(name) {
            variables.push(Variable::new(name, extend(list, forwarded)));
        }
    }
    variables
}

/// Each of srun's options takes at most one value. A word that could be either counts as the
/// program.
fn end_of_options(words: &[OsString], is_program: impl Fn(&OsStr) -> bool) -> usize {
    let mut may_be_value = false;
    for (place, word) in words.iter().enumerate() {
        let bytes = word.as_encoded_bytes();
        let is_option = bytes.starts_with(b"-") && word != "--";
        if !is_option && (!may_be_value || word == "--" || is_program(word)) {
            return place;
        }
        may_be_value = is_option && !bytes.contains(&b'=');
    }
    words.len()
}

fn extend(list: &str, forwarded: &Forwarded) -> String {
    if list.eq_ignore_ascii_case("ALL") {
        return list.to_owned();
    }
    if list.eq_ignore_ascii_case("NONE") {
        return forwarded.extend_list("", ",");
    }
    forwarded.extend_list(list, ",")
}
