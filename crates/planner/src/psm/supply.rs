//! The contexts that a job can draw on, given how its library spreads over the node's adapters.

use crate::psm_library::{Chip, Library};
use crate::user_settings::UserSettings;
use serde::{Deserialize, Serialize};

/// One adapter that has hardware contexts. The libraries call it a unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub name: String,
    pub chip: Chip,
    /// As the libraries number it. None if udev has renamed its folder.
    pub number: Option<u64>,
    pub total: u64,
    /// Old drivers do not tell.
    pub free: Option<u64>,
    pub is_up: bool,
}

/// How many of a job's sharing groups are held to one unit.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct UnitShare {
    pub unit: u64,
    pub groups: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Supply {
    /// Those that are up, and that the user has not ruled out. Never empty.
    pub units: Vec<Unit>,
    /// Under multirail each unit carries a whole set of the job's contexts, and this is for one
    /// set.
    pub total: u64,
    pub free: Option<u64>,
    /// The total that the library sees, above which it ignores a cap.
    pub highest_cap: u64,
    /// On how many units one sharing group may land. PSM2 picks the unit apart from the group.
    pub spread: u64,
}

impl Supply {
    /// None if every link that the job could use is down.
    pub fn of(library: Library, all_units: &[Unit], settings: UserSettings) -> Option<Self> {
        let multirail = multirail_variable(library, settings);
        let chosen = units_chosen_by_user(library, settings, multirail);
        let mut units = Vec::new();
        for (index, unit) in all_units.iter().enumerate() {
            let number = unit.number.unwrap_or(index as u64);
            if unit.is_up && (chosen.is_empty() || chosen.contains(&number)) {
                units.push(unit.clone());
            }
        }

        let smallest = units.iter().map(|unit| unit.total).min()?;
        let free_on_each: Option<Vec<u64>> = units.iter().map(|unit| unit.free).collect();
        if multirail.is_some() {
            let free = free_on_each.and_then(|free| free.into_iter().min());
            return Some(Self {
                units,
                total: smallest,
                free,
                highest_cap: smallest,
                spread: 1,
            });
        }
        let total = units.iter().map(|unit| unit.total).sum();
        let free = free_on_each.map(|free| free.into_iter().sum());
        let mut supply = Self {
            units,
            total,
            free,
            highest_cap: total,
            spread: 1,
        };
        if library == Library::Psm2 {
            supply.highest_cap = smallest;
            supply.spread = supply.units.len() as u64;
        }
        Some(supply)
    }

    /// The supply as it is whatever other jobs hold.
    pub fn ignoring_other_jobs(&self) -> Self {
        let mut supply = self.clone();
        supply.free = None;
        for unit in &mut supply.units {
            unit.free = None;
        }
        supply
    }

    /// Deals `groups` out, each to the unit with most left. None if a unit has no number.
    pub fn place(&self, groups: u64) -> Option<Vec<UnitShare>> {
        let mut shares = Vec::new();
        let mut left_on_each = Vec::new();
        for unit in &self.units {
            shares.push(UnitShare {
                unit: unit.number?,
                groups: 0,
            });
            left_on_each.push(unit.free.unwrap_or(unit.total) as i64);
        }
        for _ in 0..groups {
            let most_left = *left_on_each.iter().max()?;
            let index = left_on_each.iter().position(|left| *left == most_left)?;
            shares[index].groups += 1;
            left_on_each[index] -= 1;
        }
        Some(shares)
    }
}

/// Such as `hfi1_0 and hfi1_1`.
pub fn names(units: &[Unit]) -> String {
    let names: Vec<&str> = units.iter().map(|unit| unit.name.as_str()).collect();
    names.join(" and ")
}

/// The variable with which the user has switched multirail on.
fn multirail_variable(library: Library, settings: UserSettings) -> Option<&'static str> {
    let name = library.variables().multirail?;
    if library.number(settings, name)? == 0 {
        return None;
    }
    Some(name)
}

/// Empty if the user leaves the choice to the library.
fn units_chosen_by_user(
    library: Library,
    settings: UserSettings,
    multirail: Option<&str>,
) -> Vec<u64> {
    let Some(multirail) = multirail else {
        return Vec::from_iter(settings.number(library.variables().unit));
    };
    // A map is `unit:port,unit:port`.
    let map = settings
        .get(&format!("{multirail}_MAP"))
        .unwrap_or_default();
    map.split(',')
        .filter_map(|rail| rail.split(':').next()?.trim().parse().ok())
        .collect()
}
