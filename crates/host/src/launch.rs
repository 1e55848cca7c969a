//! The launch that this process is part of, from its variables and its ancestors.

use crate::process::{self, Process};
use qpguard_planner::env::Env;
use qpguard_planner::launcher::{self, Launch, Launcher, hydra};
use qpguard_planner::text;

/// The innermost one.
pub fn launcher(env: &Env) -> Option<&'static Launcher> {
    launcher::innermost(env, || Some(process::known_daemon()?.name))
}

pub fn read(env: &Env) -> Option<Launch> {
    launcher(env)?.read(env)
}

/// The same on all nodes of the launch, and in no other launch that runs at the same time. None if
/// the launcher gives no such thing.
pub fn id(launch: &Launch, env: &Env) -> Option<u64> {
    let mut id = None;
    // The variables may be those of an outer Hydra.
    if launch.launcher.has_daemon(hydra::PROXY) {
        id = process::known_daemon().and_then(|daemon| id_from_proxy(&daemon));
    }
    let id = id.or_else(|| launch.launcher.id(env))?;
    let whole = format!("{} {} {id}", launch.launcher.name, launch.job.ranks);
    Some(text::fingerprint(whole.as_bytes()))
}

fn id_from_proxy(daemon: &Process) -> Option<String> {
    let command_line = process::command_line(daemon.pid);
    let words = command_line
        .iter()
        .map(|word| word.to_str().unwrap_or_default());
    hydra::id_from_proxy(&words.collect::<Vec<_>>())
}
