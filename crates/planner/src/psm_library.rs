//! The libraries that take hardware contexts: their variables, and how they read them.

use crate::user_settings::UserSettings;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chip {
    TrueScale,
    OmniPath,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Library {
    Psm,
    Psm2,
    Opx,
}

/// A library's variables. In each list the first is the current name, which outranks the others.
pub struct VariableNames {
    pub sharing: &'static [&'static str],
    pub cap: &'static [&'static str],
    pub ranks_per_context: &'static str,
    pub unit: &'static str,
    pub multirail: Option<&'static str>,
    pub devices: Option<&'static str>,
}

pub const MULTI_EP: &str = "PSM2_MULTI_EP";

impl Library {
    pub const ALL: [Self; 3] = [Self::Psm, Self::Psm2, Self::Opx];

    pub fn name(self) -> &'static str {
        match self {
            Self::Psm => "psm",
            Self::Psm2 => "psm2",
            Self::Opx => "opx",
        }
    }

    pub fn chip(self) -> Chip {
        match self {
            Self::Psm => Chip::TrueScale,
            Self::Psm2 | Self::Opx => Chip::OmniPath,
        }
    }

    /// The most ranks that the driver lets share a context.
    pub fn highest_ratio(self) -> u64 {
        match self.chip() {
            Chip::TrueScale => 4,
            Chip::OmniPath => 8,
        }
    }

    pub fn variables(self) -> VariableNames {
        match self {
            Self::Psm => VariableNames {
                sharing: &["PSM_SHAREDCONTEXTS", "PSM_SHAREDPORTS"],
                cap: &["PSM_SHAREDCONTEXTS_MAX"],
                ranks_per_context: "PSM_RANKS_PER_CONTEXT",
                unit: "IPATH_UNIT",
                multirail: Some("PSM_MULTIRAIL"),
                devices: Some("PSM_DEVICES"),
            },
            Self::Psm2 => VariableNames {
                sharing: &["PSM2_SHAREDCONTEXTS"],
                cap: &["PSM2_MAX_CONTEXTS_PER_JOB", "PSM2_SHAREDCONTEXTS_MAX"],
                ranks_per_context: "PSM2_RANKS_PER_CONTEXT",
                unit: "HFI_UNIT",
                multirail: Some("PSM2_MULTIRAIL"),
                devices: Some("PSM2_DEVICES"),
            },
            Self::Opx => VariableNames {
                sharing: &["FI_OPX_CONTEXT_SHARING"],
                cap: &[],
                ranks_per_context: "FI_OPX_ENDPOINTS_PER_HFI_CONTEXT",
                unit: "FI_OPX_HFI_SELECT",
                multirail: None,
                devices: None,
            },
        }
    }

    /// Whether the user's list of devices names the adapter. None if there is no list.
    pub fn devices_include_adapter(self, settings: UserSettings) -> Option<bool> {
        let adapter = if self == Self::Psm { "ipath" } else { "hfi" };
        Some(settings.get(self.variables().devices?)?.contains(adapter))
    }

    /// As the library reads a number. PSM2 takes the whole text as decimal, or else as hexadecimal,
    /// so that `abc` is 2748.
    pub fn number(self, settings: UserSettings, name: &str) -> Option<i64> {
        let text = settings.get(name)?.trim();
        if self != Self::Psm2 {
            return strtol(text);
        }
        if let Ok(decimal) = text.parse::<i32>() {
            return Some(decimal.into());
        }
        let hexadecimal = i32::from_str_radix(text.trim_start_matches("0x"), 16).ok()?;
        Some(hexadecimal.into())
    }

    /// As the library reads a switch. To PSM and PSM2, `off` is no answer.
    pub fn switch(self, settings: UserSettings, name: &str) -> Option<bool> {
        if self == Self::Opx {
            return settings.switch(name);
        }
        let text = settings.get(name)?;
        match text.chars().next()?.to_ascii_lowercase() {
            'y' | 't' => Some(true),
            'n' | 'f' => Some(false),
            _ => Some(strtol(text)? != 0),
        }
    }
}

/// C's `strtol` with base 0: digits up to the first other character, and `010` is 8.
fn strtol(text: &str) -> Option<i64> {
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.trim_start_matches('+')),
    };
    let (radix, text) = match text.strip_prefix("0x") {
        Some(rest) => (16, rest),
        None if text.starts_with('0') => (8, text),
        None => (10, text),
    };
    let digits = text
        .split(|character: char| !character.is_digit(radix))
        .next()?;
    Some(sign * i64::from(i32::from_str_radix(digits, radix).ok()?))
}
