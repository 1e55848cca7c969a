//! `qpguard explain`: names the causes in a job's logs or in dmesg.

use crate::cli::ExplainArguments;
use crate::{exit, output};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use qpguard_diagnosis::cause::Confidence;
use qpguard_diagnosis::logs::{self, Explanation, Scanner};
use qpguard_host::sys;
use qpguard_planner::text::count;
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

const NOTHING_FOUND: &str =
    "No line here is a known sign of a network adapter running out of anything.\n";
const HOW_TO_LEARN_MORE: &str = "Libraries hide many such errors. Under `mpirun qpguard ./app`, \
     a job names its own cause when it fails.\n";
const GZIP: &[u8] = b"\x1f\x8b";
/// How files begin that we cannot read, and what can.
const OTHER_PACKINGS: [(&[u8], &str); 4] = [
    (b"\xfd7zXZ", "xzcat"),
    (b"\x28\xb5\x2f\xfd", "zstdcat"),
    (b"BZh91AY&SY", "bzcat"),
    (b"PK\x03\x04", "unzip -p"),
];

pub fn explain(arguments: &ExplainArguments) -> u8 {
    let standard_input = [PathBuf::from("-")];
    let files = if arguments.files.is_empty() {
        &standard_input[..]
    } else {
        &arguments.files
    };
    let mut scanner = Scanner::default();
    let mut status = exit::SUCCESS;
    for file in files {
        if let Err(error) = read_file(&mut scanner, file) {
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

fn read_file(scanner: &mut Scanner, file: &Path) -> io::Result<()> {
    if file.as_os_str() == "-" {
        return read(scanner, io::stdin().lock());
    }
    read(scanner, BufReader::new(File::open(file)?))
}

fn read(scanner: &mut Scanner, mut log: impl BufRead) -> io::Result<()> {
    let start = log.fill_buf()?;
    if let Some((_, tool)) = OTHER_PACKINGS
        .iter()
        .find(|(magic, _)| start.starts_with(magic))
    {
        let reason =
            format!("it is compressed, and not by gzip; run `{tool} FILE | qpguard explain`");
        return Err(io::Error::other(reason));
    }
    if start.starts_with(GZIP) {
        return scanner.read(decoded(MultiGzDecoder::new(log)));
    }
    scanner.read(decoded(log))
}

fn decoded(log: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .build(log)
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
