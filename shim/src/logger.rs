//! Debugging output, on when QPGUARD_LOG is `debug` or `trace`. Each record is one write.

use log::{LevelFilter, Log, Metadata, Record};
use qpguard_host::sys::stderr;
use qpguard_host::variables;
use qpguard_planner::env::Env;

struct Stderr;

impl Log for Stderr {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let (level, pid) = (record.level(), std::process::id());
        stderr::write(&format!("[{level} qpguard shim {pid}] {}\n", record.args()));
    }

    fn flush(&self) {}
}

pub fn start(env: &Env) {
    if let Some(level) = env.parse::<LevelFilter>(variables::LOG)
        && log::set_logger(&Stderr).is_ok()
    {
        log::set_max_level(level);
    }
}
