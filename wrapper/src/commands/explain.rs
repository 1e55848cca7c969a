//! `qpguard explain`: names the causes in a job's logs or in dmesg.

use crate::cli::ExplainArguments;
use crate::{exit, input, output};
use qpguard_diagnosis::cause::Confidence;
use qpguard_diagnosis::logs::{self, Explanation, Scanner};
use qpguard_host::sys;
use qpguard_planner::text::count;
use serde_json::{Value, json};

const NOTHING_FOUND: &str =
    "No line here is a known sign of a network adapter running out of anything.\n";
const HOW_TO_LEARN_MORE: &str = "Libraries hide many such errors. Under `mpirun qpguard ./app`, \
     a job names its own cause when it fails.\n";

pub fn explain(arguments: &ExplainArguments) -> u8 {
    let mut scanner = Scanner::default();
    let mut status = exit::SUCCESS;
    for file in input::or_standard_input(&arguments.files) {
        if let Err(error) = input::open(&file, "explain").and_then(|log| scanner.read(log)) {
            output::warn(&format!("{}: {}", file.display(), sys::describe(&error)));
            status = exit::USAGE;
        }
    }

    let found = logs::weigh(&scanner);
    if status != exit::SUCCESS && found.is_empty() {
        return status;
    }
    if arguments.json {
        let causes: Value = found.iter().map(as_json).collect();
        return output::print(&format!("{:#}\n", json!({"causes": causes})), status);
    }
    output::print(&as_text(&found, scanner.was_wrapped), status)
}

fn as_json(found: &Explanation) -> Value {
    json!({
        "id": found.cause.id(),
        "confidence": found.confidence.name(),
        "meaning": found.cause.meaning(),
        "evidence": found.evidence.iter().map(|quote| quote.line.as_str()).collect::<Value>(),
        "lines": found.evidence.iter().map(|quote| quote.copies).sum::<u64>(),
        "sign": found.cause.sign(),
        "fix": found.fix,
    })
}

fn as_text(found: &[Explanation], was_wrapped: bool) -> String {
    let Some((likeliest, others)) = found.split_first() else {
        let more = if was_wrapped { "" } else { HOW_TO_LEARN_MORE };
        return format!("{NOTHING_FOUND}{more}");
    };
    let mut text = paragraph(likeliest);
    if !others.is_empty() {
        text += "\nOther candidates:\n";
    }
    for other in others {
        let cause = other.cause;
        text += &format!(
            "  {} {} If so, {}.\n",
            title(other),
            cause.meaning(),
            cause.sign()
        );
    }
    text
}

fn title(found: &Explanation) -> String {
    format!("[{}] {}:", found.cause.id(), found.confidence.name())
}

fn paragraph(found: &Explanation) -> String {
    const MOST_QUOTES: usize = 2;
    let mut text = format!("{} {}\n", title(found), found.cause.meaning());
    for quote in found.evidence.iter().take(MOST_QUOTES) {
        text += &format!("  evidence    {}", quote.line);
        if quote.copies > 1 {
            text += &format!("  ({} lines like it)", count(quote.copies));
        }
        text += "\n";
    }
    if found.confidence != Confidence::Certain {
        text += &format!("  to confirm  {}\n", found.cause.sign());
    }
    text + &format!("  fix         {}\n", found.fix)
}
