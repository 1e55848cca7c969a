//! Any bytes as a log: the evidence that we quote from it is fit for a terminal.
#![no_main]

use qpguard_diagnosis::logs::{Scanner, weigh};

libfuzzer_sys::fuzz_target!(|log: &[u8]| check(log));

fn check(log: &[u8]) {
    let mut scanner = Scanner::default();
    scanner.read(log).unwrap();
    for explanation in weigh(&scanner) {
        assert!(!explanation.fix.contains(char::is_control));
        for quote in explanation.evidence {
            assert!(!quote.line.contains(char::is_control));
        }
    }
}
