//! Standard output and standard error.

use crate::exit;
use qpguard_host::sys::stderr;
use qpguard_planner::text;
use std::io::Write;

/// A notice or a warning, as it is printed.
pub fn warning_line(text: &str) -> String {
    format!("qpguard: {}\n", text::printable(text))
}

pub fn warn(text: &str) {
    stderr::write(&warning_line(text));
}

/// Prints a command's result. Returns `status` if it could be written.
pub fn print(text: &str, status: u8) -> u8 {
    let mut stdout = std::io::stdout();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => status,
        Err(error) => {
            log::debug!("standard output cannot be written: {error}");
            exit::USAGE
        }
    }
}
