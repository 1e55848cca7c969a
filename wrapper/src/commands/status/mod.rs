//! `qpguard status`: who holds what, against each limit.

mod json;
mod prometheus;
mod table;

use crate::cli::StatusArguments;
use crate::node::snapshot::Snapshot;
use crate::{exit, output};
use qpguard_host::variables;

pub fn status(arguments: &StatusArguments) -> u8 {
    let node = Snapshot::take(&variables::current());
    let text = if arguments.prometheus {
        prometheus::metrics(&node)
    } else if arguments.json {
        format!("{}\n", json::node(&node))
    } else {
        table::node(&node)
    };
    output::print(&text, exit::SUCCESS)
}
