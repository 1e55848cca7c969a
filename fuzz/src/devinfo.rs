//! The files that people paste or write: `ibv_devinfo` output and the site file.
#![no_main]

use qpguard_wrapper::fabric::Fabric;
use qpguard_wrapper::options::Options;
use qpguard_wrapper::site::{Place, Site};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(adapters) = qpguard_wrapper::devinfo::parse(text) {
        assert!(Fabric::of(&Options::default(), Some(&adapters), &[]).limits.qps > 0);
    }
    assert!(Options::parse(&Site::parse(text, "site.toml".as_ref()).words(Place::default())).is_ok());
});
