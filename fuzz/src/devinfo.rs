//! The files that people paste or write: `ibv_devinfo` output and the site file.
#![no_main]

use qpguard_wrapper::fabric::Fabric;
use qpguard_wrapper::options::Options;
use qpguard_wrapper::site::{self, Place};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(adapters) = qpguard_wrapper::devinfo::parse(text) {
        assert!(
            Fabric::of(&Options::default(), Some(&adapters), &[])
                .limits
                .qps
                > 0
        );
    }
    if let Ok(entries) = site::parse(text, "site.toml".as_ref(), Place::default()) {
        let words: Vec<String> = entries.into_iter().map(|entry| entry.word).collect();
        assert!(Options::parse(&words).is_ok());
    }
});
