//! Release numbers.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a version such as 4.1.4")]
pub struct NotAVersion(String);

impl Version {
    /// Stands for a part that was not given: `4.1` is the newest 4.1.x.
    pub const ANY: u32 = u32::MAX;

    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch,
        }
    }
}

impl FromStr for Version {
    type Err = NotAVersion;

    /// Ignores a suffix such as the `rc1` of `2.3rc1`.
    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        let starts_suffix = |character: char| !character.is_ascii_digit() && character != '.';
        let digits = text.split(starts_suffix).next().unwrap_or_default();
        let mut parts = digits.split('.').map_while(|part| part.parse().ok());
        Ok(Self {
            major: parts.next().ok_or_else(|| NotAVersion(text.into()))?,
            minor: parts.next().unwrap_or(Self::ANY),
            patch: parts.next().unwrap_or(Self::ANY),
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.major)?;
        for part in [self.minor, self.patch] {
            if part == Self::ANY {
                break;
            }
            write!(out, ".{part}")?;
        }
        Ok(())
    }
}
