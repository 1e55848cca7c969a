//! `plan --from`: the plan for a program from its recorded runs, in place of its worst case.

use super::answer::{Answer, PlanError, Verdict, line_to_paste, row};
use crate::cli::PlanArguments;
use crate::config::setup::Setup;
use crate::{detect, gauge, output, record_files};
use qpguard_planner::amounts::{self, UNLIMITED};
use qpguard_planner::env::Env;
use qpguard_planner::fabric::{ASSUMED_QPS, Fabric};
use qpguard_planner::text::{bytes, count, plural};
use qpguard_records::forecast::{self, Forecast};
use qpguard_records::growth::{Growth, Size};
use qpguard_records::record::{Outcome, Record, Transport};
use qpguard_records::runs::{Runs, Wanted};
use qpguard_records::usage::{Limit, Usage};
use serde_json::{Value, json};
use std::path::Path;

pub fn read_runs(arguments: &PlanArguments, env: &Env) -> Result<Runs, PlanError> {
    let names = program_names(arguments, env);
    let mut records = Vec::new();
    let losses = record_files::read(&arguments.from, |record| {
        if names.is_empty() || names.contains(&record.program) {
            records.push(record.clone());
        }
    });
    if losses.unreadable_files > 0 && records.is_empty() {
        return Err(PlanError::UnreadableRecords);
    }
    if losses.skipped.damaged + losses.skipped.newer > 0 {
        output::warn(&losses.describe().unwrap_or_default());
    }
    let stack = arguments.options.options.stack;
    let wanted = Wanted {
        program: names.first().map(String::as_str),
        stack: stack.map(|named| named.family.name()),
        ranks: arguments.ranks,
    };
    let mut runs = Runs::choose(records, wanted)?;
    forecast::admit_lower_bounds(&mut runs);
    if let Some(wanted) = arguments.options.options.wanted_transport()
        && !ran_on(runs.largest(), wanted.name())
    {
        return Err(PlanError::OtherTransport(wanted.name()));
    }
    Ok(runs)
}

fn ran_on(record: &Record, name: &str) -> bool {
    let is_it = |transport: &Transport| transport.name.eq_ignore_ascii_case(name);
    asked_for(record) == Some(name) || record.transport().is_some_and(is_it)
}

/// The `--transport` that it ran with.
fn asked_for(record: &Record) -> Option<&str> {
    record
        .plan
        .as_ref()?
        .asked_for
        .as_deref()
        .filter(|_| !record.observed)
}

/// A record has the name of the file, which the user may know by that of a link.
fn program_names(arguments: &PlanArguments, env: &Env) -> Vec<String> {
    let Some(typed) = arguments.command.first() else {
        return Vec::new();
    };
    let file = detect::find_executable(typed, env).and_then(|path| path.canonicalize().ok());
    let paths = [Some(Path::new(typed)), file.as_deref()]
        .into_iter()
        .flatten();
    let name = |path: &Path| Some(path.file_name()?.to_string_lossy().into_owned());
    paths.filter_map(name).collect()
}

pub struct Measured<'a> {
    runs: &'a Runs,
    target: Size,
    pub forecast: Forecast,
    pub qp_limit: u64,
    /// Says where that is from.
    limit_source: &'static str,
    pub memory_limit: Option<u64>,
    pub memlock_limit: Option<u64>,
}

impl<'a> Measured<'a> {
    /// The limits are those that the options state, or else those that the runs had.
    pub fn of(runs: &'a Runs, target: Size, setup: &Setup) -> Self {
        let lowest = runs
            .records
            .iter()
            .filter_map(|record| record.qps.limit)
            .min();
        let (qp_limit, limit_source) = match lowest {
            _ if setup.stated.has_qp_limit() || setup.stated.quota.is_some() => {
                (Fabric::of(&setup.stated, &[]).limits.qps, "as given")
            }
            Some(limit) => (limit, "as the runs had"),
            None => (
                ASSUMED_QPS,
                "assumed; give the real one with --max-qps or --devinfo",
            ),
        };
        // A run's budget was for its own share of a node.
        let as_full = runs
            .records
            .iter()
            .filter(|record| record.ranks_on_node == target.local);
        let runs_budget = as_full.filter_map(|record| record.memory_bytes.limit).min();
        let runs_memlock = runs
            .records
            .iter()
            .filter_map(|record| record.memlock_bytes.limit)
            .min();
        let keeps_transport = setup.policy.has_explicit_transport();
        Self {
            forecast: forecast::forecast(runs, target, qp_limit, keeps_transport),
            memlock_limit: setup
                .stated
                .memlock
                .or(runs_memlock)
                .filter(|limit| *limit != UNLIMITED),
            memory_limit: setup.stated.max_memory.or(runs_budget),
            runs,
            target,
            qp_limit,
            limit_source,
        }
    }

    fn has_room_for(&self, qps: u64) -> bool {
        let is_within =
            |amount, limit: Option<u64>| amount <= amounts::usable(limit.unwrap_or(UNLIMITED));
        is_within(qps, Some(self.qp_limit))
            && is_within(self.forecast.memory_bytes, self.memory_limit)
            && is_within(self.memory_of_rank(), self.memlock_limit)
    }

    fn memory_of_rank(&self) -> u64 {
        self.forecast.memory_bytes / self.target.local
    }

    pub fn fits(&self) -> bool {
        self.has_room_for(self.forecast.qps)
    }

    /// `planned` is the planner's answer for the runs' stack and peers, if the job does not fit.
    pub fn answer(&self, arguments: &PlanArguments, planned: Option<Answer>) -> Answer {
        let mut answer = Answer {
            verdict: Verdict::DoesNotFit,
            text: self.heading() + &self.figures() + &self.assumptions() + "\n",
            json: self.as_json(),
            variables: Vec::new(),
        };
        if self.has_room_for(self.forecast.qps_at_most) {
            answer.verdict = Verdict::Fits;
            answer.text += &format!(
                "It fits as it ran.{}\n\n  {}\n",
                self.on_peers(),
                self.line(arguments)
            );
        } else if self.fits() {
            answer.verdict = Verdict::Unknown;
            answer.text += &format!(
                "Unknown: it fits only by the slower growth. A run of {} would tell.\n\n  {}\n",
                plural(self.telling_size(), "rank"),
                self.line(arguments)
            );
        } else if let Some(planned) = planned.filter(|planned| planned.verdict != Verdict::Fits) {
            answer.verdict = planned.verdict;
            answer.text += &format!(
                "It does not fit as it ran. This is the plan for its stack:\n\n{}",
                planned.text
            );
            answer.variables = planned.variables;
            for key in ["after", "stacks", "nccl", "uncosted"] {
                answer.json[key] = planned.json[key].clone();
            }
        } else {
            answer.text += "It does not fit as it ran. Put fewer ranks on each node, or record runs on another transport.\n";
        }
        answer
    }

    fn heading(&self) -> String {
        let (Size { ranks, local }, largest) = (self.target, self.runs.largest());
        let nodes = plural(ranks.div_ceil(local), "node");
        let mut text = format!(
            "{} on {nodes}, {} a node\n",
            plural(ranks, "rank"),
            count(local)
        );
        text += &format!(
            "Limits for a node: {} queue pairs ({})",
            count(self.qp_limit),
            self.limit_source
        );
        if let Some(limit) = self.memory_limit {
            text += &format!(", {} of registered memory", bytes(limit));
        }
        text += &format!(
            "\nFigures are predicted from {} at {} ranks. A job fits if it stays 5% under each limit.\n\n{}",
            plural(self.runs.number(), "run"),
            self.runs.list_sizes(),
            largest.program
        );
        if let Some(stack) = &largest.stack {
            text += &format!(" over {stack}");
        }
        if let Some(transport) = self
            .forecast
            .next_transport
            .as_ref()
            .or(largest.transport())
        {
            text += &format!(": {}", transport.name);
        }
        text + "\n"
    }

    fn figures(&self) -> String {
        let forecast = &self.forecast;
        let gauge = |kind, peak, limit| gauge::against(kind, Usage { peak, limit }, gauge::WIDE);
        let qps = |peak| gauge(Limit::Qps, peak, Some(self.qp_limit));
        let mut text = row("queue pairs", &qps(forecast.qps));
        if let Some(worst) = forecast.worst_qps {
            text += &row(
                "worst case",
                &format!("{}, if every rank talked to every rank", qps(worst)),
            );
        }
        let memory = gauge(Limit::Memory, forecast.memory_bytes, self.memory_limit);
        text += &row("memory", &format!("{memory} on a node"));
        if self.memlock_limit.is_some() {
            let locked = gauge(Limit::Memlock, self.memory_of_rank(), self.memlock_limit);
            text += &row("memlock", &format!("{locked} for a rank"));
        }
        let growth = format!(
            "a rank's queue pairs {}, and its memory {}",
            describe(forecast.qp_growth, ""),
            describe(forecast.memory_growth, "s")
        );
        text += &row("growth", &growth);
        if forecast.qps_at_most > forecast.qps {
            let faster = format!(
                "the runs fit a faster growth too, which gives {}; a run of {} would tell",
                plural(forecast.qps_at_most, "queue pair"),
                plural(self.telling_size(), "rank")
            );
            text += &row("but", &faster);
        }
        text
    }

    fn telling_size(&self) -> u64 {
        2 * self.runs.largest().ranks.next_power_of_two()
    }

    fn extrapolation(&self) -> f64 {
        self.target.ranks as f64 / self.runs.largest().ranks as f64
    }

    fn assumptions(&self) -> String {
        let mut reach = "this size is within those that were run".to_owned();
        if self.extrapolation() > 1.0 {
            reach = format!("this is {:.1} times the largest run", self.extrapolation());
        }
        let assumed = self.list_assumptions();
        let assumed = assumed.iter().map(|sentence| row("assumed", sentence));
        row("reach", &reach) + &assumed.collect::<String>()
    }

    fn list_assumptions(&self) -> Vec<String> {
        let (forecast, largest) = (&self.forecast, self.runs.largest());
        let mut assumed = Vec::new();
        if let Some(next) = &forecast.next_transport {
            assumed.push(format!(
                "above {} ranks the library turns to {}, whose queue pairs are planned and were not measured",
                count(next.above_ranks.unwrap_or(0)),
                next.name
            ));
        } else {
            assumed.push(
                "the program and its collectives talk at this size in the pattern that they did"
                    .into(),
            );
        }
        if self.runs.sizes().len() == 2 && forecast.qp_growth == Growth::Linear {
            assumed.push(
                "two sizes cannot show a curve, so the growth is the fastest; record a third"
                    .into(),
            );
        }
        if !forecast.is_regular {
            assumed.push(
                "the runs follow no simple growth, so their last doubling sets the trend".into(),
            );
        }
        if forecast.worst_qps.is_none() {
            assumed.push("its library keeps its transport, since qpguard has no model that covers these runs".into());
        }
        if self.runs.has_few_on_several_nodes() {
            assumed.push("a peer on another node costs a rank what one on its own node did".into());
        }
        if largest.outcome == Outcome::Changed {
            let names: Vec<&str> = largest.settings.keys().map(String::as_str).collect();
            assumed.push(format!(
                "it runs with qpguard's {}, as the largest run did",
                names.join(" and ")
            ));
        }
        if self.memory_limit.is_none() {
            assumed.push(
                "a node has room for that memory; give half of the job's there as --max-memory"
                    .into(),
            );
        }
        assumed.extend_from_slice(&self.runs.remarks);
        assumed
    }

    fn on_peers(&self) -> &'static str {
        match self.forecast.peers {
            Some(_) => " With --peers, qpguard plans for that and not for the worst case:",
            None => " Its queue pairs do not depend on whom it talks to, so it needs no --peers:",
        }
    }

    fn line(&self, arguments: &PlanArguments) -> String {
        let typed = &arguments.options;
        let is_restated =
            |word: &String| word.starts_with("--devinfo=") || word.starts_with("--ranks-per-node=");
        let words = typed
            .words
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        let mut options: Vec<String> = words.filter(|word| !is_restated(word)).collect();
        // Without these two, each rank would allow for smaller adapters and fuller nodes than it has.
        if typed.options.devinfo.is_some() && typed.options.max_qps.is_none() {
            options.push(format!("--max-qps={}", self.qp_limit));
        }
        options.push(format!("--ranks-per-node={}", self.target.local));
        options.extend(self.forecast.peers.map(|peers| format!("--peers={peers}")));
        if typed.options.transport.is_none() {
            options
                .extend(asked_for(self.runs.largest()).map(|name| format!("--transport={name}")));
        }
        line_to_paste(arguments, &options)
    }

    fn as_json(&self) -> Value {
        let forecast = &self.forecast;
        let demand = |qps: Option<u64>| {
            json!({
                "qps_per_node": qps,
                "memory_bytes_per_node": forecast.memory_bytes,
                "memory_bytes_per_rank": self.memory_of_rank(),
                "uars_per_node": null,
            })
        };
        json!({
            "ranks": self.target.ranks,
            "ranks_per_node": self.target.local,
            "limit": {"qps": self.qp_limit, "memory_bytes": self.memory_limit},
            "before": demand(forecast.worst_qps),
            "after": demand(Some(forecast.qps)),
            "stacks": [],
            "nccl": null,
            "uncosted": [],
            "measured": {
                "qps_per_node": forecast.qps,
                "qps_per_node_at_most": forecast.qps_at_most,
                "memory_bytes_per_node": forecast.memory_bytes,
                "growth": forecast.qp_growth.name(),
                "memory_growth": forecast.memory_growth.name(),
                "peers": forecast.peers,
                "sizes": self.runs.sizes(),
                "extrapolation": self.extrapolation(),
                "assumptions": self.list_assumptions(),
            },
        })
    }
}

/// `ending` is that of the verb.
fn describe(growth: Growth, ending: &str) -> String {
    match growth {
        Growth::Constant => format!("stay{ending} the same"),
        Growth::Doublings | Growth::Logarithm => {
            format!("grow{ending} by a step each time the job doubles")
        }
        Growth::SquareRoot => format!("grow{ending} with the square root of the job's size"),
        Growth::Linear => format!("grow{ending} in proportion to the job's size"),
    }
}
