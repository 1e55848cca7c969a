//! Small text files. None of these waits on a FIFO or reads a device without end.

use super::signals;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;

const LONGEST: u64 = 1 << 20;

/// The file's text, trimmed.
pub fn try_read(path: &Path) -> io::Result<String> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    let mut content = Vec::with_capacity(4096);
    file.take(LONGEST).read_to_end(&mut content)?;
    Ok(String::from_utf8_lossy(&content).trim().to_owned())
}

/// For a file that may well be absent. Any other failure is logged.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    let path = path.as_ref();
    match try_read(path) {
        Ok(content) => Some(content),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => {
            log::debug!("{} counts as absent: {error}", path.display());
            None
        }
    }
}

/// A file that holds one value, as those in sysfs do.
pub fn read_value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    read(path)?.parse().ok()
}

/// The word after `key`, in a table such as /proc/meminfo.
pub fn field<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    let rest = table.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()
}

/// Adds to the end of a file in one write, which needs no lock. Returns the file, still open.
pub fn append(path: &Path, text: &str) -> io::Result<File> {
    append_with(File::options().create(true), path, text)
}

/// The same, but it never makes the file.
pub fn append_to_existing(path: &Path, text: &str) -> io::Result<File> {
    append_with(&mut File::options(), path, text)
}

fn append_with(options: &mut OpenOptions, path: &Path, text: &str) -> io::Result<File> {
    let mut file = options
        .append(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW)
        .open(path)?;
    signals::without_raising(&signals::FROM_WRITES, || file.write_all(text.as_bytes()))?;
    Ok(file)
}
