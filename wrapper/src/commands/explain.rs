//! `qpguard explain`: names the causes in a job's log or in dmesg.

use crate::cli::ExplainArguments;
use crate::{exit, output};
use encoding_rs_io::DecodeReaderBytesBuilder;
use qpguard_diagnosis::cause::Confidence;
use qpguard_diagnosis::logs::{self, Explanation};
use qpguard_planner::text::count;
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, Read};

const NOTHING_FOUND: &str =
    "No line here is a known sign of an adapter running out. The node's dmesg may have one.\n";
const HOW_TO_BE_SURE: &str = "To be sure, run the job as `mpirun qpguard --mode observe ./app`: \
     it reads the limits at the moment of failure.\n";

pub fn explain(arguments: &ExplainArguments) -> u8 {
    let found = match &arguments.file {
        Some(file) if file.as_os_str() != "-" => File::open(file)
            .and_then(read)
            .map_err(|error| format!("{}: {error}", file.display())),
        _ => read(io::stdin()).map_err(|error| error.to_string()),
    };
    match found {
        Ok(found) if arguments.json => {
            let causes: Value = found.iter().map(as_json).collect();
            output::print(&format!("{:#}\n", json!({"causes": causes})), exit::SUCCESS)
        }
        Ok(found) => output::print(&as_text(&found), exit::SUCCESS),
        Err(error) => {
            output::warn(&error);
            exit::USAGE
        }
    }
}

fn read(log: impl Read) -> io::Result<Vec<Explanation>> {
    logs::explain(
        DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .build(log),
    )
}

fn as_json(found: &Explanation) -> Value {
    json!({
        "id": found.cause.id(),
        "confidence": found.confidence.name(),
        "evidence": found.evidence.iter().map(|quote| quote.line.as_str()).collect::<Value>(),
        "lines": found.evidence.iter().map(|quote| quote.copies).sum::<u64>(),
        "sign": found.cause.sign(),
        "fix": found.cause.fix(),
    })
}

fn as_text(found: &[Explanation]) -> String {
    let Some(likeliest) = found.first() else {
        return NOTHING_FOUND.into();
    };
    let mut text: String = found.iter().map(paragraph).collect();
    if likeliest.confidence != Confidence::Certain {
        text += HOW_TO_BE_SURE;
    }
    text
}

fn paragraph(found: &Explanation) -> String {
    let mut text = format!("[{}] {}\n", found.cause.id(), found.confidence.name());
    for quote in &found.evidence {
        text += &format!("  evidence    {}", quote.line);
        if quote.copies > 1 {
            text += &format!("  ({} lines like it)", count(quote.copies));
        }
        text += "\n";
    }
    if found.confidence != Confidence::Certain {
        text += &format!("  to confirm  {}\n", found.cause.sign());
    }
    text + &format!("  fix         {}\n\n", found.cause.fix())
}
