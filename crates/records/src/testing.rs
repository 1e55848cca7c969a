//! Records for the tests.

use crate::record::{Record, VERSION};
use crate::usage::Usage;

/// One node of an unchanged job of 8 ranks.
pub fn record(id: &str, node: &str) -> Record {
    Record {
        version: VERSION,
        id: id.into(),
        node: node.into(),
        user: "someone".into(),
        program: "app".into(),
        started: "2027-01-02T10:00:00Z".parse().unwrap(),
        ranks: 8,
        ranks_on_node: 4,
        qps: Usage {
            peak: 10,
            limit: Some(100),
        },
        ..Record::default()
    }
}
