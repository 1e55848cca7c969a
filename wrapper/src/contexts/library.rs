//! The libraries that take hardware contexts: their variables, and the rule by which they ask the driver.

use crate::settings::Settings;
use qpguard_node::psm::Chip;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    Psm,
    Psm2,
    Opx,
}

/// A library's variables. In each list the first is the current name, which outranks the others.
pub struct Variables {
    pub sharing: &'static [&'static str],
    pub cap: &'static [&'static str],
    pub ranks_per_context: &'static str,
    pub unit: &'static str,
    pub multirail: &'static str,
    /// The list of devices, and the adapter's name in it.
    pub devices: (&'static str, &'static str),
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
        if self == Self::Psm {
            Chip::TrueScale
        } else {
            Chip::OmniPath
        }
    }

    /// The most ranks that the driver lets share a context.
    pub fn highest_ratio(self) -> u64 {
        if self == Self::Psm { 4 } else { 8 }
    }

    pub fn variables(self) -> Variables {
        match self {
            Self::Psm => Variables {
                sharing: &["PSM_SHAREDCONTEXTS", "PSM_SHAREDPORTS"],
                cap: &["PSM_SHAREDCONTEXTS_MAX"],
                ranks_per_context: "PSM_RANKS_PER_CONTEXT",
                unit: "IPATH_UNIT",
                multirail: "PSM_MULTIRAIL",
                devices: ("PSM_DEVICES", "ipath"),
            },
            Self::Psm2 => Variables {
                sharing: &["PSM2_SHAREDCONTEXTS"],
                cap: &["PSM2_MAX_CONTEXTS_PER_JOB", "PSM2_SHAREDCONTEXTS_MAX"],
                ranks_per_context: "PSM2_RANKS_PER_CONTEXT",
                unit: "HFI_UNIT",
                multirail: "PSM2_MULTIRAIL",
                devices: ("PSM2_DEVICES", "hfi"),
            },
            Self::Opx => Variables {
                sharing: &["FI_OPX_CONTEXT_SHARING"],
                cap: &[],
                ranks_per_context: "FI_OPX_ENDPOINTS_PER_HFI_CONTEXT",
                unit: "FI_OPX_HFI_SELECT",
                multirail: "",
                devices: ("", ""),
            },
        }
    }

    /// As the library reads a number. PSM2 takes the whole text as decimal, or else as hexadecimal, so that
    /// `abc` is 2748.
    pub fn number(self, settings: Settings, name: &str) -> Option<i64> {
        let text = settings.get(name)?.trim();
        match self {
            Self::Psm2 => text
                .parse()
                .or_else(|_| i32::from_str_radix(text.trim_start_matches("0x"), 16))
                .ok()
                .map(i64::from),
            Self::Psm | Self::Opx => leading_number(text),
        }
    }

    /// As the library reads a switch. To PSM and PSM2, `off` is no answer.
    pub fn switch(self, settings: Settings, name: &str) -> Option<bool> {
        match settings.get(name)?.chars().next()?.to_ascii_lowercase() {
            _ if self == Self::Opx => settings.switch(name),
            'y' | 't' => Some(true),
            'n' | 'f' => Some(false),
            _ => leading_number(settings.get(name)?).map(|number| number != 0),
        }
    }
}

/// C's `strtol` with base 0: digits up to the first other character, and `010` is 8.
fn leading_number(text: &str) -> Option<i64> {
    let (sign, text) = text
        .strip_prefix('-')
        .map_or((1, text.trim_start_matches('+')), |rest| (-1, rest));
    let (radix, text) = text
        .strip_prefix("0x")
        .map_or((if text.starts_with('0') { 8 } else { 10 }, text), |rest| {
            (16, rest)
        });
    Some(
        sign * i64::from(
            i32::from_str_radix(text.split(|c: char| !c.is_digit(radix)).next()?, radix).ok()?,
        ),
    )
}

/// The user's own say on sharing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wishes {
    pub private: bool,
    pub cap: Option<u64>,
    pub ranks_per_context: Option<u64>,
    /// Those of the user's variables that have an effect, as `NAME=VALUE`.
    pub stated: Vec<String>,
}

impl Wishes {
    /// `default_ratio` is what OPX uses when told to share and no more.
    pub fn read(library: Library, settings: Settings, default_ratio: u64) -> Self {
        let (variables, mut stated) = (library.variables(), Vec::new());
        let mut at_least_one = |names: &[&str]| {
            let (name, number) = names
                .iter()
                .find_map(|name| Some((name, library.number(settings, name)?)))?;
            stated.extend(settings.describe(name));
            Some(number.max(1) as u64)
        };
        let cap = at_least_one(variables.cap);
        let ratio = at_least_one(&[variables.ranks_per_context]);
        let switch = variables
            .sharing
            .iter()
            .find_map(|name| Some((*name, library.switch(settings, name)?)));
        let multi_ep = (library == Library::Psm2
            && library.switch(settings, MULTI_EP) == Some(true))
        .then_some(MULTI_EP);
        let shares = switch.map_or(library != Library::Opx, |(_, on)| on) && multi_ep.is_none();
        let changed = switch
            .filter(|(_, on)| !on || library == Library::Opx)
            .map(|(name, _)| name);
        stated.extend(
            changed
                .into_iter()
                .chain(multi_ep)
                .filter_map(|name| settings.describe(name)),
        );
        let ratio = ratio.or((library == Library::Opx).then_some(default_ratio.max(1)));
        Self {
            private: !shares,
            cap,
            ranks_per_context: ratio.map(|ratio| ratio.min(library.highest_ratio())),
            stated,
        }
    }

    /// How many contexts the library asks for, where it sees `total`. None if it, or the driver, refuses.
    pub fn asks(&self, library: Library, ranks: u64, total: u64) -> Option<u64> {
        if self.private {
            return Some(ranks);
        }
        let allowed = self.cap.map_or(total, |cap| cap.min(total));
        let groups = self
            .ranks_per_context
            .map_or(allowed.min(ranks), |ratio| ranks.div_ceil(ratio));
        (groups <= allowed && ranks.div_ceil(groups) <= library.highest_ratio()).then_some(groups)
    }
}
