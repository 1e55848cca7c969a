//! A text file that a user has saved, in any of the usual encodings.

use qpguard_host::sys;
use qpguard_planner::text;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const LONGEST: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{}", sys::error_text(.0.raw_os_error().unwrap_or(libc::EIO)))]
    Io(#[from] io::Error),
    #[error("longer than {}", text::bytes(LONGEST))]
    TooLong,
}

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn read(path: &Path) -> Result<String, Unreadable> {
    let mut bytes = Vec::new();
    if is_standard_input(path) {
        io::stdin().take(LONGEST + 1).read_to_end(&mut bytes)?;
    } else {
        File::open(path)?
            .take(LONGEST + 1)
            .read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > LONGEST {
        return Err(Unreadable::TooLong);
    }
    let (content, _, _) = encoding_rs::UTF_8.decode(&bytes);
    Ok(content.into_owned())
}
