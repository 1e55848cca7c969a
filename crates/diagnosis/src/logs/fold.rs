//! *Folded* text is in lower case, with a space for each byte that is no letter or digit. So
//! `ibv_create_qp()` and `CREATE_QP` both hold the words `create qp`.

use std::borrow::Cow;
use wide::u8x16;

const LANES: usize = 16;

/// Every byte of a log passes through here, so it takes sixteen at a time.
#[inline(always)]
fn fold_lanes(bytes: u8x16) -> u8x16 {
    let all = u8x16::splat;
    let is_between =
        |bytes: u8x16, first, last| bytes.max(all(first)).min(all(last)).simd_eq(bytes);
    let lower = bytes | all(0x20);
    // libfabric's log levels are told from other words by their `<`.
    let is_kept = is_between(bytes, b'0', b'9') | bytes.simd_eq(all(b'<'));
    let unless_letter = is_kept.bitselect(bytes, all(b' '));
    is_between(lower, b'a', b'z').bitselect(lower, unless_letter)
}

/// Byte for byte, so that a place in the one is the same place in the other.
pub fn fold_into(folded: &mut Vec<u8>, text: &[u8]) {
    folded.clear();
    folded.extend_from_slice(text);
    folded.resize(text.len().next_multiple_of(LANES), b' ');
    for lanes in folded.as_chunks_mut::<LANES>().0 {
        *lanes = fold_lanes(u8x16::from_array(*lanes)).to_array();
    }
    folded.truncate(text.len());
}

/// Without a terminal's colour codes, whose last letter would join the next word.
pub fn without_colours(text: &[u8]) -> Cow<'_, [u8]> {
    const ESCAPE: u8 = 0x1b;
    if memchr::memchr(ESCAPE, text).is_none() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(anstream::adapter::strip_bytes(text).into_vec())
}

/// Folded, with one space between the words and at each end.
pub fn words(text: &[u8]) -> Vec<u8> {
    let mut words = Vec::with_capacity(text.len() + 2 * LANES);
    fold_into(&mut words, &without_colours(text));
    words.insert(0, b' ');
    words.push(b' ');
    words.dedup_by(|byte, previous| *byte == b' ' && *previous == b' ');
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_letters_digits_and_the_less_than_sign_are_kept() {
        let every_byte: Vec<u8> = (b' '..=u8::MAX).collect();
        let letters = "abcdefghijklmnopqrstuvwxyz";
        assert_eq!(
            words(&every_byte),
            format!(" 0123456789 < {letters} {letters} ").as_bytes()
        );
    }
}
