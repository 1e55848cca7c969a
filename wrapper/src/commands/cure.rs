//! The shim's helper at a failure: prints the line that cures it, or nothing.

use crate::cli::CureArguments;
use crate::cure::{self, Refusal};
use crate::node::detached;
use crate::rank::start::Start;
use crate::{exit, output};
use qpguard_diagnosis::cause::Cause;
use qpguard_host::helper::{LONGEST_SEARCH, Moment};
use qpguard_planner::text;

pub fn cure(arguments: CureArguments) -> u8 {
    // The rank waits for us, and a file server may not answer.
    detached::end_within(LONGEST_SEARCH);
    let Some(cause) = Cause::with_id(&arguments.cause) else {
        return exit::USAGE;
    };
    let refusal = Refusal {
        cause,
        held: arguments.held,
        is_outnumbered: arguments.outnumbered,
    };
    let start = Start::of_running(Moment::Mpi, arguments.pid, arguments.libraries);
    let line = cure::find(&start, &refusal).unwrap_or_default();
    output::print(&text::printable(&line), exit::SUCCESS)
}
