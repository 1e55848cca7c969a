//! The shim's options, from the environment. A value that makes no sense counts as unset.

use qpguard_node::env::Env;
use qpguard_node::text;
use std::time::Duration;

const DEEPEST_POOL: u32 = 65_536;

pub struct Options {
    pub quota: Option<u32>,
    /// 0 for no pool.
    pub pool: usize,
    pub wait: Option<Duration>,
    pub summary: bool,
}

impl Options {
    pub fn read(env: &Env) -> Self {
        let number = |name| {
            text::whole_number(env.get(name)?)
                .and_then(|number| u32::try_from(number).ok())
                .filter(|number| *number > 0)
        };
        Self {
            quota: number("QPGUARD_QUOTA"),
            pool: number("QPGUARD_POOL").map_or(0, |depth| depth.min(DEEPEST_POOL) as usize),
            wait: number("QPGUARD_WAIT").map(|seconds| Duration::from_secs(seconds.into())),
            summary: env
                .get("QPGUARD_SUMMARY")
                .is_some_and(|value| !means_off(value)),
        }
    }
}

fn means_off(value: &str) -> bool {
    ["0", "false", "no", "off"]
        .iter()
        .any(|word| value.trim().eq_ignore_ascii_case(word))
}
