//! The libraries' configuration files, as variables in the order of their lines.

use qpguard_planner::env::Variable;

/// `NAME=value` lines. Sections are ignored: a setting that may apply is treated as the user's.
pub fn variables(content: &str) -> Vec<Variable> {
    let assignments = lines(content).filter_map(assignment);
    assignments
        .map(|found| Variable::new(&found.name, without_comment(&found.value)))
        .collect()
}

/// Open MPI's `name = value`, and the `--mca name value` and `-x NAME=value` of its tuning files.
pub fn mca_parameters(content: &str) -> Vec<Variable> {
    let mut found = Vec::new();
    let mut is_in_comment = false;
    for mut line in lines(content) {
        if is_in_comment || line.starts_with("/*") {
            let Some((_, rest)) = line.split_once("*/") else {
                is_in_comment = true;
                continue;
            };
            is_in_comment = false;
            line = rest.trim();
        }
        if line.starts_with('-') {
            found.extend(tuning_options(line));
        } else if let Some(plain) = assignment(line) {
            found.push(mca_parameter(&plain.name, &plain.value));
        }
    }
    found
}

fn tuning_options(line: &str) -> Vec<Variable> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let mut found = Vec::new();
    for start in 0..words.len() {
        match words[start..] {
            ["-mca" | "--mca", name, value, ..] => found.push(mca_parameter(name, value)),
            ["-x" | "--x", setting, ..] => found.extend(variables(setting)),
            _ => {}
        }
    }
    found
}

fn mca_parameter(name: &str, value: &str) -> Variable {
    Variable::new(&format!("OMPI_MCA_{name}"), value.trim_matches(['"', '\'']))
}

fn lines(content: &str) -> impl Iterator<Item = &str> {
    content.split(['\n', '\r']).map(str::trim)
}

fn assignment(line: &str) -> Option<Variable> {
    let (name, value) = line.split_once('=')?;
    let (name, value) = (name.trim(), value.trim());
    let is_name = name
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || character == '_');
    if !is_name || name.is_empty() || value.is_empty() {
        return None;
    }
    Some(Variable::new(name, value))
}

/// A semicolon starts a comment only after a space, since libfabric has it in the names of
/// providers.
fn without_comment(mut value: &str) -> &str {
    for mark in [" ;", "\t;", "#"] {
        if let Some((before, _)) = value.split_once(mark) {
            value = before;
        }
    }
    value.trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(found: Vec<Variable>) -> Vec<String> {
        found.iter().map(Variable::to_string).collect()
    }

    #[test]
    fn open_mpi_files_have_three_kinds_of_comment_and_two_syntaxes() {
        let content = "# a = 1\r\n// b = 1\n/* c = 1\nd = 1 */\n\
            \tbtl =  ^openib \r\n--mca pml ob1 -x UCX_TLS=rc\npml=\n";
        assert_eq!(
            shown(mca_parameters(content)),
            ["OMPI_MCA_btl=^openib", "OMPI_MCA_pml=ob1", "UCX_TLS=rc"]
        );
    }

    #[test]
    fn ini_files_may_have_sections_and_trailing_comments() {
        let content = "[Grace]\nCPU model=Grace\n; UCX_A=1\nUCX_TLS = rc,sm ; why\r\n#UCX_B=2";
        assert_eq!(shown(variables(content)), ["UCX_TLS=rc,sm"]);
    }
}
