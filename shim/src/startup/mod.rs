//! The decision for a rank at the moment when its MPI library starts.
//!
//! By then the program has loaded its libraries and set its own variables, so nothing is a guess.
//! The planner is not in the shim: we run the `qpguard` executable as a helper, and set the
//! variables that it sends back.

pub mod cure;
mod decision;
mod environment;
mod executable;
mod hooks_message;
pub mod recorder;
mod spawn;

use qpguard_host::helper::Moment;
use qpguard_host::sys::c_library;

pub use hooks_message::deliver as deliver_hooks_message;

pub fn before_start(moment: Moment) {
    if c_library::is_glibc() {
        decision::decide_once(moment);
        // The helper takes the message back if it has decided afresh.
        deliver_hooks_message();
    }
}
