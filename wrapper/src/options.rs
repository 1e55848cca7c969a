//! The wrapper's options, and the values that they take.

use crate::stack::Named;
use clap::{Args, FromArgMatches};
use qpguard_node::text;

pub const MOST_RANKS: u64 = 100_000_000;
pub const MOST_CORES: u64 = 65_535;
/// QP numbers have 24 bits, but some software adapters report more.
pub const MOST_QPS: u64 = i32::MAX as u64;

#[derive(Args, Clone, Debug, Default)]
pub struct Options {
    /// The MPI stack, where it cannot be read from the program
    #[arg(long, value_name = "NAME[@VERSION]")]
    pub stack: Option<Named>,
    /// The queue pairs that every node's adapter has; trusted as given
    #[arg(long, value_name = "N", value_parser = count(MOST_QPS), allow_negative_numbers = true)]
    pub max_qps: Option<u64>,
    /// The most ranks on any node
    #[arg(long, value_name = "L", value_parser = count(MOST_RANKS), allow_negative_numbers = true)]
    pub ranks_per_node: Option<u64>,
    /// Put this many ranks on each hardware context, whatever else runs on the node
    #[arg(long, value_name = "K", value_parser = count(8), allow_negative_numbers = true)]
    pub ranks_per_context: Option<u64>,
    /// The CPUs that the scheduler hands out on a node [default: its cores]
    #[arg(long, value_name = "N", value_parser = count(MOST_CORES), allow_negative_numbers = true)]
    pub cores: Option<u64>,
    /// The job spawns more ranks: leave contexts for them, and change nothing job-wide unasked
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub spawn: Option<bool>,
    /// Wait this long for hardware contexts that other jobs hold
    #[arg(long, value_name = "SECONDS")]
    pub wait: Option<u32>,
    /// Do not preload libqpguard.so
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub no_preload: Option<bool>,
}

impl Options {
    pub fn parse(words: &[String]) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("qpguard").no_binary_name(true).args_override_self(true));
        Self::from_arg_matches(&command.try_get_matches_from(words)?)
    }
}

/// A count from 1 to `most`, as in 262144 or 262,144.
pub fn count(most: u64) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |typed| {
        let mut groups = typed.trim().split([',', '_']);
        let is_digits = |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
        let is_grouped_well =
            groups.next().is_some_and(is_digits) && groups.all(|group| is_digits(group) && group.len() == 3);
        let number = typed.trim().replace([',', '_'], "").parse().ok().filter(|_| is_grouped_well);
        number
            .filter(|number| (1..=most).contains(number))
            .ok_or_else(|| format!("expected a whole number from 1 to {}", text::count(most)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_may_have_separators_but_only_between_thousands() {
        for typed in ["262144", "262,144", "262_144", " 262144 "] {
            assert_eq!(count(MOST_QPS)(typed), Ok(262_144));
        }
        for typed in ["", "0", "-4", "+4", "26,21", "1,5", "262.144", ",144", "100000001", "99999999999999999999999"] {
            assert!(count(MOST_RANKS)(typed).is_err(), "{typed}");
        }
    }
}
