//! Text as one word for a shell.

/// For a POSIX shell.
pub fn sh(word: &str) -> String {
    // The one fault is a NUL, which no variable or argument can hold.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// Quotes only the value of an `--option=value`, which reads better.
pub fn sh_argument(word: &str) -> String {
    match word.split_once('=') {
        Some((option, value)) if option.starts_with("--") => {
            format!("{}={}", sh(option), sh(value))
        }
        _ => sh(word),
    }
}

/// csh has no escapes within double quotes, and expands `!` even between single ones.
pub fn csh(word: &str) -> String {
    if sh(word) == word {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''").replace('!', r"'\!'"))
}
