//! Numbers, sizes and files as people type and save them.

use qpguard_node::text::{self, whole_number};
use std::io::Read;
use std::path::Path;

pub const LONGEST_FILE: u64 = 16 << 20;

/// A count from 1 to `most`.
pub fn count(most: u64) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |typed| {
        whole_number(typed)
            .filter(|number| (1..=most).contains(number))
            .ok_or_else(|| format!("expected a whole number from 1 to {}", text::count(most)))
    }
}

/// `4G`, `4GB`, `4 GiB` and `4096m` are the same, as they are to Slurm and UCX.
pub fn size(typed: &str) -> Result<u64, String> {
    let lowered = typed.trim().to_ascii_lowercase();
    let (number, unit) = lowered.split_at(
        lowered
            .find(|c: char| c.is_ascii_alphabetic())
            .unwrap_or(lowered.len()),
    );
    let power = ["", "k", "m", "g", "t"].iter().position(|prefix| {
        ["", "b", "ib"]
            .iter()
            .any(|suffix| unit == format!("{prefix}{suffix}"))
    });
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number, "0"));
    let fraction = format!("0.{fraction}").parse::<f64>().ok();
    let bytes = whole_number(whole)
        .zip(fraction)
        .zip(power)
        .map(|((whole, fraction), power)| (whole as f64 + fraction) * 1024f64.powi(power as i32));
    // A bare `4` surely lacks its unit.
    bytes
        .map(|bytes| bytes as u64)
        .filter(|bytes| (1 << 20..=1 << 50).contains(bytes))
        .ok_or("expected a size from 1MiB to 1024TiB, such as 4G or 512MiB".into())
}

/// A whole text file; `-` is standard input.
pub fn file(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => std::io::stdin()
            .take(LONGEST_FILE + 1)
            .read_to_end(&mut bytes),
        _ => std::fs::File::open(path)
            .and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes)),
    };
    match read {
        Err(error) => Err(format!(
            "{}: {}",
            path.display(),
            qpguard_node::sys::error_text(error.raw_os_error().unwrap_or(libc::EIO))
        )),
        Ok(length) if length as u64 > LONGEST_FILE => Err(format!(
            "{}: longer than {}",
            path.display(),
            text::bytes(LONGEST_FILE)
        )),
        Ok(_) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_may_have_separators_but_only_between_thousands() {
        for typed in ["262144", "262,144", "262_144", " 262 144 "] {
            assert_eq!(count(1 << 20)(typed), Ok(262_144));
        }
        for typed in [
            "",
            "0",
            "-4",
            "+4",
            "26,21",
            "1,5",
            "262.144",
            ",144",
            "1048577",
            "99999999999999999999999",
        ] {
            assert!(count(1 << 20)(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn sizes_are_binary_however_they_are_spelled() {
        for typed in [
            "4G",
            "4g",
            "4GB",
            "4GiB",
            "4 GiB",
            "4,096M",
            "4.0G",
            "4294967296",
        ] {
            assert_eq!(size(typed), Ok(4 << 30), "{typed}");
        }
        assert_eq!(size("1.5G"), Ok(3 << 29));
        for typed in [
            "", "G", "4", "0G", "-4G", "1,5G", "4X", "4Gibs", "1e9", "99999T", "4.-1G",
        ] {
            assert!(size(typed).is_err(), "{typed}");
        }
    }
}
