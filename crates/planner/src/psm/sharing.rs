//! What the user's own variables say about sharing, and what the library then asks the driver for.

use crate::psm_library::{Library, MULTI_EP};
use crate::user_settings::UserSettings;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserSharing {
    /// Whether each rank gets a context of its own.
    pub is_off: bool,
    /// The most contexts for the job.
    pub cap: Option<u64>,
    pub ranks_per_context: Option<u64>,
    /// Those of the user's variables that have an effect, as `NAME=VALUE`.
    pub stated: Vec<String>,
}

impl UserSharing {
    /// `default_ratio` is what OPX uses when it is told to share and no more.
    pub fn read(library: Library, settings: UserSettings, default_ratio: u64) -> Self {
        let variables = library.variables();
        let mut sharing = Self::default();
        sharing.cap = sharing.read_count(library, settings, variables.cap);

        let mut ratio = sharing.read_count(library, settings, &[variables.ranks_per_context]);
        if library == Library::Opx && ratio.is_none() {
            ratio = Some(default_ratio.max(1));
        }
        sharing.ranks_per_context = ratio.map(|ratio| ratio.min(library.highest_ratio()));

        sharing.read_switch(library, settings);
        if library == Library::Psm2 && library.switch(settings, MULTI_EP) == Some(true) {
            sharing.is_off = true;
            sharing.stated.extend(settings.describe(MULTI_EP));
        }
        sharing
    }

    /// The first of `names` that holds a number. The library takes anything below 1 for 1.
    fn read_count(
        &mut self,
        library: Library,
        settings: UserSettings,
        names: &[&str],
    ) -> Option<u64> {
        for name in names {
            if let Some(number) = library.number(settings, name) {
                self.stated.extend(settings.describe(name));
                return Some(number.max(1) as u64);
            }
        }
        None
    }

    /// PSM and PSM2 share unless they are told not to, and OPX only if it is told to.
    fn read_switch(&mut self, library: Library, settings: UserSettings) {
        self.is_off = library == Library::Opx;
        for name in library.variables().sharing {
            let Some(shares) = library.switch(settings, name) else {
                continue;
            };
            self.is_off = !shares;
            if !shares || library == Library::Opx {
                self.stated.extend(settings.describe(name));
            }
            return;
        }
    }

    /// How many contexts the library asks for, where it sees `total`. None if it or the driver
    /// refuses these settings.
    pub fn contexts_asked_for(&self, library: Library, ranks: u64, total: u64) -> Option<u64> {
        if self.is_off {
            return Some(ranks);
        }
        let allowed = total.min(self.cap.unwrap_or(total));
        let groups = match self.ranks_per_context {
            Some(ratio) => ranks.div_ceil(ratio),
            None => allowed.min(ranks),
        };
        if groups > allowed || ranks.div_ceil(groups) > library.highest_ratio() {
            return None;
        }
        Some(groups)
    }
}
