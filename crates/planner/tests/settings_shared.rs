//! Rank 0 plans for the other ranks from the settings that they send it. It would overwrite any
//! that they left out, so every variable that a stack names must be one that is sent.

use qpguard_planner::stack;
use std::path::Path;

/// The quoted words in the sources under `folder` that look like the name of a variable.
fn variables_named_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            names.extend(variables_named_in(&path));
            continue;
        }
        let source = std::fs::read_to_string(path).unwrap();
        let product = source.split("#[cfg(test)]").next().unwrap();
        for word in product.split('"') {
            let is_name = word
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            if is_name && word.contains('_') && word.starts_with(char::is_uppercase) {
                names.push(word.to_owned());
            }
        }
    }
    names
}

#[test]
fn every_variable_that_a_stack_names_is_sent() {
    let names = variables_named_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/stack"));
    assert!(names.len() > 50);
    for name in names {
        assert!(
            stack::is_setting(&name),
            "add {name} to its stack's setting_prefixes"
        );
    }
}

#[test]
fn secrets_and_the_ranks_own_numbers_are_not() {
    for name in [
        "AWS_SECRET_ACCESS_KEY",
        "OMPI_MCA_orte_precondition_transports",
        "MV2_COMM_WORLD_RANK",
    ] {
        assert!(!stack::is_setting(name), "{name}");
    }
}
