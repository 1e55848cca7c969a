//! Keeps the shim out of the environment that srun, sbatch or qsub hands on, where it would harm.
//!
//! What a hook preloaded, the hook of the new step or job will preload again, if the shim is still
//! installed there and can be seen from its container. And srun prefers its own LD_PRELOAD to one in
//! `--export=ALL,LD_PRELOAD=...`, so ours would displace the user's.

use qpguard_host::{preloads, variables};
use std::env;
use std::ffi::{CStr, OsString, c_char};

const CLIENTS: [&CStr; 3] = [c"srun", c"sbatch", c"qsub"];
/// Each of these stands for an `--export`.
const EXPORT_LISTS: [&str; 3] = ["SRUN_EXPORT_ENV", "SBATCH_EXPORT", "SLURM_EXPORT_ENV"];

pub fn leave_preloads() {
    if !is_client() {
        return;
    }
    let others = preloads::without_shim(&env::var_os(preloads::VARIABLE).unwrap_or_default());
    let is_from_hook = env::var_os(variables::HOOKED).is_some();
    let displaces_users = others.is_none() && export_lists().iter().any(gives_preloads);
    if !is_from_hook && !displaces_users {
        return;
    }
    // SAFETY: this runs before `main`, and none of the clients has started a thread by then.
    unsafe {
        env::remove_var(variables::HOOKED);
        match others {
            Some(others) => env::set_var(preloads::VARIABLE, others),
            None => env::remove_var(preloads::VARIABLE),
        }
    }
}

#[inline(always)]
pub fn is_client() -> bool {
    unsafe extern "C" {
        static program_invocation_short_name: *const c_char;
    }
    // SAFETY: the C library has pointed this at a string before any constructor runs.
    let name = unsafe { program_invocation_short_name };
    // SAFETY: each is a string that ends in NUL.
    let is_it = |client: &&CStr| unsafe { libc::strcmp(name, client.as_ptr()) == 0 };
    !name.is_null() && CLIENTS.iter().any(is_it)
}

fn export_lists() -> Vec<OsString> {
    let mut lists: Vec<OsString> = EXPORT_LISTS.iter().filter_map(env::var_os).collect();
    let mut follows_export = false;
    for word in env::args_os() {
        let is_list = follows_export || word.as_encoded_bytes().starts_with(b"--export=");
        follows_export = word == "--export";
        if is_list {
            lists.push(word);
        }
    }
    lists
}

fn gives_preloads(list: &OsString) -> bool {
    list.to_string_lossy().contains("LD_PRELOAD=")
}
