//! A prediction in words and as JSON, with the line to paste. Pure.

use super::prediction::Prediction;
use crate::cli::PlanArguments;
use crate::commands::plan::answer::{self, Answer, Verdict, line_to_paste, row};
use crate::commands::plan::heading::{describe_size, describe_source};
use crate::gauge;
use qpguard_planner::amounts::{UNLIMITED, if_limited};
use qpguard_planner::layout::Shape;
use qpguard_planner::text::{bytes, count, plural};
use qpguard_records::growth::Growth;
use qpguard_records::record::Outcome;
use qpguard_records::usage::{Limit, Usage};
use serde_json::{Value, json};

/// `planned` is the planner's answer for the runs' stack and peers, if the job does not fit.
pub fn answer(
    prediction: &Prediction,
    arguments: &PlanArguments,
    planned: Option<Answer>,
) -> Answer {
    let mut answer = Answer {
        verdict: prediction.verdict(),
        text: heading(prediction) + &figures(prediction) + &assumptions(prediction) + "\n",
        json: as_json(prediction),
        variables: Vec::new(),
    };
    let line = line(prediction, arguments);
    if answer.verdict == Verdict::Fits {
        answer.text += &format!("It fits as it ran.{}\n\n  {line}\n", on_peers(prediction));
    } else if answer.verdict == Verdict::Unknown {
        answer.text += &format!(
            "Unknown: it fits only by the slower growth. A run of {} would tell.\n\n  {line}\n",
            plural(telling_size(prediction), "rank")
        );
    } else if let Some(planned) = planned.filter(|planned| planned.verdict != Verdict::Fits) {
        answer.verdict = planned.verdict;
        answer.text +=
            "It does not fit as it ran. This is the plan for its stack, given those limits:\n\n";
        answer.text += &planned.text;
        answer.variables = planned.variables;
        for key in ["after", "stacks", "nccl", "uncosted"] {
            answer.json[key] = planned.json[key].clone();
        }
    } else {
        answer.text += "It does not fit as it ran. Put fewer ranks on each node, or record runs on another transport.\n";
    }
    answer
}

fn heading(prediction: &Prediction) -> String {
    let (runs, target) = (prediction.runs, prediction.target);
    let mut text = describe_size(Shape::filled_with(target.ranks, target.local));
    text += &format!("Limits for a node: {}\n", describe_limits(prediction));
    text += &format!(
        "Figures are predicted from {} at {} ranks. A job fits if it stays 5% under each limit.\n\n",
        plural(runs.number(), "run"),
        runs.list_sizes()
    );
    let largest = runs.largest();
    text += &largest.program;
    if let Some(stack) = &largest.stack {
        text += &format!(" over {stack}");
    }
    let next = prediction.forecast.next_transport.as_ref();
    if let Some(transport) = next.or(largest.transport()) {
        text += &format!(": {}", transport.name);
    }
    text + "\n"
}

fn describe_limits(prediction: &Prediction) -> String {
    let limits = prediction.limits;
    let source = match &prediction.source {
        Some(source) => describe_source(source),
        None => "as the runs had".into(),
    };
    let mut text = format!("{} queue pairs ({source})", count(limits.qps));
    if limits.memory != UNLIMITED {
        text += &format!(", {} of registered memory", bytes(limits.memory));
    }
    if limits.locked != UNLIMITED {
        text += &format!(", {} of locked memory for each rank", bytes(limits.locked));
    }
    text
}

fn figures(prediction: &Prediction) -> String {
    let (forecast, limits) = (&prediction.forecast, prediction.limits);
    let gauge = |kind, peak, limit| {
        let limit = if_limited(limit);
        gauge::against(kind, Usage { peak, limit }, gauge::WIDE)
    };
    let qps = |peak| gauge(Limit::Qps, peak, limits.qps);
    let mut text = row("queue pairs", &qps(forecast.qps));
    if let Some(worst) = forecast.worst_qps {
        text += &row(
            "worst case",
            &format!("{}, if every rank talked to every rank", qps(worst)),
        );
    }
    let memory = gauge(Limit::Memory, forecast.memory_bytes, limits.memory);
    text += &row("memory", &format!("{memory} on a node"));
    if limits.locked != UNLIMITED {
        let locked = gauge(Limit::Memlock, forecast.memlock_bytes, limits.locked);
        text += &row("memlock", &format!("{locked} for the rank that pins most"));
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
            plural(telling_size(prediction), "rank")
        );
        text += &row("but", &faster);
    }
    text
}

fn telling_size(prediction: &Prediction) -> u64 {
    2 * prediction.runs.largest().ranks.next_power_of_two()
}

fn extrapolation(prediction: &Prediction) -> f64 {
    prediction.target.ranks as f64 / prediction.runs.largest().ranks as f64
}

fn assumptions(prediction: &Prediction) -> String {
    let mut reach = "this size is within those that were run".to_owned();
    if extrapolation(prediction) > 1.0 {
        reach = format!(
            "this is {:.1} times the largest run",
            extrapolation(prediction)
        );
    }
    let assumed = list_assumptions(prediction);
    let assumed = assumed.iter().map(|sentence| row("assumed", sentence));
    row("reach", &reach) + &assumed.collect::<String>()
}

fn list_assumptions(prediction: &Prediction) -> Vec<String> {
    let (forecast, largest) = (&prediction.forecast, prediction.runs.largest());
    let mut assumed = Vec::new();
    if let Some(next) = &forecast.next_transport {
        assumed.push(format!(
            "above {} ranks the library turns to {}, whose queue pairs are planned and were not measured",
            count(next.above_ranks.unwrap_or(0)),
            next.name
        ));
    } else {
        assumed.push(
            "the program and its collectives talk at this size in the pattern that they did".into(),
        );
    }
    if prediction.runs.sizes().len() == 2 && forecast.qp_growth == Growth::Linear {
        assumed.push(
            "two sizes cannot show a curve, so the growth is the fastest; record a third".into(),
        );
    }
    if !forecast.is_regular {
        assumed
            .push("the runs follow no simple growth, so their last doubling sets the trend".into());
    }
    if forecast.worst_qps.is_none() {
        assumed.push(
            "its library keeps its transport, since qpguard has no model that covers these runs"
                .into(),
        );
    }
    if prediction.runs.has_few_on_several_nodes() {
        assumed.push("a peer on another node costs a rank what one on its own node did".into());
    }
    if largest.outcome == Outcome::Changed {
        let names: Vec<&str> = largest.settings.keys().map(String::as_str).collect();
        assumed.push(format!(
            "it runs with qpguard's {}, as the largest run did",
            names.join(" and ")
        ));
    }
    if prediction.limits.memory == UNLIMITED {
        assumed.push(
            "a node has room for that memory; give half of the job's there as --max-memory".into(),
        );
    }
    assumed.extend_from_slice(&prediction.runs.remarks);
    assumed
}

fn on_peers(prediction: &Prediction) -> &'static str {
    match prediction.forecast.peers {
        Some(_) => " With --peers, qpguard plans for that and not for the worst case:",
        None => " Its queue pairs do not depend on whom it talks to, so it needs no --peers:",
    }
}

fn line(prediction: &Prediction, arguments: &PlanArguments) -> String {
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
        options.push(format!("--max-qps={}", prediction.limits.qps));
    }
    options.push(format!("--ranks-per-node={}", prediction.target.local));
    options.extend(
        prediction
            .forecast
            .peers
            .map(|peers| format!("--peers={peers}")),
    );
    if typed.options.transport.is_none() {
        let asked_for = prediction.runs.largest().asked_for();
        options.extend(asked_for.map(|name| format!("--transport={name}")));
    }
    line_to_paste(arguments, &options)
}

fn as_json(prediction: &Prediction) -> Value {
    let forecast = &prediction.forecast;
    let demand = |qps| {
        answer::demand_as_json(
            qps,
            Some(forecast.memory_bytes),
            None,
            prediction.target.local,
        )
    };
    json!({
        "ranks": prediction.target.ranks,
        "ranks_per_node": prediction.target.local,
        "limit": answer::limits_as_json(prediction.limits),
        "before": demand(forecast.worst_qps),
        "after": demand(Some(forecast.qps)),
        "stacks": [],
        "nccl": null,
        "uncosted": [],
        "measured": {
            "qps_per_node": forecast.qps,
            "qps_per_node_at_most": forecast.qps_at_most,
            "memory_bytes_per_node": forecast.memory_bytes,
            "memlock_bytes": forecast.memlock_bytes,
            "growth": forecast.qp_growth.name(),
            "memory_growth": forecast.memory_growth.name(),
            "peers": forecast.peers,
            "sizes": prediction.runs.sizes(),
            "extrapolation": extrapolation(prediction),
            "assumptions": list_assumptions(prediction),
        },
    })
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
