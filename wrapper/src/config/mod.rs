//! What users and sites tell qpguard: options, the site file, and pasted `ibv_devinfo` output.

pub mod devinfo;
pub mod folder_name;
pub mod layer;
pub mod options;
pub mod period;
pub mod setup;
pub mod site;
mod text_file;
pub mod values;
