//! The files that people paste or write: `ibv_devinfo` output and the site file.
#![no_main]

use qpguard_planner::fabric::{Fabric, Stated};
use qpguard_wrapper::config::devinfo;
use qpguard_wrapper::config::layer::Layer;
use qpguard_wrapper::config::site::{self, Place};

libfuzzer_sys::fuzz_target!(|text: &str| check(text));

fn check(text: &str) {
    if let Ok(adapters) = devinfo::parse(text) {
        let stated = Stated {
            devinfo: Some(adapters),
            ..Stated::default()
        };
        assert!(Fabric::of(&stated, &[]).limits.qps > 0);
    }
    if let Ok(entries) = site::parse(text, "site.toml".as_ref(), Place::default()) {
        let words: Vec<_> = entries.into_iter().map(|entry| entry.word.into()).collect();
        assert!(Layer::parse(&words).is_ok());
    }
}
