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

// The headings of the help.
const WHAT_TO_DO: &str = "What qpguard does";
const JOB: &str = "The job, where qpguard cannot tell";
const NODES: &str = "The nodes, in place of what qpguard reads";
const SHARING: &str = "Sharing an adapter";
const PLUMBING: &str = "Reaching the ranks";

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// `observe` says what would change and changes nothing; `off` only runs the program
    /// [default: act]
    #[arg(long, ignore_case = true)]
    #[arg(help_heading = WHAT_TO_DO)]
    pub mode: Option<Mode>,

    /// Use this kind of queue pair, whatever the job's size and your own settings: rc takes one for
    /// each peer, and dc and ud a few for all [default: auto]
    #[arg(long, ignore_case = true, value_parser = values::transport())]
    #[arg(help_heading = WHAT_TO_DO)]
    pub transport: Option<Transport>,

    /// Do not start a job that may not fit
    #[arg(long, switch = true)]
    #[arg(help_heading = WHAT_TO_DO)]
    pub strict: Option<bool>,

    /// At the job's end, say what it used on each node, and against what limits
    #[arg(long, switch = true)]
    #[arg(help_heading = WHAT_TO_DO)]
    pub summary: Option<bool>,

    /// Write a record of what the job used on each node to this folder, for `report` and `plan
    /// --from`
    #[arg(long, value_name = "DIR")]
    #[arg(help_heading = WHAT_TO_DO)]
    pub record: Option<PathBuf>,

    /// The site file [default: /etc/qpguard.toml]
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = WHAT_TO_DO)]
    pub config: Option<PathBuf>,

    /// The MPI or its network library, such as openmpi, mpich, intelmpi, ucx or nccl
    #[arg(long, value_name = "NAME[@VERSION]")]
    #[arg(help_heading = JOB)]
    pub stack: Option<NamedStack>,

    /// Each rank talks to at most this many others [default: to all]
    #[arg(long, value_name = "N", value_parser = count(MOST_RANKS), allow_negative_numbers = true)]
    #[arg(help_heading = JOB)]
    pub peers: Option<u64>,

    /// The most ranks on any node
    #[arg(long, value_name = "L", value_parser = count(MOST_RANKS), allow_negative_numbers = true)]
    #[arg(help_heading = JOB)]
    pub ranks_per_node: Option<u64>,

    /// The job starts more ranks as it runs: leave hardware contexts for them, and keep its
    /// transport unless --transport is given
    #[arg(long, switch = true)]
    #[arg(help_heading = JOB)]
    pub spawn: Option<bool>,

    /// The queue pairs that every node's adapter has; trusted as given
    #[arg(long, value_name = "N", value_parser = count(MOST_QPS), allow_negative_numbers = true)]
    #[arg(help_heading = NODES)]
    pub max_qps: Option<u64>,

    /// Take the adapter from the output of `ibv_devinfo -v`; `plan` reads `-` as standard input
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = NODES)]
    pub devinfo: Option<PathBuf>,

    /// The registered memory that the job may use on a node, such as 4G [default: half of the job's
    /// memory there]
    #[arg(long, value_name = "SIZE", value_parser = values::size, allow_hyphen_values = true)]
    #[arg(help_heading = NODES)]
    pub max_memory: Option<u64>,

    /// The most that a rank may lock, such as 64M or `unlimited` [default: its hard `ulimit -l`]
    #[arg(long, value_name = "SIZE", value_parser = values::memlock, allow_hyphen_values = true)]
    #[arg(help_heading = NODES)]
    pub memlock: Option<u64>,

    /// The doorbell pages (UARs) that the job may take on an mlx5 adapter [default: all that it has]
    #[arg(long, value_name = "N", value_parser = count(1 << 24), allow_negative_numbers = true)]
    #[arg(help_heading = NODES)]
    pub uars: Option<u64>,

    /// The adapters on every node. Only these are counted on under --route spread [default: what
    /// --devinfo or the node shows]
    #[arg(long, value_name = "N", value_parser = count(64), allow_negative_numbers = true)]
    #[arg(help_heading = NODES)]
    pub adapters: Option<u64>,

    /// The ports of one adapter that each rank uses [default: 1, or what --devinfo shows]
    #[arg(long, value_name = "R", value_parser = count(64), allow_negative_numbers = true)]
    #[arg(help_heading = NODES)]
    pub rails: Option<u64>,

    /// The CPUs that the scheduler hands out on a node [default: its cores]
    #[arg(long, value_name = "N", value_parser = count(MOST_CORES), allow_negative_numbers = true)]
    #[arg(help_heading = NODES)]
    pub cores: Option<u64>,

    /// Put this many ranks on each hardware context, whatever else runs on the node
    #[arg(long, value_name = "K", value_parser = count(8), allow_negative_numbers = true)]
    #[arg(help_heading = SHARING)]
    pub ranks_per_context: Option<u64>,

    /// The most queue pairs that the job may hold on a node; cooperative, unlike an rdma cgroup
    #[arg(long, value_name = "N", value_parser = count(MOST_QPS), allow_negative_numbers = true)]
    #[arg(help_heading = SHARING)]
    pub quota: Option<u64>,

    /// Wait this long for queue pairs or hardware contexts that other jobs hold
    #[arg(long, value_name = "SECONDS")]
    #[arg(help_heading = SHARING)]
    pub wait: Option<u32>,

    /// `spread` gives each rank one of the node's adapters [default: none]
    #[arg(long, ignore_case = true)]
    #[arg(help_heading = SHARING)]
    pub route: Option<Route>,

    /// Keep up to this many destroyed queue pairs in each rank, for reuse
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=65_536))]
    #[arg(help_heading = SHARING)]
    pub pool: Option<u32>,

    /// A folder that all nodes share, in which the ranks agree on a change [default:
    /// ~/.cache/qpguard, or else the working folder]
    #[arg(long, value_name = "DIR")]
    #[arg(help_heading = PLUMBING)]
    pub rendezvous: Option<PathBuf>,

    /// Give the change up once no rank has arrived there for this long [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = count(3600), allow_negative_numbers = true)]
    #[arg(help_heading = PLUMBING)]
    pub rendezvous_timeout: Option<u64>,

    /// Do not preload libqpguard.so, which counts what the job uses and names a failure's cause
    #[arg(long, switch = true)]
    #[arg(help_heading = PLUMBING)]
    pub no_preload: Option<bool>,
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
