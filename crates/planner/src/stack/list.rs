//! Every stack, and the value of `--stack`, which names one.

use super::declaration::Stack;
use super::facts::{self, MPICH, StatedStack};
use super::{intel_mpi, libfabric, mvapich1, mvapich2, mxm, openib, ucx};
use crate::nccl_library::NcclLibrary;
use crate::program::{Mpi, Program};
use crate::psm_library::Library;
use crate::version::{NotAVersion, Version};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// The stacks that use QPs. Where two set the same variable, the earlier one wins.
pub const ALL: &[&Stack] = &[
    &ucx::STACK,
    &mxm::STACK,
    &openib::STACK,
    &libfabric::STACK,
    &mvapich1::STACK,
    &mvapich2::STACK,
    &intel_mpi::STACK,
    &libfabric::PSM3,
    &libfabric::EFA,
    &libfabric::CXI,
];

/// Whether some stack's plan can depend on a variable of this name.
pub fn is_setting(name: &str) -> bool {
    let of_stacks = ALL.iter().flat_map(|stack| stack.setting_prefixes);
    let mut prefixes = of_stacks.chain(&facts::PRECONNECT);
    // MVAPICH's launcher numbers the ranks in variables that begin like its settings.
    prefixes.any(|prefix| name.starts_with(prefix)) && !name.contains("_COMM_WORLD_")
}

/// A stack is short of either queue pairs or hardware contexts.
#[derive(Clone, Copy, Debug)]
pub enum Family {
    Verbs(&'static Stack),
    Contexts(Library),
    /// It has no transport to switch to.
    Nccl(NcclLibrary),
    // These two choose among the other stacks.
    OpenMpi,
    Mpich,
}

impl Family {
    pub fn all() -> Vec<Self> {
        let mut all: Vec<Self> = ALL.iter().copied().map(Self::Verbs).collect();
        all.extend(Library::ALL.map(Self::Contexts));
        all.extend(NcclLibrary::ALL.map(Self::Nccl));
        all.extend([Self::OpenMpi, Self::Mpich]);
        all
    }

    pub fn names() -> Vec<&'static str> {
        Self::all().into_iter().map(Self::name).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Verbs(stack) => stack.name,
            Self::Contexts(library) => library.name(),
            Self::Nccl(library) => library.name(),
            Self::OpenMpi => "openmpi",
            Self::Mpich => MPICH,
        }
    }

    pub fn is_over_libfabric(self) -> bool {
        match self {
            Self::Verbs(stack) => stack.is_over_libfabric,
            Self::OpenMpi | Self::Mpich => true,
            Self::Contexts(_) | Self::Nccl(_) => false,
        }
    }
}

/// The value of `--stack`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct NamedStack {
    pub family: Family,
    pub version: Option<Version>,
}

impl NamedStack {
    /// The program as this name describes it.
    pub fn applied_to(self, program: Program) -> Program {
        match self.family {
            Family::OpenMpi => program.taken_for(Mpi::OpenMpi, self.version),
            Family::Mpich => program.taken_for(Mpi::Mpich, self.version),
            _ => program,
        }
    }

    /// Whether the program shows an MPI that this name cannot stand for, or adds nothing to.
    pub fn is_superseded_by(self, program: &Program) -> bool {
        if program.mpi == Mpi::Unknown {
            return false;
        }
        match self.family {
            Family::Verbs(stack) => !stack.mpis.contains(&program.mpi),
            Family::OpenMpi | Family::Mpich | Family::Nccl(_) => true,
            Family::Contexts(_) => false,
        }
    }

    pub(crate) fn stated(self) -> StatedStack {
        StatedStack {
            name: self.family.name(),
            version: self.version,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadStack {
    #[error("the stacks are {}", Family::names().join(", "))]
    UnknownName,
    #[error(transparent)]
    Version(#[from] NotAVersion),
}

impl FromStr for NamedStack {
    type Err = BadStack;

    fn from_str(text: &str) -> Result<Self, BadStack> {
        let (name, version) = match text.split_once('@') {
            Some((name, version)) => (name, Some(version)),
            None => (text, None),
        };
        let is_meant = |family: &Family| family.name().eq_ignore_ascii_case(name.trim());
        let family = Family::all()
            .into_iter()
            .find(is_meant)
            .ok_or(BadStack::UnknownName)?;
        Ok(Self {
            family,
            version: version.map(str::parse).transpose()?,
        })
    }
}

impl PartialEq for NamedStack {
    fn eq(&self, other: &Self) -> bool {
        self.family.name() == other.family.name() && self.version == other.version
    }
}

impl TryFrom<String> for NamedStack {
    type Error = BadStack;

    fn try_from(text: String) -> Result<Self, BadStack> {
        text.parse()
    }
}

impl From<NamedStack> for String {
    fn from(stack: NamedStack) -> Self {
        stack.to_string()
    }
}

impl fmt::Display for NamedStack {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.family.name())?;
        match self.version {
            Some(version) => write!(out, "@{version}"),
            None => Ok(()),
        }
    }
}
