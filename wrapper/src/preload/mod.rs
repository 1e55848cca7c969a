//! Where the shim is, and how it gets into LD_PRELOAD.

pub mod shim_file;
pub mod trust;
