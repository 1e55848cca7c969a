//! `--route spread`: gives this rank one adapter, through its MPI library's own variable.

use crate::cache::FOLDER;
use crate::decision::Decision;
use crate::launcher::Job;
use crate::settings::Settings;
use crate::stack::{Stack, set};
use qpguard_node::sysfs::Adapter;
use qpguard_node::{identity, route};

pub const FOR_THE_SHIM: &str = "QPGUARD_ROUTE";

/// The user's own choice of devices, for any of these stacks.
pub fn users_choice(stacks: &[&Stack], settings: Settings) -> Option<String> {
    stacks
        .iter()
        .flat_map(|stack| stack.devices.chosen_by)
        .find_map(|name| settings.describe(name))
}

pub fn spread(
    job: &Job,
    stacks: &[&Stack],
    settings: Settings,
    adapters: &[Adapter],
    decision: &mut Decision,
) {
    let chosen = match users_choice(stacks, settings) {
        Some(setting) => Err(format!("your {setting} is kept")),
        None => route::choose(adapters, settings.env, FOLDER.as_ref()),
    };
    match chosen {
        Ok(adapter) => {
            decision.settings.extend(
                stacks
                    .iter()
                    .filter_map(|stack| (stack.devices.only)(&adapter.name, adapter.port)),
            );
            decision.settings.push(set(FOR_THE_SHIM, adapter.name));
        }
        Err(why) if job.local_rank.is_none_or(|rank| rank == 0) => {
            decision.notices.push(format!(
                "--route spread changes nothing on {}: {why}",
                identity::host_name()
            ));
        }
        Err(_) => {}
    }
}
