//! Where the shim is, and how it gets into LD_PRELOAD.

pub mod list;
pub mod shim_file;
pub mod trust;
