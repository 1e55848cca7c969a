//! The contexts that a job can draw on, given how its library spreads over the node's adapters.

use super::library::Library;
use crate::settings::Settings;
use qpguard_node::psm::Unit;

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    /// Those that are up, and that the user has not ruled out. Never empty.
    pub units: Vec<Unit>,
    /// Under multirail each adapter carries a whole set of the job's contexts, and these are for one set.
    pub total: u64,
    pub free: Option<u64>,
    /// The total that the library sees, above which it ignores a cap.
    pub highest_cap: u64,
    /// On how many adapters one sharing group may land. PSM2 picks the adapter apart from the group.
    pub spread: u64,
}

impl Pool {
    /// None if every link that the job could use is down.
    pub fn of(library: Library, units: &[Unit], settings: Settings) -> Option<Self> {
        let variables = library.variables();
        let is_multirail = library
            .number(settings, variables.multirail)
            .is_some_and(|mode| mode != 0);
        let chosen: Vec<u64> = match settings
            .get(&format!("{}_MAP", variables.multirail))
            .filter(|_| is_multirail)
        {
            Some(map) => map
                .split(',')
                .filter_map(|rail| rail.split(':').next()?.trim().parse().ok())
                .collect(),
            None => settings
                .number(variables.unit)
                .filter(|_| !is_multirail)
                .into_iter()
                .collect(),
        };
        let is_chosen = |(index, unit): &(usize, &Unit)| {
            chosen.is_empty() || chosen.contains(&unit.number.unwrap_or(*index as u64))
        };
        let units: Vec<_> = units
            .iter()
            .enumerate()
            .filter(is_chosen)
            .map(|(_, unit)| unit.clone())
            .filter(|unit| unit.up)
            .collect();

        let smallest = units.iter().map(|unit| unit.total).min()?;
        let free = units
            .iter()
            .map(|unit| unit.free)
            .collect::<Option<Vec<_>>>();
        let (total, free) = match is_multirail {
            true => (smallest, free.and_then(|free| free.into_iter().min())),
            false => (
                units.iter().map(|unit| unit.total).sum(),
                free.map(|free| free.into_iter().sum()),
            ),
        };
        let by_unit = library == Library::Psm2 && !is_multirail;
        let (highest_cap, spread) = if by_unit {
            (smallest, units.len() as u64)
        } else {
            (total, 1)
        };
        Some(Self {
            units,
            total,
            free,
            highest_cap,
            spread,
        })
    }

    pub fn names(&self) -> String {
        self.units
            .iter()
            .map(|unit| unit.name.as_str())
            .collect::<Vec<_>>()
            .join(" and ")
    }

    /// Deals `groups` out to the adapters, each to the one with most left. None if an adapter has no number.
    pub fn place(&self, groups: u64) -> Option<Vec<(u64, u64)>> {
        let mut dealt = self
            .units
            .iter()
            .map(|unit| Some((unit.number?, 0, unit.free.unwrap_or(unit.total))))
            .collect::<Option<Vec<_>>>()?;
        for _ in 0..groups {
            dealt
                .iter_mut()
                .min_by_key(|(_, given, free)| *given as i64 - *free as i64)?
                .1 += 1;
        }
        Some(
            dealt
                .into_iter()
                .map(|(number, given, _)| (number, given))
                .collect(),
        )
    }
}
