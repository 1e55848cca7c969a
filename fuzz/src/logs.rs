//! Any bytes as a log: the evidence that we quote from it is fit for a terminal.
#![no_main]

libfuzzer_sys::fuzz_target!(|log: &[u8]| check(log));

fn check(log: &[u8]) {
    for explanation in qpguard_diagnosis::logs::explain(log).unwrap() {
        for quote in explanation.evidence {
            assert!(!quote.line.contains(char::is_control));
        }
    }
}
