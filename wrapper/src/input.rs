//! Opens the logs and records that users name, however they were saved.

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

const GZIP: &[u8] = b"\x1f\x8b";
/// How files begin that we cannot read, and what can.
const OTHER_PACKINGS: [(&[u8], &str); 4] = [
    (b"\xfd7zXZ", "xzcat"),
    (b"\x28\xb5\x2f\xfd", "zstdcat"),
    (b"BZh91AY&SY", "bzcat"),
    (b"PK\x03\x04", "unzip -p"),
];

pub type Text = Box<dyn Read + Send>;

/// With no name, a command reads standard input.
pub fn or_standard_input(files: &[PathBuf]) -> Vec<PathBuf> {
    if files.is_empty() {
        return vec!["-".into()];
    }
    files.to_vec()
}

/// `-` is standard input. `command` is the one of ours that reads it.
pub fn open(file: &Path, command: &str) -> io::Result<Text> {
    if file.as_os_str() == "-" {
        return unpacked(BufReader::new(io::stdin()), command);
    }
    unpacked(BufReader::new(File::open(file)?), command)
}

fn unpacked(mut log: impl BufRead + Send + 'static, command: &str) -> io::Result<Text> {
    let start = log.fill_buf()?;
    if let Some((_, tool)) = OTHER_PACKINGS
        .iter()
        .find(|(magic, _)| start.starts_with(magic))
    {
        let reason =
            format!("it is compressed, and not by gzip; run `{tool} FILE | qpguard {command}`");
        return Err(io::Error::other(reason));
    }
    if start.starts_with(GZIP) {
        return Ok(decoded(MultiGzDecoder::new(log)));
    }
    Ok(decoded(log))
}

fn decoded(log: impl Read + Send + 'static) -> Text {
    let mut builder = DecodeReaderBytesBuilder::new();
    Box::new(builder.utf8_passthru(true).strip_bom(true).build(log))
}
