//! The MPI stacks: what each would cost as it is set up, and what else it could do. Everything here is pure.

pub mod intel_mpi;
pub mod libfabric;
mod mvapich1;
mod mvapich2;
mod mxm;
pub mod openib;
mod psm3;
mod ucx;
mod ucx_tls;

use crate::contexts::library::Library;
use crate::cost::Model;
use crate::detect::{Mpi, Program};
use crate::explain::rules::Rule;
use crate::fabric::Fabric;
use crate::launcher::Launcher;
use crate::settings::{Settings, admits};
use crate::version::Version;
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

#[derive(Debug)]
pub struct Stack {
    pub name: &'static str,
    /// Whether the job may use this stack.
    pub may_be_used: fn(&Context) -> bool,
    pub offer: fn(&Context) -> Offer,
    pub devices: Devices,
    /// Its error lines, for `explain`.
    pub errors: &'static [Rule],
}

#[derive(Debug)]
pub struct Devices {
    /// The variables with which a user chooses adapters.
    pub chosen_by: &'static [&'static str],
    /// The setting that holds a rank to one adapter and port.
    pub only: fn(&str, u32) -> Option<(String, String)>,
}

/// The setting `name=adapter:port`.
fn by_port(name: &str, adapter: &str, port: u32) -> Option<(String, String)> {
    Some(set(name, format!("{adapter}:{port}")))
}

pub const ALL: [&Stack; 8] = [
    &ucx::STACK,
    &mxm::STACK,
    &openib::STACK,
    &libfabric::STACK,
    &mvapich1::STACK,
    &mvapich2::STACK,
    &intel_mpi::STACK,
    &psm3::STACK,
];

/// All that a stack may go by. Every rank of a job has the same one.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub ranks: u64,
    pub launcher: Option<Launcher>,
    pub program: &'a Program,
    pub named: Option<Named>,
    pub settings: Settings<'a>,
    pub fabric: &'a Fabric,
    /// False while the planner only asks whether the job fits as it is, as most do.
    pub wants_remedies: bool,
    /// Whether some node has more ranks than CPUs.
    pub is_oversubscribed: bool,
}

impl Context<'_> {
    fn version_of(&self, mpi: Mpi) -> Option<Version> {
        self.named
            .and_then(|named| named.version)
            .or(self.program.version.filter(|_| self.program.mpi == mpi))
    }

    /// For a script: whether its launcher can start Open MPI.
    fn may_be_open_mpi(&self) -> bool {
        matches!(
            self.launcher,
            None | Some(Launcher::OpenMpi | Launcher::Srun | Launcher::Flux)
        )
    }

    /// Likewise for MPICH and its ch4 relatives. MVAPICH 3.0 kept its own launcher.
    fn may_be_mpich(&self) -> bool {
        !matches!(self.launcher, Some(Launcher::OpenMpi | Launcher::Mvapich1))
            && !self.settings.env.has("MV2_COMM_WORLD_SIZE")
    }

    /// Whether an MPICH that may hold several network modules will use this one.
    pub fn netmod_is(&self, netmod: &str) -> bool {
        let chosen = ["MVP_CH4_NETMOD", "MPIR_CVAR_CH4_NETMOD"]
            .into_iter()
            .find_map(|name| self.settings.get(name));
        chosen.map_or(
            self.program.parts.contains(&format!("default_{netmod}")),
            |chosen| chosen.eq_ignore_ascii_case(netmod),
        )
    }

    /// MVAPICH pins each rank to a core, and cannot once they outnumber them. `names` are the switch's spellings.
    fn without_affinity(&self, names: &[&str]) -> Vec<(String, String)> {
        let is_ours_to_set =
            self.is_oversubscribed && names.iter().all(|name| self.settings.get(name).is_none());
        names
            .iter()
            .take(is_ours_to_set.into())
            .map(|name| set(name, 0))
            .collect()
    }

    /// Whether Open MPI has this component and may select it. Installed does not mean enabled.
    pub fn open_mpi_may_use(&self, framework: &str, component: &str) -> bool {
        let list = format!("OMPI_MCA_{framework}");
        match self.program.mpi {
            Mpi::OpenMpi => {
                self.program
                    .parts
                    .contains(&format!("{framework}_{component}"))
                    && admits(self.settings.get(&list), &[component])
            }
            // The files that we found may belong to another installation than a script's, so they rule nothing out.
            Mpi::Unknown => {
                self.may_be_open_mpi() && admits(self.settings.env.get(&list), &[component])
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum Transport {
    // As a mode's transport, one that the library picks.
    Auto,
    #[default]
    Rc,
    Xrc,
    Dc,
    Ud,
    Hybrid,
}

impl Transport {
    pub fn name(self) -> &'static str {
        ["auto", "rc", "xrc", "dc", "ud", "hybrid"][self as usize]
    }
}

/// One way to run a stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mode {
    pub label: String,
    pub transport: Transport,
    pub env: Vec<(String, String)>,
    pub model: Model,
    /// What a rank may register beyond the model, where nothing bounds it.
    pub unbounded_memory: u64,
    pub drawback: &'static str,
    /// Whether we may choose it unasked.
    pub is_mild: bool,
    /// Whether it is advice to use another stack, which we never choose.
    pub is_elsewhere: bool,
}

#[derive(Debug, Default)]
pub struct Offer {
    /// What the stack will do if left alone.
    pub current: Mode,
    /// Cheapest first.
    pub alternatives: Vec<Mode>,
    /// Transports that the stack has in principle, and why not here.
    pub absent: Vec<(Transport, &'static str)>,
    /// A setting of the user's that any alternative would undo.
    pub pinned_by: Option<String>,
    /// What an oversubscribed job needs in order to start, on any transport.
    pub unpinning: Vec<(String, String)>,
    /// Faults in the user's settings.
    pub problems: Vec<String>,
}

impl Offer {
    /// For a stack with two ways of running, and one setting that chooses.
    fn either(is_first: bool, first: Mode, second: Mode, pinned_by: Option<String>) -> Self {
        let (current, other) = if is_first {
            (first, second)
        } else {
            (second, first)
        };
        Self {
            current,
            alternatives: vec![other],
            pinned_by,
            ..Self::default()
        }
    }

    pub fn transports(&self) -> BTreeSet<Transport> {
        self.alternatives
            .iter()
            .filter(|mode| !mode.is_elsewhere)
            .chain([&self.current])
            .map(|mode| mode.transport)
            .filter(|transport| *transport != Transport::Auto)
            .collect()
    }
}

pub fn set(name: &str, value: impl ToString) -> (String, String) {
    (name.to_owned(), value.to_string())
}

/// A stack is short of either queue pairs or hardware contexts.
#[derive(Clone, Copy, Debug)]
pub enum Family {
    Verbs(&'static Stack),
    Contexts(Library),
    /// Its demand cannot be modelled, and it has no transport to switch to.
    Nccl,
}

impl Family {
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.into_iter()
            .map(Self::Verbs)
            .chain(Library::ALL.map(Self::Contexts))
            .chain([Self::Nccl])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Verbs(stack) => stack.name,
            Self::Contexts(library) => library.name(),
            Self::Nccl => "nccl",
        }
    }

    /// These reach Omni-Path through a provider, and then take contexts in place of queue pairs.
    pub fn is_over_libfabric(self) -> bool {
        [intel_mpi::STACK.name, libfabric::STACK.name].contains(&self.name())
    }
}

/// The value of `--stack`.
#[derive(Clone, Copy, Debug)]
pub struct Named {
    pub family: Family,
    pub version: Option<Version>,
}

impl FromStr for Named {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, version) = text
            .split_once('@')
            .map_or((text, None), |(name, version)| (name, Some(version)));
        let family = Family::all().find(|family| family.name().eq_ignore_ascii_case(name.trim()));
        let family = family.ok_or_else(|| {
            format!(
                "the stacks are {}",
                Family::all()
                    .map(Family::name)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        })?;
        Ok(Self {
            family,
            version: version.map(str::parse).transpose()?,
        })
    }
}

impl fmt::Display for Named {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}{}",
            self.family.name(),
            self.version
                .map(|version| format!("@{version}"))
                .unwrap_or_default()
        )
    }
}
