//! The libraries for collectives between GPUs. AMD's is derived from NVIDIA's.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum NcclLibrary {
    Nccl,
    Rccl,
}

impl NcclLibrary {
    pub const ALL: [Self; 2] = [Self::Nccl, Self::Rccl];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nccl => "nccl",
            Self::Rccl => "rccl",
        }
    }
}
