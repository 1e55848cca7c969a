//! What each release has stored still opens, whole.

use crate::lines::find_records;
use serde_json::Value;

/// Never change this file: it stands for what users have.
const VERSION_1: &str = include_str!("../../../tests/fixtures/records-v1.json");

#[test]
fn version_1_opens_with_every_value() {
    for line in VERSION_1.lines() {
        let mut records = Vec::new();
        find_records(line.as_bytes(), &mut records);
        let stored: Value = serde_json::from_str(line).unwrap();
        assert_eq!(
            serde_json::to_value(records).unwrap(),
            Value::from([stored])
        );
    }
}
