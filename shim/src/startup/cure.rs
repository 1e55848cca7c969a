//! Asks the `qpguard` executable for the line that cures a failure, since the planner is not here.

use super::{environment, executable, spawn};
use qpguard_diagnosis::cause::Cause;
use qpguard_host::helper;
use qpguard_planner::env::Env;

/// None if it knows no cure, or cannot be run. `held` is what was held of that which ran out.
pub fn ask(env: &Env, cause: Cause, held: u64, is_outnumbered: bool) -> Option<String> {
    let mut options = vec![format!("--cause={}", cause.id()), format!("--held={held}")];
    if is_outnumbered {
        options.push("--outnumbered".into());
    }
    let options = options.into_iter().map(String::into_bytes).collect();
    let arguments =
        executable::arguments(&executable::find(env).ok()?, helper::CURE_COMMAND, options);
    let output = spawn::output(&arguments, &environment::for_helper()).ok()?;
    String::from_utf8(output.stdout)
        .ok()
        .filter(|line| !line.is_empty())
}
