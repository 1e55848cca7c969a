//! `qpguard explain`: names the causes in a job's log or in dmesg.

use crate::cli::{ExplainArguments, USAGE};
use crate::explain::{self, Explanation};
use qpguard_node::causes::Confidence;
use qpguard_node::text::count;
use serde_json::{Value, json};
use std::io::Read;

pub fn explain(arguments: &ExplainArguments) -> u8 {
    let read = |log: Box<dyn Read>| {
        explain::explain(
            encoding_rs_io::DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .build(log),
        )
    };
    let found = match arguments
        .file
        .as_ref()
        .filter(|file| file.as_os_str() != "-")
    {
        Some(file) => std::fs::File::open(file)
            .and_then(|log| read(Box::new(log)))
            .map_err(|error| format!("{}: {error}", file.display())),
        None => read(Box::new(std::io::stdin())).map_err(|error| error.to_string()),
    };
    match found {
        Ok(found) if arguments.json => super::print(
            &format!(
                "{:#}\n",
                json!({"causes": found.iter().map(as_json).collect::<Value>()})
            ),
            0,
        ),
        Ok(found) => super::print(&as_text(&found), 0),
        Err(error) => {
            crate::tell(&error);
            USAGE
        }
    }
}

fn as_json(found: &Explanation) -> Value {
    json!({
        "id": found.cause.id(),
        "confidence": found.confidence.name(),
        "evidence": found.evidence.iter().map(|(_, line)| line.as_str()).collect::<Value>(),
        "lines": found.evidence.iter().map(|(times, _)| times).sum::<u64>(),
        "sign": found.cause.sign(),
        "fix": found.cause.fix(),
    })
}

fn as_text(found: &[Explanation]) -> String {
    let mut text = String::new();
    for Explanation {
        cause,
        confidence,
        evidence,
    } in found
    {
        text += &format!("[{}] {}\n", cause.id(), confidence.name());
        for (times, line) in evidence {
            text += &format!(
                "  evidence  {line}{}\n",
                if *times > 1 {
                    format!("  ({} lines like it)", count(*times))
                } else {
                    String::new()
                }
            );
        }
        if *confidence != Confidence::Certain {
            text += &format!("  it is if  {}\n", cause.sign());
        }
        text += &format!("  fix       {}\n\n", cause.fix());
    }
    text + match found.first() {
        None => {
            "No line here is a known sign of an adapter running out. The node's dmesg may have one.\n"
        }
        Some(best) if best.confidence == Confidence::Certain => "",
        Some(_) => {
            "To be sure, run the job as `mpirun qpguard --mode observe ./app`: it reads the limits at the moment of failure.\n"
        }
    }
}
