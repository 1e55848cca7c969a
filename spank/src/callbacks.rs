//! The symbols that Slurm looks for in a plugin.

use crate::api::{self, FAILURE, SUCCESS, Spank};
use crate::installation::Installation;
use crate::release;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

#[unsafe(export_name = "plugin_name")]
static NAME: [u8; 8] = *b"qpguard\0";
#[unsafe(export_name = "plugin_type")]
static TYPE: [u8; 6] = *b"spank\0";
#[unsafe(export_name = "spank_plugin_version")]
static OUR_VERSION: u32 = 1;
#[unsafe(export_name = "plugin_version")]
static SLURMS_RELEASE: AtomicU32 = AtomicU32::new(0);

const MODES: [&str; 3] = ["act", "observe", "off"];
/// The value of `--qpguard`.
static MODE: Mutex<Option<&str>> = Mutex::new(None);
static INSTALLATION: OnceLock<Option<Installation>> = OnceLock::new();

#[ctor::ctor(unsafe)]
fn on_load() {
    let release = release::from_api_version(api::slurm_api_version() as u32);
    SLURMS_RELEASE.store(release, Relaxed);
}

/// Runs in every program of Slurm's that loads plugins, and on a node before the tasks are forked.
#[unsafe(no_mangle)]
extern "C" fn slurm_spank_init(spank: Spank, _: c_int, _: *const *const c_char) -> c_int {
    never_fail(|| {
        spank.add_option(
            c"qpguard",
            c"act|observe|off",
            c"Let qpguard fit the job to its adapters, only say what it would change, or stay out.",
            take_mode,
        );
        INSTALLATION.get_or_init(Installation::find);
    })
}

/// Runs where the option is typed, and again on each node.
unsafe extern "C" fn take_mode(_: c_int, typed: *const c_char, is_on_node: c_int) -> c_int {
    let mut mode = None;
    if !typed.is_null() {
        // SAFETY: Slurm passes the option's value as a string.
        let typed = unsafe { CStr::from_ptr(typed) }.to_string_lossy();
        mode = MODES
            .into_iter()
            .find(|mode| mode.eq_ignore_ascii_case(typed.trim()));
    }
    if mode.is_none() && is_on_node == 0 {
        api::print_error(c"--qpguard must be act, observe or off");
        return FAILURE;
    }
    if let Ok(mut kept) = MODE.lock() {
        *kept = mode;
    }
    SUCCESS
}

/// Runs in each task as its user, after the plugins that are listed before us have put it in its
/// container.
#[unsafe(no_mangle)]
extern "C" fn slurm_spank_task_init(spank: Spank, _: c_int, _: *const *const c_char) -> c_int {
    never_fail(|| {
        let (Some(Some(installation)), Ok(mode)) = (INSTALLATION.get(), MODE.lock()) else {
            return;
        };
        for change in installation.changes_for(spank.environment(), *mode) {
            spank.apply(&change);
        }
    })
}

fn never_fail(work: impl FnOnce()) -> c_int {
    let _ = catch_unwind(AssertUnwindSafe(work));
    SUCCESS
}
