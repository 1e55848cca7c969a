//! The options that the command line and the site file share.

use crate::stack::{Named, Transport};
use crate::typed::{count, size};
use clap::{Args, FromArgMatches, ValueEnum};
use std::path::PathBuf;

pub const MOST_RANKS: u64 = 100_000_000;
pub const MOST_CORES: u64 = 65_535;
/// QP numbers have 24 bits, but some software adapters report more.
pub const MOST_QPS: u64 = i32::MAX as u64;

#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd, ValueEnum)]
pub enum Mode {
    #[default]
    Act,
    Observe,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Route {
    Spread,
    None,
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// `observe` says what would change and changes nothing; `off` only runs the program [default: act]
    #[arg(long, ignore_case = true)]
    pub mode: Option<Mode>,
    /// Use this transport, whatever the job's size and your own settings [default: auto]
    #[arg(long, ignore_case = true)]
    pub transport: Option<Transport>,
    /// The MPI stack, where it cannot be read from the program
    #[arg(long, value_name = "NAME[@VERSION]")]
    pub stack: Option<Named>,
    /// The queue pairs that every node's adapter has; trusted as given
    #[arg(long, value_name = "N", value_parser = count(MOST_QPS), allow_negative_numbers = true)]
    pub max_qps: Option<u64>,
    /// Take the adapter from the output of `ibv_devinfo -v`; `plan` reads `-` as standard input
    #[arg(long, value_name = "FILE")]
    pub devinfo: Option<PathBuf>,
    /// The registered memory that the job may use on a node, such as 4G [default: 32GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, allow_hyphen_values = true)]
    pub max_memory: Option<u64>,
    /// The most ranks on any node
    #[arg(long, value_name = "L", value_parser = count(MOST_RANKS), allow_negative_numbers = true)]
    pub ranks_per_node: Option<u64>,
    /// The ports of one adapter that each rank uses [default: 1, or what --devinfo shows]
    #[arg(long, value_name = "R", value_parser = count(64), allow_negative_numbers = true)]
    pub rails: Option<u64>,
    /// Do not start a job that may not fit
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub strict: Option<bool>,
    /// Put this many ranks on each hardware context, whatever else runs on the node
    #[arg(long, value_name = "K", value_parser = count(8), allow_negative_numbers = true)]
    pub ranks_per_context: Option<u64>,
    /// The CPUs that the scheduler hands out on a node [default: its cores]
    #[arg(long, value_name = "N", value_parser = count(MOST_CORES), allow_negative_numbers = true)]
    pub cores: Option<u64>,
    /// The job spawns more ranks: leave contexts for them, and change nothing job-wide unasked
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub spawn: Option<bool>,
    /// The most queue pairs that the job may hold on a node; cooperative, unlike an rdma cgroup
    #[arg(long, value_name = "N", value_parser = count(MOST_QPS), allow_negative_numbers = true)]
    pub quota: Option<u64>,
    /// Keep up to this many destroyed queue pairs in each rank, for reuse
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=65_536))]
    pub pool: Option<u32>,
    /// `spread` gives each rank one of the node's adapters [default: none]
    #[arg(long, ignore_case = true)]
    pub route: Option<Route>,
    /// The adapters on every node, for the plan to count on under --route spread [default: 1, or what --devinfo shows]
    #[arg(long, value_name = "N", value_parser = count(64), allow_negative_numbers = true)]
    pub adapters: Option<u64>,
    /// Wait this long for queue pairs or hardware contexts that other jobs hold
    #[arg(long, value_name = "SECONDS")]
    pub wait: Option<u32>,
    /// At the job's end, print each node's peak queue pairs and registered memory
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub summary: Option<bool>,
    /// Do not preload libqpguard.so
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub no_preload: Option<bool>,
    /// The site file [default: /etc/qpguard.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A job's own QPGUARD_MODE, which can only hold qpguard back.
    #[arg(skip)]
    pub mode_at_most: Option<Mode>,
    #[arg(skip)]
    pub explicit: Explicit,
}

/// Which wishes the user typed. Those outrank the user's other settings; the site's do not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Explicit {
    pub transport: bool,
    pub max_memory: bool,
    pub ranks_per_context: bool,
}

impl Options {
    pub fn command() -> clap::Command {
        Self::augment_args(
            clap::Command::new("qpguard")
                .no_binary_name(true)
                .args_override_self(true)
                .disable_help_flag(true),
        )
    }

    pub fn parse(words: &[String]) -> Result<Self, clap::Error> {
        if words.is_empty() {
            Ok(Self::default())
        } else {
            Self::from_arg_matches(&Self::command().try_get_matches_from(words)?)
        }
    }

    /// These options, with `weaker` filling the gaps.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            mode: self.mode.or(weaker.mode),
            mode_at_most: self.mode_at_most,
            transport: self.transport.or(weaker.transport),
            stack: self.stack.or(weaker.stack),
            max_qps: self
                .max_qps
                .or(weaker.max_qps.filter(|_| self.devinfo.is_none())),
            devinfo: self.devinfo.or(weaker.devinfo),
            max_memory: self.max_memory.or(weaker.max_memory),
            ranks_per_node: self.ranks_per_node.or(weaker.ranks_per_node),
            rails: self.rails.or(weaker.rails),
            strict: self.strict.or(weaker.strict),
            ranks_per_context: self.ranks_per_context.or(weaker.ranks_per_context),
            cores: self.cores.or(weaker.cores),
            spawn: self.spawn.or(weaker.spawn),
            wait: self.wait.or(weaker.wait),
            quota: self.quota.or(weaker.quota),
            pool: self.pool.or(weaker.pool),
            route: self.route.or(weaker.route),
            adapters: self.adapters.or(weaker.adapters),
            summary: self.summary.or(weaker.summary),
            no_preload: self.no_preload.or(weaker.no_preload),
            config: self.config.or(weaker.config),
            explicit: self.explicit,
        }
    }

    pub fn over_site(self, site: Self) -> Self {
        let explicit = Explicit {
            transport: self.wanted_transport().is_some(),
            max_memory: self.max_memory.is_some(),
            ranks_per_context: self.ranks_per_context.is_some(),
        };
        let merged = self.or(site);
        Self {
            explicit,
            mode: merged.mode.max(merged.mode_at_most),
            ..merged
        }
    }

    /// The variables through which the shim gets its options.
    pub fn for_shim(&self) -> Vec<(String, String)> {
        let acting = [
            ("QPGUARD_QUOTA", self.quota),
            ("QPGUARD_POOL", self.pool.map(u64::from)),
            ("QPGUARD_WAIT", self.wait.map(u64::from)),
        ];
        let all = acting
            .into_iter()
            .filter(|_| self.mode != Some(Mode::Observe))
            .chain([("QPGUARD_SUMMARY", self.summary.map(u64::from))]);
        all.filter_map(|(name, value)| Some(crate::stack::set(name, value?)))
            .collect()
    }

    pub fn spreads(&self) -> bool {
        self.route == Some(Route::Spread)
    }

    pub fn wanted_transport(&self) -> Option<Transport> {
        self.transport
            .filter(|transport| *transport != Transport::Auto)
    }
}
