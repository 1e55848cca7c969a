//! Numbers and foreign text, as messages show them.

use std::path::Path;

/// `262144` as `262,144`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// Digits, perhaps in groups of three: `262144`, `262,144`.
pub fn whole_number(typed: &str) -> Option<u64> {
    const SEPARATORS: [char; 6] = [',', '_', '\'', ' ', '\u{a0}', '\u{202f}'];
    let mut groups = typed.trim().split(SEPARATORS);
    let is_digits =
        |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    let is_grouped_well = groups.next().is_some_and(is_digits)
        && groups.all(|group| is_digits(group) && group.len() == 3);
    typed
        .trim()
        .replace(SEPARATORS, "")
        .parse()
        .ok()
        .filter(|_| is_grouped_well)
}

/// `3 queues`, `1 queue`.
pub fn plural(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// `1610612736` as `1.5 GiB`.
pub fn bytes(size: u64) -> String {
    let units = [
        ("PiB", 50),
        ("TiB", 40),
        ("GiB", 30),
        ("MiB", 20),
        ("KiB", 10),
    ];
    let (unit, shift) = units
        .into_iter()
        .find(|(_, shift)| size >> shift > 0)
        .unwrap_or(("B", 0));
    let tenths = ((u128::from(size) * 10 + (1 << shift >> 1)) >> shift) as u64;
    match tenths % 10 {
        0 => format!("{} {unit}", count(tenths / 10)),
        tenth => format!("{}.{tenth} {unit}", count(tenths / 10)),
    }
}

/// Text that we did not write, made safe for one line of a terminal or a log.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if steers(c) { '?' } else { c })
        .collect()
}

/// FNV-1a: the same on every node and in every build, which the standard hasher does not promise.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// A small text file, trimmed. Never waits on a FIFO, and never reads a device without end.
pub fn try_read(path: impl AsRef<Path>) -> std::io::Result<String> {
    use std::io::Read;
    use std::os::unix::fs::OpenOptionsExt;
    const LONGEST: u64 = 1 << 20;
    let file = std::fs::File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    let mut content = Vec::with_capacity(4096);
    file.take(LONGEST).read_to_end(&mut content)?;
    Ok(String::from_utf8_lossy(&content).trim().to_owned())
}

/// `try_read`, where the reason for a failure does not matter.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    try_read(path).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!(
            [0, 999, 1000, 262_144, 1_000_005].map(count),
            ["0", "999", "1,000", "262,144", "1,000,005"]
        );
        assert_eq!(
            [0, 65536, 3 << 29, u64::MAX].map(bytes),
            ["0 B", "64 KiB", "1.5 GiB", "16,384 PiB"]
        );
    }

    #[test]
    fn foreign_text_cannot_steer_a_terminal() {
        assert_eq!(printable("a\x1b[2J\nb\u{9b}\u{202e}é"), "a?[2J?b??é");
    }
}
