//! How a hook tells Slurm what to give a task.

use crate::change::Change;
use crate::limits;

/// What a TaskProlog prints for a change. None if Slurm could not take it whole.
pub fn line(change: &Change) -> Option<String> {
    let name = &change.name;
    let Some(value) = &change.value else {
        return Some(format!("unset {name}\n"));
    };
    let value = value.to_str()?;
    if value.contains(['\n', '\r']) {
        log::debug!("{name} is left out, since its value has several lines");
        return None;
    }
    Some(format!("export {name}={value}\n"))
}

/// Raises the task's soft limit on locked memory to the hard one. Slurm sets the limit from this
/// variable after all hooks have run, and the `U` makes it do so under any slurm.conf.
pub fn raised_memlock() -> Change {
    let hard = limits::memlock().hard.unwrap_or(libc::RLIM_INFINITY);
    Change::set("SLURM_RLIMIT_MEMLOCK", format!("U{hard}"))
}
