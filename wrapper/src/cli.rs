//! The command line.

use crate::config::layer::Layer;
use crate::config::period::{self, Period};
use crate::config::values::{MOST_CORES, count};
use crate::exit;
use clap::{Args, Parser, Subcommand, ValueEnum};
use qpguard_host::helper::{self, Event, Moment};
use qpguard_host::sys::stderr;
use qpguard_planner::job::MOST_RANKS;
use std::ffi::OsString;
use std::path::PathBuf;

const USAGE: &str = "mpirun qpguard [OPTIONS] PROGRAM [ARG]...
       qpguard [OPTIONS] mpirun [ARG]...
       qpguard COMMAND [OPTIONS]";

/// Keeps an MPI job within what its network adapters can give it: connections (queue pairs),
/// pinned memory, doorbell pages and hardware contexts.
#[derive(Parser)]
#[command(
    name = "qpguard",
    version,
    args_override_self = true,
    disable_help_subcommand = true
)]
#[command(override_usage = USAGE)]
#[command(after_help = "`qpguard run --help` lists the wrapper's options.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Set the variables that make the job fit, then become PROGRAM (the default)
    Run(RunArguments),
    /// Tell whether a job will fit, and what to do if not
    Plan(PlanArguments),
    /// Check this node; exit 0 if it is fine, 1 on warnings, 2 on faults
    Doctor(DoctorArguments),
    /// Name the causes of the errors in a job's log or in dmesg
    Explain(ExplainArguments),
    /// List recorded jobs: what each used, and which were changed, came near a limit or failed
    Report(ReportArguments),
    /// Show who holds what on this node, against each limit
    Status(StatusArguments),
    /// Print what the wrapper would set, for a scheduler's hook or for preloading by hand
    Exports(ExportsArguments),
    /// Do the work of a scheduler's hook, or of the shim's helper
    #[command(hide = true, subcommand)]
    Hook(Hook),
    /// Print what libibverbs says of these adapters
    #[command(hide = true)]
    QueryAdapters { names: Vec<String> },
}

#[derive(Args, Default)]
pub struct RunArguments {
    /// Print what would be set, as NAME=VALUE lines, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub options: Layer,
    /// The program and its arguments
    #[arg(
        required_unless_present = "dry_run",
        trailing_var_arg = true,
        value_name = "PROGRAM"
    )]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct PlanArguments {
    /// The job's size
    #[arg(long, value_name = "N", value_parser = count(MOST_RANKS), allow_negative_numbers = true)]
    pub ranks: u64,
    /// Its number of nodes, in place of --ranks-per-node
    #[arg(long, value_name = "H", value_parser = count(MOST_RANKS), allow_negative_numbers = true)]
    #[arg(conflicts_with = "ranks_per_node")]
    pub nodes: Option<u64>,
    /// Predict from these records of smaller runs, in place of the worst case
    #[arg(long, value_name = "FILE|DIR", num_args = 1..)]
    #[arg(conflicts_with_all = ["peers", "rails", "route", "adapters"])]
    pub from: Vec<PathBuf>,
    /// A node's hardware contexts [default: this node's]
    #[arg(long, value_name = "N", value_parser = count(MOST_CORES), allow_negative_numbers = true)]
    pub contexts: Option<u64>,
    /// The job's cores on a node [default: one for each rank]
    #[arg(long, value_name = "N", value_parser = count(MOST_CORES), allow_negative_numbers = true)]
    pub job_cores: Option<u64>,
    /// Apply the site file's overrides for this partition
    #[arg(long, value_name = "NAME")]
    pub partition: Option<String>,
    /// Apply the site file's overrides for this queue
    #[arg(long, value_name = "NAME")]
    pub queue: Option<String>,
    /// Apply the site file's overrides for this account
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
    /// Apply the site file's overrides for this user [default: you]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub options: Layer,
    /// The program, in place of --stack; it is not run
    #[arg(trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct DoctorArguments {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The site file to check [default: /etc/qpguard.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args)]
pub struct ExplainArguments {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The logs of one job, plain or gzipped [default: standard input]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct ReportArguments {
    /// Only jobs that started then or later, such as 2027-01-31, "2027-01-31 14:00", today or 7d
    #[arg(long, value_name = "TIME", value_parser = period::parse, allow_hyphen_values = true)]
    pub since: Option<Period>,
    /// Only jobs that started before then, or on that day
    #[arg(long, value_name = "TIME", value_parser = period::parse, allow_hyphen_values = true)]
    pub until: Option<Period>,
    /// Only the jobs of these users
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub user: Vec<String>,
    /// Only jobs with one of these outcomes
    #[arg(
        long,
        value_name = "OUTCOME,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    pub outcome: Vec<OutcomeFilter>,
    /// Show this job in full; a scheduler's job number stands for all its launches
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Folders of records, or system logs, plain or gzipped [default: standard input]
    #[arg(value_name = "FILE|DIR")]
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OutcomeFilter {
    Unchanged,
    Changed,
    WouldChange,
    Failed,
    NearLimit,
    Killed,
}

#[derive(Args)]
pub struct StatusArguments {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print Prometheus metrics
    #[arg(long, conflicts_with = "json")]
    pub prometheus: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Sh,
    Csh,
    Slurm,
}

#[derive(Args)]
pub struct ExportsArguments {
    /// Who will read it
    #[arg(long, default_value = "sh")]
    pub format: Format,
    #[command(flatten)]
    pub options: Layer,
    /// The program, if it is known; it is not run
    #[arg(trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
}

#[derive(Subcommand)]
pub enum Hook {
    Prolog,
    Epilog {
        #[arg(long)]
        job: u64,
        #[arg(long)]
        user: u32,
    },
    /// What a scheduler's hook is to give a task
    #[command(name = helper::TASK_COMMAND[1])]
    Task {
        mode: Option<String>,
    },
    /// The shim's helper
    #[command(name = helper::COMMAND[1])]
    Helper(HelperArguments),
    /// The same at a failure
    #[command(name = helper::CURE_COMMAND[1])]
    Cure(CureArguments),
    /// The same for a job's record
    #[command(name = helper::RECORD_COMMAND[1])]
    Record(RecordArguments),
}

#[derive(Args)]
pub struct RecordArguments {
    #[arg(long)]
    pub event: Event,
    /// The job's
    #[arg(long)]
    pub ledger: PathBuf,
    /// The rank is process 1 of a container, or a subreaper
    #[arg(long)]
    pub adopts_orphans: bool,
    /// The rank's
    #[arg(long)]
    pub pid: u32,
    /// Those that the rank has loaded
    pub libraries: Vec<PathBuf>,
}

#[derive(Args)]
pub struct CureArguments {
    #[arg(long)]
    pub cause: String,
    /// How much the job held of what ran out
    #[arg(long)]
    pub held: u64,
    /// Other jobs hold most of it
    #[arg(long)]
    pub outnumbered: bool,
    /// The rank's
    #[arg(long)]
    pub pid: u32,
    /// Those that the rank has loaded
    pub libraries: Vec<PathBuf>,
}

#[derive(Args)]
pub struct HelperArguments {
    #[arg(long)]
    pub moment: Moment,
    /// The rank's
    #[arg(long)]
    pub pid: u32,
    /// What an earlier helper left
    #[arg(long)]
    pub memory: Option<String>,
    /// Those that the rank has loaded
    pub libraries: Vec<PathBuf>,
}

/// On a usage error, or after printing help, returns the exit status.
pub fn parse(mut arguments: Vec<OsString>) -> Result<Command, u8> {
    // This runs for every task of a site, and need not pay for a parser.
    if arguments.iter().skip(1).eq(helper::TASK_COMMAND) {
        return Ok(Command::Hook(Hook::Task { mode: None }));
    }
    let mut first = arguments
        .get(1)
        .map_or("run".into(), |word| word.to_string_lossy().into_owned());
    let asks_about_us = ["-h", "--help", "-V", "--version"].contains(&first.as_str());
    if !Command::has_subcommand(&first) && !asks_about_us {
        if !first.starts_with('-') {
            // The usual launch has no options, and need not pay for a parser.
            let command = arguments.split_off(1);
            return Ok(Command::Run(RunArguments {
                command,
                ..RunArguments::default()
            }));
        }
        first = "run".into();
        arguments.insert(1, "run".into());
    }
    match Cli::try_parse_from(&arguments) {
        Ok(cli) => Ok(cli.command),
        Err(error) => Err(report(&error, &first)),
    }
}

/// Returns the exit status. To clap, a request for help is an error too.
fn report(error: &clap::Error, command: &str) -> u8 {
    if !error.use_stderr() {
        return error.print().map_or(exit::USAGE, |()| exit::SUCCESS);
    }
    stderr::write(&format!(
        "qpguard: {}",
        error.to_string().trim_start_matches("error: ")
    ));
    match command {
        "run" => exit::WRAPPER_FAILED,
        "doctor" => exit::DOCTOR_USAGE,
        _ => exit::USAGE,
    }
}
