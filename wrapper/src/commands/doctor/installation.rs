//! Checks of qpguard's own files.

use super::check::{Check, Health};
use crate::config::layer::Layer;
use crate::config::setup::{Setup, SetupError};
use crate::config::site::Place;
use crate::node::cache;
use crate::preload::shim_file;
use qpguard_host::ledger::LedgerFile;
use qpguard_planner::env::Env;
use std::path::Path;

pub fn checks(config: Option<&Path>, env: &Env) -> Vec<Check> {
    vec![site_file(config, env), shim(), ledger()]
}

fn site_file(config: Option<&Path>, env: &Env) -> Check {
    const ID: &str = "site-file";
    let options = Layer::naming_config(config);
    match Setup::load(&options, Place::of(env)) {
        Ok(_) => Check::new(ID, Health::Fine, "the site file has no fault"),
        Err(SetupError::InUsersFile(fault) | SetupError::InSitesFile(fault)) => {
            Check::new(ID, Health::Warning, fault.to_string())
                .fixed_by("mend it; until then qpguard changes nothing")
        }
    }
}

fn shim() -> Check {
    const ID: &str = "shim";
    let Err(reason) = shim_file::installed() else {
        return Check::new(
            ID,
            Health::Fine,
            "nothing bars the use of an installed shim",
        );
    };
    Check::new(
        ID,
        Health::Warning,
        format!("the installed shim is not used: {reason}"),
    )
    .fixed_by("install qpguard under a plain path to which only its owner can write")
}

fn ledger() -> Check {
    const ID: &str = "ledger";
    if let Some(folder) = cache::folder()
        && let Ok(mount) = rustix::fs::statvfs(folder.path(""))
        && mount.f_bavail * mount.f_frsize >= size_of::<LedgerFile>() as u64
    {
        return Check::new(ID, Health::Fine, "there is room for a ledger");
    }
    Check::new(
        ID,
        Health::Warning,
        "there is no room for a ledger, so jobs go uncounted",
    )
    .fixed_by("free /dev/shm, and remove a qpguard-UID there that is not that user's")
}
