//! Debugging output, on when QPGUARD_LOG is `debug` or `trace`. Each record is one write.

use log::{LevelFilter, Log, Metadata, Record};
use qpguard_node::env::Env;

struct Stderr;

impl Log for Stderr {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        qpguard_node::sys::say(&format!(
            "[{} qpguard shim {}] {}\n",
            record.level(),
            std::process::id(),
            record.args()
        ));
    }

    fn flush(&self) {}
}

pub fn start(env: &Env) {
    if let Some(level) = env.number::<LevelFilter>("QPGUARD_LOG")
        && log::set_logger(&Stderr).is_ok()
    {
        log::set_max_level(level);
    }
}
