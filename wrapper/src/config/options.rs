//! The options. A field here is an option of the command line and a key of the site file.

use super::text_file;
use super::values::{self, MOST_CORES, MOST_QPS, count};
use clap::{Args, ValueEnum};
use qpguard_planner::job::MOST_RANKS;
use qpguard_planner::stack::NamedStack;
use qpguard_planner::transport::Transport;
use std::path::PathBuf;

/// In order: a later mode holds qpguard back further.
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

/// `--name`, which also takes `=true` and `=false`, so that a user can undo the site's choice.
trait Switch {
    fn switch(self, hides_values: bool) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self, hides_values: bool) -> Self {
        self.num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .hide_possible_values(hides_values)
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// `observe` says what would change and changes nothing; `off` only runs the program
    /// [default: act]
    #[arg(long, ignore_case = true)]
    pub mode: Option<Mode>,

    /// Use this transport, whatever the job's size and your own settings [default: auto]
    #[arg(long, ignore_case = true, value_parser = values::transport())]
    pub transport: Option<Transport>,

    /// The MPI stack, where it cannot be read from the program
    #[arg(long, value_name = "NAME[@VERSION]")]
    pub stack: Option<NamedStack>,

    /// The queue pairs that every node's adapter has; trusted as given
    #[arg(long, value_name = "N", value_parser = count(MOST_QPS), allow_negative_numbers = true)]
    pub max_qps: Option<u64>,

    /// Take the adapter from the output of `ibv_devinfo -v`; `plan` reads `-` as standard input
    #[arg(long, value_name = "FILE")]
    pub devinfo: Option<PathBuf>,

    /// The registered memory that the job may use on a node, such as 4G [default: half of the job's
    /// memory there]
    #[arg(long, value_name = "SIZE", value_parser = values::size, allow_hyphen_values = true)]
    pub max_memory: Option<u64>,

    /// The most that a rank may lock, such as 64M or `unlimited` [default: its hard `ulimit -l`]
    #[arg(long, value_name = "SIZE", value_parser = values::memlock, allow_hyphen_values = true)]
    pub memlock: Option<u64>,

    /// The doorbell pages (UARs) that the job may take on an mlx5 adapter [default: all that it has]
    #[arg(long, value_name = "N", value_parser = count(1 << 24), allow_negative_numbers = true)]
    pub uars: Option<u64>,

    /// The most ranks on any node
    #[arg(long, value_name = "L", value_parser = count(MOST_RANKS), allow_negative_numbers = true)]
    pub ranks_per_node: Option<u64>,

    /// Each rank talks to at most this many others [default: to all]
    #[arg(long, value_name = "N", value_parser = count(MOST_RANKS), allow_negative_numbers = true)]
    pub peers: Option<u64>,

    /// The ports of one adapter that each rank uses [default: 1, or what --devinfo shows]
    #[arg(long, value_name = "R", value_parser = count(64), allow_negative_numbers = true)]
    pub rails: Option<u64>,

    /// Do not start a job that may not fit
    #[arg(long, switch = true)]
    pub strict: Option<bool>,

    /// Put this many ranks on each hardware context, whatever else runs on the node
    #[arg(long, value_name = "K", value_parser = count(8), allow_negative_numbers = true)]
    pub ranks_per_context: Option<u64>,

    /// The CPUs that the scheduler hands out on a node [default: its cores]
    #[arg(long, value_name = "N", value_parser = count(MOST_CORES), allow_negative_numbers = true)]
    pub cores: Option<u64>,

    /// The job spawns more ranks: leave contexts for them, and by default change nothing job-wide
    #[arg(long, switch = true)]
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

    /// The adapters on every node. Only these are counted on under --route spread [default: what
    /// --devinfo or the node shows]
    #[arg(long, value_name = "N", value_parser = count(64), allow_negative_numbers = true)]
    pub adapters: Option<u64>,

    /// Wait this long for queue pairs or hardware contexts that other jobs hold
    #[arg(long, value_name = "SECONDS")]
    pub wait: Option<u32>,

    /// At the job's end, say what it used on each node, and against what limits
    #[arg(long, switch = true)]
    pub summary: Option<bool>,

    /// Write a record of what the job used on each node to this folder, for `report` and `plan
    /// --from`
    #[arg(long, value_name = "DIR")]
    pub record: Option<PathBuf>,

    /// A folder that all nodes share, in which the ranks agree on a change [default:
    /// ~/.cache/qpguard, or else the working folder]
    #[arg(long, value_name = "DIR")]
    pub rendezvous: Option<PathBuf>,

    /// Give the change up once no rank has arrived there for this long [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = count(3600), allow_negative_numbers = true)]
    pub rendezvous_timeout: Option<u64>,

    /// Do not preload libqpguard.so
    #[arg(long, switch = true)]
    pub no_preload: Option<bool>,

    /// The site file [default: /etc/qpguard.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Options {
    /// A parser for these options alone.
    pub fn command() -> clap::Command {
        let command = clap::Command::new("qpguard")
            .no_binary_name(true)
            .args_override_self(true)
            .disable_help_flag(true);
        Self::augment_args(command)
    }

    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or_default()
    }

    pub fn spreads(&self) -> bool {
        self.route == Some(Route::Spread)
    }

    pub fn wanted_transport(&self) -> Option<Transport> {
        self.transport
            .filter(|transport| *transport != Transport::Auto)
    }

    pub fn reads_standard_input(&self) -> bool {
        let mut files = self.devinfo.iter().chain(&self.config);
        files.any(|file| text_file::is_standard_input(file))
    }
}
