//! The options in force: the user's over the site's, and the adapters that they describe.

use crate::cache::{self, Answer, Source};
use crate::fabric::Adapter;
use crate::options::{Mode, Options};
use crate::site::{self, Entry, Fault, Place};
use crate::{devinfo, typed};
use qpguard_node::env::Env;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

pub const SITE_FILE: &str = "/etc/qpguard.toml";

#[derive(Default)]
pub struct Setup {
    pub options: Options,
    /// From `--devinfo`.
    pub stated: Option<Vec<Adapter>>,
}

/// Each holds the file's name and its fault.
pub enum SetupError {
    /// In a file that the user named. It stops the job.
    Users(String),
    /// In the site's own. The job runs as if qpguard were not there.
    Sites(String),
}

impl fmt::Display for SetupError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Users(fault) => write!(out, "{fault}"),
            Self::Sites(fault) => {
                write!(out, "{fault}. qpguard changes nothing until that is mended")
            }
        }
    }
}

pub fn place(env: &Env) -> Place<'_> {
    Place {
        partition: env.get("SLURM_JOB_PARTITION"),
        queue: env.get("QUEUE").or(env.get("PBS_QUEUE")),
    }
}

impl Setup {
    pub fn load(typed: Options, place: Place) -> Result<Self, SetupError> {
        let path = typed.config.clone().unwrap_or(SITE_FILE.into());
        let is_users_file = typed.config.is_some();
        let is_users_devinfo = typed.devinfo.is_some();
        let in_site_file = if is_users_file {
            SetupError::Users
        } else {
            SetupError::Sites
        };

        let mut entries = Vec::new();
        if is_users_file || !is_absent(&path) {
            entries = read_site_file(&path, place).map_err(in_site_file)?;
        }
        let words: Vec<String> = entries.iter().map(|entry| entry.word.clone()).collect();
        let sites = Options::parse(&words)
            .map_err(|error| in_site_file(format!("{}: {error}", path.display())))?;
        let options = typed.over_site(sites);
        if options.mode == Some(Mode::Off) && !is_users_devinfo {
            return Ok(Self {
                options,
                stated: None,
            });
        }

        match options.devinfo.as_deref().map(read_devinfo).transpose() {
            Ok(stated) => Ok(Self { options, stated }),
            Err(reason) if is_users_devinfo => Err(SetupError::Users(reason)),
            Err(reason) => {
                let entry = entries
                    .iter()
                    .rfind(|entry| entry.word.starts_with("--devinfo="));
                let fault = Fault {
                    line: entry.map_or(0, |entry| entry.line),
                    reason,
                };
                Err(in_site_file(fault.describe(&path)))
            }
        }
    }
}

/// Any other error may hide a file that says `off`.
fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn read_site_file(path: &Path, place: Place) -> Result<Vec<Entry>, String> {
    let parsed = read_once("site", &format!("{place:?}"), path, |content| {
        site::parse(content, path, place)
    })?;
    parsed.map_err(|fault| fault.describe(path))
}

fn read_devinfo(path: &Path) -> Result<Vec<Adapter>, String> {
    read_once("devinfo", "", path, devinfo::parse)?
        .map_err(|why| format!("{}: {why}", path.display()))
}

/// A file may be on shared storage, so a node reads it once. A pipe is read every time. The error is for a file
/// that could not be read; what `parse` finds wrong holds for as long as the file does, and is part of the answer.
fn read_once<T: Serialize + DeserializeOwned>(
    topic: &str,
    variant: &str,
    path: &Path,
    parse: impl FnOnce(&str) -> T,
) -> Result<T, String> {
    if path == Path::new("-") || !path.is_file() {
        return Ok(parse(&typed::file(path)?));
    }
    let key = format!("{path:?} {:?} {variant}", std::path::absolute(path).ok());
    cache::get(topic, &key, || {
        let sources = vec![Source::watch(path)];
        Ok(Answer {
            value: parse(&typed::file(path)?),
            sources,
        })
    })
}
