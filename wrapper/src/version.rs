//! Release numbers.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Stands for a part that was not given: `4.1` is the newest 4.1.x.
    pub const ANY: u32 = u32::MAX;
}

impl FromStr for Version {
    type Err = String;

    /// Ignores a suffix such as the `rc1` of `2.3rc1`.
    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .next()
            .unwrap_or_default();
        let mut parts = digits.split('.').map_while(|part| part.parse().ok());
        let major = parts
            .next()
            .ok_or_else(|| format!("`{text}` is not a version such as 4.1.4"))?;
        Ok(Self(
            major,
            parts.next().unwrap_or(Self::ANY),
            parts.next().unwrap_or(Self::ANY),
        ))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.0)?;
        [self.1, self.2]
            .iter()
            .take_while(|part| **part != Self::ANY)
            .try_for_each(|part| write!(out, ".{part}"))
    }
}
