//! Numbers and foreign text, as people type them and as messages show them.

/// `262144` as `262,144`.
pub fn count(number: u64) -> String {
    if number < 1000 {
        return number.to_string();
    }
    format!("{},{:03}", count(number / 1000), number % 1000)
}

/// Reads digits that may stand in groups of three: `262144` or `262,144`.
pub fn whole_number(typed: &str) -> Option<u64> {
    const SEPARATORS: [char; 6] = [',', '_', '\'', ' ', '\u{a0}', '\u{202f}'];
    let mut digits = String::new();
    for (index, group) in typed.trim().split(SEPARATORS).enumerate() {
        if group.is_empty() || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        if index > 0 && group.len() != 3 {
            return None;
        }
        digits += group;
    }
    digits.parse().ok()
}

/// `3 queues`, `1 queue`.
pub fn plural(number: u64, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", count(number))
}

/// `1610612736` as `1.5 GiB`.
pub fn bytes(size: u64) -> String {
    let mut unit_name = "B";
    let mut unit = 1u128;
    for larger in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
        if u128::from(size) >= unit * 1024 {
            unit_name = larger;
            unit *= 1024;
        }
    }
    let tenths = ((u128::from(size) * 10 + unit / 2) / unit) as u64;
    let whole = count(tenths / 10);
    match tenths % 10 {
        0 => format!("{whole} {unit_name}"),
        tenth => format!("{whole}.{tenth} {unit_name}"),
    }
}

/// Text that we did not write, made safe for one line of a terminal or a log.
pub fn printable(text: &str) -> String {
    text.replace(can_steer_a_terminal, "?")
}

fn can_steer_a_terminal(character: char) -> bool {
    let breaks_or_reverses = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || breaks_or_reverses
}

/// FNV-1a: the same on every node and in every build, which the standard hasher does not promise.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for byte in bytes {
        hash = (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    }
    hash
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
