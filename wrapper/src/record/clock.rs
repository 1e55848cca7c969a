//! The time, as a record has it.

use jiff::Timestamp;

/// In whole milliseconds, which is all that a report keeps.
pub fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default()
}
