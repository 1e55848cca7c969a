//! What is known of a program and its MPI library without running it.

use crate::nccl_library::NcclLibrary;
use crate::psm_library::Library;
use crate::user_settings::FileSetting;
use crate::version::Version;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Mpi {
    OpenMpi,
    /// Also MVAPICH 3 and 4.
    Mpich,
    Intel,
    Mvapich1,
    Mvapich2,
    /// A script, Python, a static executable, or no MPI program at all.
    #[default]
    Unknown,
}

/// The components of Open MPI that the planner asks about.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Component {
    BtlOfi,
    BtlOpenib,
    BtlUct,
    CollUcc,
    MtlOfi,
    MtlPsm,
    MtlPsm2,
    OscUcx,
    PmlCm,
    PmlOb1,
    PmlUcx,
    PmlYalla,
}

impl Component {
    pub const ALL: [Self; 12] = [
        Self::BtlOfi,
        Self::BtlOpenib,
        Self::BtlUct,
        Self::CollUcc,
        Self::MtlOfi,
        Self::MtlPsm,
        Self::MtlPsm2,
        Self::OscUcx,
        Self::PmlCm,
        Self::PmlOb1,
        Self::PmlUcx,
        Self::PmlYalla,
    ];

    pub fn framework_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::BtlOfi => ("btl", "ofi"),
            Self::BtlOpenib => ("btl", "openib"),
            Self::BtlUct => ("btl", "uct"),
            Self::CollUcc => ("coll", "ucc"),
            Self::MtlOfi => ("mtl", "ofi"),
            Self::MtlPsm => ("mtl", "psm"),
            Self::MtlPsm2 => ("mtl", "psm2"),
            Self::OscUcx => ("osc", "ucx"),
            Self::PmlCm => ("pml", "cm"),
            Self::PmlOb1 => ("pml", "ob1"),
            Self::PmlUcx => ("pml", "ucx"),
            Self::PmlYalla => ("pml", "yalla"),
        }
    }

    /// From a name such as `btl_openib`.
    pub fn named(full_name: &str) -> Option<Self> {
        let wanted = full_name.split_once('_')?;
        Self::ALL
            .into_iter()
            .find(|component| component.framework_and_name() == wanted)
    }
}

/// A network module of MPICH's ch4 device.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Netmod {
    Ofi,
    Ucx,
}

impl Netmod {
    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "ofi" => Some(Self::Ofi),
            "ucx" => Some(Self::Ucx),
            _ => None,
        }
    }
}

/// Something that a program or its MPI was built with.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Feature {
    Component(Component),
    /// A library that takes hardware contexts, with no libfabric or Open MPI in between.
    Psm(Library),
    Xrc,
    /// MVAPICH2's UD and hybrid transports.
    Hybrid,
    /// MVAPICH's own verbs provider for libfabric.
    Mverbs,
    Nccl(NcclLibrary),
    /// UCX before 1.11, which has no `^` in UCX_TLS.
    UcxWithoutExclusions,
    /// The program's own code calls `MPI_Put` or the like.
    OneSidedCalls,
    /// It is a client of the DAOS file system.
    Daos,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Program {
    pub mpi: Mpi,
    pub version: Option<Version>,
    pub features: BTreeSet<Feature>,
    /// That of the UCX which its MPI would load.
    pub ucx_release: Option<Version>,
    /// The network module that an MPICH uses unless it is told otherwise.
    pub default_netmod: Option<Netmod>,
    /// What its libraries' configuration files say, strongest first.
    pub file_settings: Vec<FileSetting>,
    /// Whether it can start or join other jobs, which a wrapper on the command line does not reach.
    pub spawns: bool,
    /// Whether it may hold an MPI library of its own, whose start the shim cannot see.
    pub may_hide_mpi: bool,
    /// Whether the shim could stop it from starting.
    pub refuses_preload: bool,
}

impl Program {
    /// For `--stack openmpi` and `--stack mpich`. Unless the program shows that very MPI, it is taken
    /// for a usual build, which has both UCX and libfabric.
    pub fn taken_for(mut self, mpi: Mpi, version: Option<Version>) -> Self {
        if self.mpi == mpi {
            self.version = version.or(self.version);
            return self;
        }
        self.mpi = mpi;
        self.version = version;
        self.default_netmod = None;
        // The files that we found may be another installation's, so they rule no component out.
        let lists = [
            "OMPI_MCA_pml",
            "OMPI_MCA_mtl",
            "OMPI_MCA_btl",
            "OMPI_MCA_osc",
        ];
        self.file_settings
            .retain(|line| !lists.contains(&line.name.as_str()));
        if mpi == Mpi::OpenMpi {
            let version = *self
                .version
                .get_or_insert(Version::new(5, Version::ANY, Version::ANY));
            let mut components = Component::ALL.to_vec();
            // Few builds have it, and to name one that is absent is fatal.
            components.retain(|component| *component != Component::PmlYalla);
            if version.major >= 5 {
                components.retain(|component| *component != Component::BtlOpenib);
            }
            self.features
                .extend(components.into_iter().map(Feature::Component));
        }
        self
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn nccl(&self) -> Option<NcclLibrary> {
        let mut libraries = NcclLibrary::ALL.into_iter();
        libraries.find(|library| self.has(Feature::Nccl(*library)))
    }

    /// Whether it calls PSM or PSM2 itself.
    pub fn links_psm(&self) -> bool {
        self.has(Feature::Psm(Library::Psm)) || self.has(Feature::Psm(Library::Psm2))
    }
}
