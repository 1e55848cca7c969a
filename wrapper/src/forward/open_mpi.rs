//! Open MPI's mpirun sends another node only the variables that it is told to: by `-x`, or by the
//! list in a parameter. Up to version 4 it aborts if it is given both. Pure.

use super::command::{Forwarded, LauncherCommand, Words, name_in};
use qpguard_host::preloads;
use qpguard_planner::env::Variable;
use qpguard_planner::user_settings::UserSettings;

const EXPORT: [&str; 2] = ["-x", "--x"];
const LIST: &str = "mca_base_env_list";
const DELIMITER: &str = "mca_base_env_list_delimiter";
/// Where version 4 keeps the `-x` of a tuning file.
const LIST_FROM_TUNING: &str = "OMPI_MCA_mca_base_env_list_internal";
pub const TUNING: [&str; 4] = ["-tune", "--tune", "-am", "--am"];

#[derive(Clone, Copy, PartialEq)]
pub enum Generation {
    /// Each program of the job has its own `-x`.
    UpToFour,
    /// The first program's `-x` serves all.
    Five,
}

/// Returns the variables that mpirun itself needs.
pub fn forward(
    command: &mut LauncherCommand,
    forwarded: &Forwarded,
    generation: Generation,
    settings: UserSettings,
) -> Vec<Variable> {
    for option in EXPORT {
        command.change_values_after(&[option], |exported| forwarded.with_shim_in(exported));
    }

    let typed_delimiter = command.values_after(&[DELIMITER]).pop();
    let delimiter = typed_delimiter.or(settings.get(&format!("OMPI_MCA_{DELIMITER}")));
    let delimiter = &delimiter.unwrap_or(";").to_owned();
    if command.has_any(&[LIST]) {
        command.change_values_after(&[LIST], |list| forwarded.extend_list(list, delimiter));
        return Vec::new();
    }
    let list_variable = format!("OMPI_MCA_{LIST}");
    if let Some(list) = settings.get(&list_variable) {
        return vec![Variable::new(
            &list_variable,
            forwarded.extend_list(list, delimiter),
        )];
    }

    if generation == Generation::Five {
        add_exports(&mut command.sections[0], forwarded);
        return Vec::new();
    }
    // With its programs in a file, mpirun ignores a `-x` on its command line.
    if command.has_any(&["-app", "--app"]) && !command.has_any(&TUNING) {
        return vec![Variable::new(
            LIST_FROM_TUNING,
            forwarded.extend_list("", ";"),
        )];
    }
    for section in &mut command.sections {
        add_exports(section, forwarded);
    }
    Vec::new()
}

fn add_exports(section: &mut Words, forwarded: &Forwarded) {
    // mpirun allows a spare colon, but not options with no program.
    if section.0.is_empty() {
        return;
    }
    let exported = section.values_after(&EXPORT);
    let has_own_preloads = exported
        .iter()
        .any(|entry| name_in(entry) == preloads::VARIABLE);
    let mut options = Vec::new();
    for name in forwarded.names() {
        if name != preloads::VARIABLE || !has_own_preloads {
            options.extend(["-x", name]);
        }
    }
    section.prepend(options);
}
