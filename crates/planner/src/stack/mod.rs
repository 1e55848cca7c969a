//! The MPI stacks: what each would cost as it is set up, and what else it could do.
//!
//! A stack is declared in a file or a folder here, and listed in `list.rs`.

mod declaration;
mod facts;
mod in_use;
pub mod intel_mpi;
pub mod libfabric;
mod list;
mod mvapich1;
mod mvapich2;
mod mxm;
mod offer;
mod open_mpi;
pub mod openib;
#[cfg(test)]
pub(crate) mod testing;
pub mod ucx;

pub use declaration::Stack;
pub use facts::JobFacts;
pub use in_use::{in_use, uncosted_in_any_stack};
pub use list::{ALL, Family, NamedStack, is_setting};
pub use offer::{Configuration, Hazard, Library, Offer, Saving};
pub use ucx::release as ucx_release;
