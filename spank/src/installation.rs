//! qpguard's files on the node, and what a task is given, whether or not it can see them.

use qpguard_hooks::{executable, task};
use qpguard_host::change::Change;
use qpguard_host::{SITE_FILE, objects, preloads};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Installation {
    executable: PathBuf,
    has_site_file: bool,
}

impl Installation {
    /// Call this before the task enters a container.
    pub fn find() -> Option<Self> {
        let plugin = objects::ours()?.path;
        let plugin = Path::new(OsStr::from_bytes(plugin.as_bytes()));
        Some(Self {
            executable: executable::installed_with(&plugin.canonicalize().ok()?)?,
            has_site_file: Path::new(SITE_FILE).exists(),
        })
    }

    pub fn changes_for(
        &self,
        mut environment: Vec<(OsString, OsString)>,
        mode: Option<&str>,
    ) -> Vec<Change> {
        let mut changes = Vec::from_iter(drop_absent_shim(&mut environment));
        // Without the site's file, qpguard would act where the site wants it to observe or be off.
        let hides_site_file = self.has_site_file && !Path::new(SITE_FILE).exists();
        if !hides_site_file && let Some(reply) = task::ask(&self.executable, &environment, mode) {
            changes.extend(reply.for_slurm());
        }
        changes
    }
}

/// A task may inherit a shim that its container lacks, and the loader would warn in each process.
fn drop_absent_shim(environment: &mut [(OsString, OsString)]) -> Option<Change> {
    let (_, list) = environment
        .iter_mut()
        .find(|(name, _)| name == preloads::VARIABLE)?;
    let shim = preloads::shim_in(list)?;
    if shim.is_relative() || shim.exists() {
        return None;
    }
    let others = preloads::without_shim(list);
    *list = others.clone().unwrap_or_default();
    Some(Change {
        name: preloads::VARIABLE.into(),
        value: others,
    })
}
