//! All that a stack's model may go by, and the questions that several stacks ask of it.

use crate::cost::Connects;
use crate::env::Variable;
use crate::fabric::Fabric;
use crate::launcher::{Launcher, Starts};
use crate::program::{Component, Feature, Mpi, Netmod, Program};
use crate::user_settings::{UserSettings, admits, unquoted};
use crate::version::Version;

/// What `--stack` says.
#[derive(Clone, Copy)]
pub struct StatedStack {
    pub name: &'static str,
    pub version: Option<Version>,
}

/// Job-wide facts only: nothing here may tell one rank or node from another.
#[derive(Clone, Copy)]
pub struct JobFacts<'a> {
    pub ranks: u64,
    /// `--peers`.
    pub peers: Option<u64>,
    /// None for a job that is planned before it is submitted.
    pub launcher: Option<&'static Launcher>,
    pub program: &'a Program,
    pub stated: Option<StatedStack>,
    pub settings: UserSettings<'a>,
    pub fabric: &'a Fabric,
    /// False while the planner only asks whether the job fits as it is. A stack may then leave out
    /// alternatives that take long to list.
    pub needs_alternatives: bool,
}

impl<'a> JobFacts<'a> {
    /// The same job as it would run with these variables added.
    pub fn trying(mut self, variables: &'a [Variable]) -> Self {
        self.settings.on_trial = variables;
        self.needs_alternatives = false;
        self
    }

    /// For a stack that connects on demand, unless Open MPI is told to connect all ranks first.
    pub fn on_demand(&self) -> Connects {
        let is_on = |name: &&str| self.settings.switch(name) == Some(true);
        if PRECONNECT.iter().any(is_on) {
            return Connects::AtStart;
        }
        Connects::OnDemand(self.peers)
    }

    pub fn stated_version(&self) -> Option<Version> {
        self.stated?.version
    }

    /// The version in `--stack`, or else the program's if it uses this MPI.
    pub fn version_of(&self, mpi: Mpi) -> Option<Version> {
        if self.stated_version().is_none() && self.program.mpi == mpi {
            return self.program.version;
        }
        self.stated_version()
    }

    /// Whether the launcher, like srun, says nothing about which MPI it starts.
    pub fn launcher_starts_any_mpi(&self) -> bool {
        self.launcher
            .is_none_or(|launcher| launcher.starts == Starts::AnyMpi)
    }

    pub fn launcher_belongs_to(&self, mpi: Mpi) -> bool {
        let starts = self.launcher.map(|launcher| launcher.starts);
        matches!(starts, Some(Starts::Only(own)) if own.contains(&mpi))
    }

    pub fn launcher_can_start(&self, mpi: Mpi) -> bool {
        self.launcher_starts_any_mpi() || self.launcher_belongs_to(mpi)
    }

    /// Whether an MPICH that may hold several network modules will use this one.
    pub fn netmod_is(&self, netmod: Netmod) -> bool {
        let variables = [
            "MVP_CH4_NETMOD",
            "MPIR_CVAR_CH4_NETMOD",
            "MPIR_PARAM_CH4_NETMOD",
            "MPICH_CH4_NETMOD",
        ];
        match variables
            .into_iter()
            .find_map(|name| self.settings.get(name))
        {
            Some(chosen) => Netmod::named(chosen) == Some(netmod),
            None => self.default_netmod() == Some(netmod),
        }
    }

    /// For `--stack mpich`, it is the one that a site would build for its adapters.
    fn default_netmod(&self) -> Option<Netmod> {
        let is_assumed = self.stated.is_some_and(|stated| stated.name == MPICH);
        if self.program.default_netmod.is_some() || !is_assumed {
            return self.program.default_netmod;
        }
        if self.fabric.is_mellanox() == Some(false) || self.settings.has("FI_PROVIDER") {
            return Some(Netmod::Ofi);
        }
        Some(Netmod::Ucx)
    }

    pub fn is_open_mpi_5(&self) -> bool {
        self.is_from(Mpi::OpenMpi, Version::new(5, 0, 0))
    }

    pub fn is_from(&self, mpi: Mpi, first: Version) -> bool {
        self.program.mpi == mpi && self.program.version.is_some_and(|found| found >= first)
    }

    /// Whether Open MPI has this component and may select it. Installed does not mean enabled.
    pub fn open_mpi_may_use(&self, component: Component) -> bool {
        let (framework, name) = component.framework_and_name();
        let variable = format!("OMPI_MCA_{framework}");
        let is_selectable =
            |list: Option<&str>| admits(list.map(|list| heeded(framework, list)), &[name]);
        match self.program.mpi {
            Mpi::OpenMpi => {
                self.program.has(Feature::Component(component))
                    && is_selectable(self.settings.get(&variable))
            }
            // The files that we found may be another installation's, so they rule nothing out.
            Mpi::Unknown => {
                self.launcher_can_start(Mpi::OpenMpi)
                    && is_selectable(self.settings.env.get(&variable))
            }
            _ => false,
        }
    }

    /// Whether the job uses Intel MPI: by its library, by name, or by its launcher or module.
    pub fn is_intel_mpi(&self) -> bool {
        if self.program.mpi == Mpi::Intel
            || self.stated.is_some_and(|stated| stated.name == INTEL_MPI)
        {
            return true;
        }
        if self.program.mpi != Mpi::Unknown {
            return false;
        }
        let env = self.settings.env;
        env.has("I_MPI_HYDRA_UUID") || (env.has("I_MPI_ROOT") && self.launcher_starts_any_mpi())
    }
}

/// Of a list of pml components to include, Open MPI tries only the first, whatever their priorities.
fn heeded<'a>(framework: &str, list: &'a str) -> &'a str {
    let list = unquoted(list);
    match list.split_once(',') {
        Some((first, _)) if framework == "pml" && !list.starts_with('^') => first,
        _ => list,
    }
}

pub const PRECONNECT: [&str; 2] = ["OMPI_MCA_mpi_preconnect_all", "OMPI_MCA_mpi_preconnect_mpi"];

// The values of `--stack` that several stacks need to know.
pub const INTEL_MPI: &str = "intelmpi";
pub const MPICH: &str = "mpich";
