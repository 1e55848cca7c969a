//! Text as one word for a shell.

fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c))
}

pub fn sh(word: &str) -> String {
    if is_plain(word) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// csh expands `!` even between single quotes.
pub fn csh(word: &str) -> String {
    sh(word).replace('!', r"'\!'")
}
