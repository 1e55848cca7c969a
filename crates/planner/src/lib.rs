//! qpguard's decisions. Each takes plain data and returns plain data, and none does input or
//! output.
//!
//! - [`plan`] makes the job-wide choice: which configuration of each MPI [`stack`] fits.
//! - [`job_wide`] adds the one other job-wide setting, and [`agreement`] makes that choice once for
//!   all ranks.
//! - [`node_plan`], [`psm`], [`route`] and [`affinity`] make the choices that each node makes for
//!   itself. [`pinning`] and [`uars`] hold the first one's remedies.
//! - [`nccl`] counts NCCL's QPs, for which nothing is chosen.
//! - [`launcher`] reads a [`job`] from a rank's variables.
//!
//! The other modules hold the data that these work on.
#![forbid(unsafe_code)]

pub mod adapter;
pub mod affinity;
pub mod agreement;
pub mod amounts;
pub mod cost;
pub mod cpu;
pub mod driver;
pub mod env;
pub mod fabric;
pub mod job;
pub mod job_wide;
pub mod launcher;
pub mod layout;
pub mod memory_budget;
pub mod nccl;
pub mod nccl_library;
pub mod node_plan;
pub mod pinning;
pub mod plan;
pub mod policy;
pub mod program;
pub mod psm;
pub mod psm_library;
pub mod route;
pub mod settings;
pub mod stack;
pub mod text;
pub mod transport;
pub mod uars;
pub mod user_settings;
pub mod version;
