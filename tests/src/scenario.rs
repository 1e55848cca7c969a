//! Finds the scenarios: the functions named `test_*` in the shell files under `tests/scenarios`.

use crate::root;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Scenario {
    /// Such as `guest/rescue::openib_is_rescued`.
    pub name: String,
    pub file: PathBuf,
    pub function: String,
    pub is_in_guest: bool,
    /// From a line `# needs: WORD...` among the comments just above the function.
    pub needs: Vec<String>,
}

pub fn all() -> Vec<Scenario> {
    let mut scenarios = in_folder("", false);
    scenarios.extend(in_folder("guest/", true));
    scenarios
}

fn in_folder(subfolder: &str, is_in_guest: bool) -> Vec<Scenario> {
    let folder = root().join("tests/scenarios").join(subfolder);
    let mut files: Vec<PathBuf> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "sh"));
    files.sort();
    files
        .iter()
        .flat_map(|file| in_file(file, subfolder, is_in_guest))
        .collect()
}

fn in_file(file: &Path, subfolder: &str, is_in_guest: bool) -> Vec<Scenario> {
    let topic = file.file_stem().unwrap().to_string_lossy();
    let mut scenarios: Vec<Scenario> = Vec::new();
    let mut needs = Vec::new();
    for line in fs::read_to_string(file).unwrap().lines() {
        assert!(
            !line.starts_with("  # needs:"),
            "{}: `{line}` counts only above its function",
            file.display()
        );
        if let Some(words) = line.strip_prefix("# needs:") {
            needs.extend(words.split_whitespace().map(str::to_owned));
        } else if let Some(rest) = line.strip_prefix("test_") {
            let title = rest
                .strip_suffix("() {")
                .unwrap_or_else(|| panic!("{}: cannot read `{line}`", file.display()));
            let function = format!("test_{title}");
            assert!(
                scenarios.iter().all(|other| other.function != function),
                "{function} is defined twice"
            );
            scenarios.push(Scenario {
                name: format!("{subfolder}{topic}::{title}"),
                file: file.to_owned(),
                function,
                is_in_guest,
                needs: std::mem::take(&mut needs),
            });
        } else if !line.starts_with('#') {
            assert!(
                needs.is_empty(),
                "{}: `# needs:` stands above no scenario",
                file.display()
            );
        }
    }
    scenarios
}
