//! Hydra sends the ranks its whole environment, unless an option says otherwise. Pure.

use super::command::{Forwarded, LauncherCommand};
use qpguard_host::preloads;

const WITHHOLDING: [&str; 4] = ["-genvnone", "-genvlist", "-envnone", "-envlist"];

pub fn forward(command: &mut LauncherCommand, forwarded: &Forwarded) {
    for option in ["-genv", "-env"] {
        command.change_values_after(&[option, preloads::VARIABLE], |preloads| {
            forwarded.with_shim(preloads)
        });
        command.change_values_after(&[option], |assignment| forwarded.with_shim_in(assignment));
    }
    if command.has_any(&WITHHOLDING) {
        // First, since the last `-genv` of a name counts.
        let mut options = Vec::new();
        for variable in &forwarded.variables {
            options.extend(["-genv", &variable.name, &variable.value]);
        }
        command.sections[0].prepend(options);
    }
}
