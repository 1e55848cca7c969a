//! The libraries' configuration files, as (variable, value) in file order.

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let is_name = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    Some((Some(name.trim()).filter(is_name)?, value.trim())).filter(|(_, value)| !value.is_empty())
}

fn lines(content: &str) -> impl Iterator<Item = &str> {
    content.split(['\n', '\r']).map(str::trim)
}

/// `NAME=value` lines. Sections are ignored: a setting that may apply is treated as the user's.
pub fn variables(content: &str) -> Vec<(String, String)> {
    // A semicolon starts a comment only after a space: libfabric has it in the names of providers.
    let without_comment = |value: &str| {
        [" ;", "\t;", "#"]
            .iter()
            .fold(value, |value, mark| {
                value.split(mark).next().unwrap_or_default()
            })
            .trim()
            .to_owned()
    };
    lines(content)
        .filter_map(assignment)
        .map(|(name, value)| (name.to_owned(), without_comment(value)))
        .collect()
}

/// Open MPI's `name = value`, and the `--mca name value` and `-x NAME=value` of its tuning files.
pub fn mca_parameters(content: &str) -> Vec<(String, String)> {
    let (mut found, mut in_comment) = (Vec::new(), false);
    let parameter = |name: &str, value: &str| {
        (
            format!("OMPI_MCA_{name}"),
            value.trim_matches(['"', '\'']).to_owned(),
        )
    };
    for mut line in lines(content) {
        if in_comment || line.starts_with("/*") {
            in_comment = !line.contains("*/");
            line = line.split_once("*/").map_or("", |(_, rest)| rest.trim());
        }
        if line.starts_with('-') {
            let words: Vec<_> = line.split_whitespace().collect();
            for at in 0..words.len() {
                match words[at..] {
                    ["-mca" | "--mca", name, value, ..] => found.push(parameter(name, value)),
                    ["-x" | "--x", setting, ..] => found.extend(variables(setting)),
                    _ => {}
                }
            }
        } else {
            found.extend(assignment(line).map(|(name, value)| parameter(name, value)));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(found: Vec<(String, String)>) -> Vec<String> {
        found
            .into_iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    }

    #[test]
    fn open_mpi_files_have_three_kinds_of_comment_and_two_syntaxes() {
        let content = "# a = 1\r\n// b = 1\n/* c = 1\nd = 1 */\n\tbtl =  ^openib \r\n--mca pml ob1 -x UCX_TLS=rc\npml=\n";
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
