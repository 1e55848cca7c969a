//! Any bytes as a log: the evidence that we quote from it is fit for a terminal.
#![no_main]

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    for (_, line) in qpguard_wrapper::explain::explain(log)
        .unwrap()
        .iter()
        .flat_map(|found| &found.evidence)
    {
        assert!(!line.contains(char::is_control));
    }
});
