//! *Folded* text is in lower case, with a space for each byte that is no letter or digit. So
//! `ibv_create_qp()` and `CREATE_QP` both hold the words `create qp`.

/// Keeps `<`, by which libfabric's log levels can be told from other words.
fn fold_byte(byte: u8) -> u8 {
    let lower = byte | 0x20;
    if lower.is_ascii_lowercase() {
        lower
    } else if byte.is_ascii_digit() || byte == b'<' {
        byte
    } else {
        b' '
    }
}

/// Byte for byte, so that a place in the one is the same place in the other.
pub fn fold_into(folded: &mut Vec<u8>, text: &[u8]) {
    folded.clear();
    folded.extend(text.iter().copied().map(fold_byte));
}

/// Folded, with one space between the words and at each end.
pub fn words(text: &[u8]) -> Vec<u8> {
    let mut words = vec![b' '; text.len() + 2];
    let mut length = 1;
    let mut is_after_space = true;
    for &byte in text {
        let folded = fold_byte(byte);
        let is_space = folded == b' ';
        words[length] = folded;
        // A second space is overwritten by what follows it.
        length += usize::from(!(is_space && is_after_space));
        is_after_space = is_space;
    }
    words.truncate(length + usize::from(!is_after_space));
    words
}
