//! The options in force: the user's over the site's, and the adapters that they describe.

use crate::cache::{self, Computed, Source};
use crate::fabric::Adapter;
use crate::options::Options;
use crate::site::{Place, Site};
use crate::{devinfo, typed};
use qpguard_node::env::Env;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::Path;

pub const SITE_FILE: &str = "/etc/qpguard.toml";

#[derive(Default)]
pub struct Setup {
    pub options: Options,
    /// From `--devinfo`.
    pub stated: Option<Vec<Adapter>>,
    /// Faults of the site's, which never stop a job.
    pub warnings: Vec<String>,
}

pub fn place(env: &Env) -> Place<'_> {
    Place { partition: env.get("SLURM_JOB_PARTITION"), queue: env.get("QUEUE").or(env.get("PBS_QUEUE")) }
}

impl Setup {
    /// Fails on a fault in what the user gave.
    pub fn load(typed: Options, place: Place) -> Result<Self, String> {
        let path = typed.config.as_deref().unwrap_or(Path::new(SITE_FILE));
        let site = match typed.config.is_some() || path.symlink_metadata().is_ok() {
            true => parsed("site", path, |content| Ok(Site::parse(content, path))).unwrap_or_else(Site::unreadable),
            false => Site::default(),
        };
        let mut warnings = site.faults.clone();
        let is_users_devinfo = typed.devinfo.is_some();
        let options = typed.over_site(Options::parse(&site.words(place)).unwrap_or_default());
        let read = |path: &Path| {
            parsed("devinfo", path, |content| {
                devinfo::parse(content).map_err(|why| format!("{}: {why}", path.display()))
            })
        };
        let stated = match options.devinfo.as_deref().map(read) {
            Some(Err(fault)) if is_users_devinfo => return Err(fault),
            other => other.and_then(|stated| stated.map_err(|fault| warnings.push(fault)).ok()),
        };
        if options.config.is_some() && !warnings.is_empty() {
            return Err(warnings.join("; "));
        }
        Ok(Self { options, stated, warnings })
    }
}

/// A file may be on shared storage, so a node reads it once. A pipe is read every time.
fn parsed<T: Serialize + DeserializeOwned>(
    topic: &str,
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, String> {
    let read = || parse(&typed::file(path)?);
    if path == Path::new("-") || !path.is_file() {
        return read();
    }
    cache::get(topic, &format!("{path:?} {:?}", std::path::absolute(path).ok()), || Computed {
        sources: vec![Source::watch(path)],
        value: read(),
        lifetime: None,
    })
}
