//! The system log.

use std::ffi::CString;
use std::path::Path;

/// False if there is none, as in most containers.
pub fn send(line: &str) -> bool {
    let Ok(line) = CString::new(line) else {
        return false;
    };
    if !Path::new("/dev/log").exists() {
        return false;
    }
    // SAFETY: the tag lives for good, and the format takes the one string that it is given.
    unsafe {
        libc::openlog(c"qpguard".as_ptr(), 0, libc::LOG_USER);
        libc::syslog(libc::LOG_NOTICE, c"%s".as_ptr(), line.as_ptr());
    }
    true
}
