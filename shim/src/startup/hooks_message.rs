//! What a scheduler's hook has left for us to say about its decision. The hook cannot know whether
//! its task will use MPI, so we wait until the task starts MPI or opens an adapter.

use crate::in_place::InPlace;
use qpguard_host::sys::stderr;
use qpguard_host::variables::{MODE, NOTICE, REFUSAL};
use qpguard_planner::text;

pub fn deliver() {
    // The task may have set this after its hook ran. Any word but `act` holds qpguard back.
    let mode = InPlace::find(MODE).map_or_default(|mode| mode.read());
    let is = |word: &[u8]| mode.trim_ascii().eq_ignore_ascii_case(word);
    if is(b"off") {
        return;
    }
    say_once(NOTICE);
    let may_stop = is(b"") || is(b"act");
    if may_stop && say_once(REFUSAL) {
        super::decision::stop();
    }
}

/// Empties the variable, for this process and its children. Returns whether it held anything.
fn say_once(name: &str) -> bool {
    let Some(variable) = InPlace::find(name) else {
        return false;
    };
    let message = String::from_utf8_lossy_owned(variable.read());
    variable.shorten_to(b"");
    let lines: Vec<String> = message.split('\t').map(text::printable).collect();
    stderr::write(&lines.join("\n"));
    !message.is_empty()
}
