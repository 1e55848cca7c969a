//! The shim's options, from the environment.

use qpguard_host::variables;
use qpguard_planner::env::Env;
use qpguard_planner::text;
use std::time::Duration;

const DEEPEST_POOL: u32 = 65_536;

pub struct ShimOptions {
    pub quota: Option<u32>,
    pub pool_depth: Option<usize>,
    pub wait: Option<Duration>,
    pub summary: bool,
}

impl ShimOptions {
    pub fn read(env: &Env) -> Self {
        Self {
            quota: positive_number(env, variables::QUOTA),
            pool_depth: pool_depth(env),
            wait: positive_number(env, variables::WAIT)
                .map(|seconds| Duration::from_secs(seconds.into())),
            summary: env
                .get(variables::SUMMARY)
                .is_some_and(|value| !means_off(value)),
        }
    }
}

fn pool_depth(env: &Env) -> Option<usize> {
    let depth = positive_number(env, variables::POOL)?;
    // mlx5 then takes no locks, and aborts if another thread touches a CQ, as giving a QP back may.
    if env.get("MLX5_SINGLE_THREADED") == Some("1") {
        log::debug!("there is no pool under MLX5_SINGLE_THREADED");
        return None;
    }
    Some(depth.min(DEEPEST_POOL) as usize)
}

fn positive_number(env: &Env, name: &str) -> Option<u32> {
    let number = text::whole_number(env.get(name)?).and_then(|number| u32::try_from(number).ok());
    if number.is_none() {
        log::debug!("{name} is no number, and counts as unset");
    }
    number.filter(|number| *number > 0)
}

fn means_off(value: &str) -> bool {
    ["0", "false", "no", "off"]
        .iter()
        .any(|word| value.trim().eq_ignore_ascii_case(word))
}
