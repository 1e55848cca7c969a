//! The part of `slurm/spank.h` that we use. The program that loads us has these functions.

use qpguard_host::change::Change;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_long, c_void};
use std::os::unix::ffi::OsStrExt;

pub const SUCCESS: c_int = 0;
pub const FAILURE: c_int = -1;
const S_JOB_ENV: c_int = 10;

pub type OptionCallback = unsafe extern "C" fn(c_int, *const c_char, c_int) -> c_int;

#[repr(C)]
struct SpankOption {
    name: *const c_char,
    argument: *const c_char,
    usage: *const c_char,
    has_argument: c_int,
    value: c_int,
    callback: OptionCallback,
}

unsafe extern "C" {
    pub safe fn slurm_api_version() -> c_long;
    fn slurm_error(format: *const c_char, ...);
    fn spank_option_register(handle: *mut c_void, option: *const SpankOption) -> c_int;
    fn spank_get_item(handle: *mut c_void, item: c_int, ...) -> c_int;
    fn spank_setenv(
        handle: *mut c_void,
        name: *const c_char,
        value: *const c_char,
        overwrite: c_int,
    ) -> c_int;
    fn spank_unsetenv(handle: *mut c_void, name: *const c_char) -> c_int;
}

pub fn print_error(message: &CStr) {
    // SAFETY: the format takes one string.
    unsafe { slurm_error(c"%s".as_ptr(), message.as_ptr()) };
}

/// The handle that Slurm passes to a callback, for the length of that call.
#[repr(transparent)]
pub struct Spank(*mut c_void);

impl Spank {
    pub fn add_option(
        &self,
        name: &'static CStr,
        argument: &'static CStr,
        usage: &'static CStr,
        callback: OptionCallback,
    ) {
        let option = SpankOption {
            name: name.as_ptr(),
            argument: argument.as_ptr(),
            usage: usage.as_ptr(),
            has_argument: 1,
            value: 0,
            callback,
        };
        // SAFETY: the handle is Slurm's, which copies the option.
        unsafe { spank_option_register(self.0, &option) };
    }

    /// The task's variables, which are not this process's.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let mut variables = Vec::new();
        let mut next: *const *const c_char = std::ptr::null();
        // SAFETY: this item is a list of strings that ends in null, and we copy them at once.
        unsafe {
            spank_get_item(self.0, S_JOB_ENV, &raw mut next);
            while !next.is_null() && !(*next).is_null() {
                let entry = CStr::from_ptr(*next).to_bytes();
                let mut parts = entry.splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
                if let (Some(name), Some(value)) = (parts.next(), parts.next()) {
                    variables.push((name.into(), value.into()));
                }
                next = next.add(1);
            }
        }
        variables
    }

    pub fn apply(&self, change: &Change) {
        const OVERWRITE: c_int = 1;
        let c_string = |bytes: &[u8]| CString::new(bytes).unwrap_or_default();
        let name = c_string(change.name.as_bytes());
        // SAFETY: the handle is Slurm's, which copies the strings.
        unsafe {
            match &change.value {
                Some(value) => {
                    let value = c_string(value.as_bytes());
                    spank_setenv(self.0, name.as_ptr(), value.as_ptr(), OVERWRITE)
                }
                None => spank_unsetenv(self.0, name.as_ptr()),
            }
        };
    }
}
