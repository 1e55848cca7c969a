//! The options in force, which are the user's over the site's, and what they tell the planner.

use super::layer::Layer;
use super::options::{Mode, Options};
use super::site::{self, Entry, Place};
use super::{devinfo, folder_name, text_file};
use crate::node::cache::{self, Answer, Source};
use qpguard_host::{SITE_FILE, variables};
use qpguard_planner::adapter::Adapter;
use qpguard_planner::env::{Env, Variable};
use qpguard_planner::fabric::Stated;
use qpguard_planner::policy::{Policy, Wanted};
use qpguard_planner::program::Program;
use qpguard_planner::stack::NamedStack;
use qpguard_planner::text;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

#[derive(Clone)]
pub struct Setup {
    pub options: Options,
    pub stated: Stated,
    pub policy: Policy,
    pub has_site_file: bool,
    has_users_stack: bool,
}

/// What the options that were typed for one rank say, without the site's or any that it inherited.
pub struct Typed {
    pub stated: Stated,
    pub policy: Policy,
}

#[derive(Debug, thiserror::Error)]
#[error("{location}: {reason}")]
pub struct FileFault {
    /// The file, and the line if it is known.
    location: String,
    reason: String,
}

impl FileFault {
    fn new(file: &Path, line: Option<usize>, reason: impl Display) -> Self {
        let mut location = file.display().to_string();
        if let Some(line) = line {
            location += &format!(", line {line}");
        }
        Self {
            location,
            reason: reason.to_string(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// In a file that the user named. It stops the job.
    #[error("{0}")]
    InUsersFile(FileFault),
    /// In the site's own. The job runs as if qpguard were not there.
    #[error("{0}. qpguard changes nothing until that is mended")]
    InSitesFile(FileFault),
}

impl Setup {
    pub fn load(users: &Layer, place: Place) -> Result<Self, SetupError> {
        let named_file = users.options.config.as_deref();
        let path = named_file.unwrap_or(Path::new(SITE_FILE));
        let in_site_file = |fault| match named_file {
            Some(_) => SetupError::InUsersFile(fault),
            None => SetupError::InSitesFile(fault),
        };

        let mut entries = Vec::new();
        let has_site_file = named_file.is_some() || !is_absent(path);
        if has_site_file {
            entries = read_site_file(path, place).map_err(in_site_file)?;
        }
        let words: Vec<OsString> = entries
            .iter()
            .map(|entry| entry.word.clone().into())
            .collect();
        let options = match users.over(&words) {
            Ok(both) => both.options,
            Err(error) => return Err(in_site_file(FileFault::new(path, None, error))),
        };

        let mut devinfo = None;
        if let Some(file) = &users.options.devinfo {
            devinfo = Some(read_devinfo(file).map_err(SetupError::InUsersFile)?);
        } else if let Some(file) = &options.devinfo
            && options.mode() != Mode::Off
        {
            let entry = entries
                .iter()
                .rfind(|entry| entry.word.starts_with("--devinfo="));
            let line = entry.map(|entry| entry.line);
            let found = read_devinfo(file);
            devinfo = Some(found.map_err(|fault| in_site_file(FileFault::new(path, line, fault)))?);
        }
        Ok(Self {
            stated: stated(&options, devinfo),
            policy: policy(&options, &users.options),
            options,
            has_site_file,
            has_users_stack: users.options.stack.is_some(),
        })
    }

    /// A site names one stack for all its programs, and some of those show that they use another.
    pub fn for_program(&self, program: &Program) -> Cow<'_, Self> {
        let mut setup = Cow::Borrowed(self);
        let is_superseded = |stack: NamedStack| stack.is_superseded_by(program);
        if !self.has_users_stack && self.options.stack.is_some_and(is_superseded) {
            setup.to_mut().options.stack = None;
            setup.to_mut().policy.stack = None;
        }
        setup
    }

    pub fn as_typed(&self, typed: &Options) -> Typed {
        let devinfo = typed.devinfo.as_ref().and(self.stated.devinfo.clone());
        Typed {
            stated: stated(typed, devinfo),
            policy: policy(typed, typed),
        }
    }

    /// A user who preloads the shim by hand gives it these in variables, and the plan must know.
    pub fn take_shims_own_options(&mut self, env: &Env) {
        let number = |name| {
            env.get(name)
                .and_then(text::whole_number)
                .filter(|number| *number > 0)
        };
        self.stated.quota = self.stated.quota.or(number(variables::QUOTA));
        let wait = number(variables::WAIT).and_then(|seconds| seconds.try_into().ok());
        self.options.wait = self.options.wait.or(wait);
    }

    pub fn mode(&self) -> Mode {
        self.options.mode()
    }

    /// Lets a job's QPGUARD_MODE hold qpguard back. It cannot switch on what the site switched off.
    pub fn hold_back_to(&mut self, mode: Mode) {
        self.options.mode = Some(self.mode().max(mode));
    }

    pub fn is_strict(&self) -> bool {
        self.options.strict == Some(true) && self.mode() == Mode::Act
    }

    /// The variables through which the shim gets its options.
    pub fn for_shim(&self) -> Vec<Variable> {
        let options = &self.options;
        let mut values = Vec::new();
        if self.mode() == Mode::Act {
            values.push((variables::QUOTA, options.quota));
            values.push((variables::POOL, options.pool.map(u64::from)));
            values.push((variables::WAIT, options.wait.map(u64::from)));
        }
        values.push((variables::SUMMARY, options.summary.map(u64::from)));
        let mut for_shim: Vec<Variable> = values
            .into_iter()
            .filter_map(|(name, value)| Some(Variable::new(name, value?)))
            .collect();
        if let Some(folder) = &options.record {
            let folder = folder_name::portable(folder);
            for_shim.push(Variable::new(variables::RECORD, folder.display()));
        }
        for_shim
    }
}

fn stated(options: &Options, devinfo: Option<Vec<Adapter>>) -> Stated {
    Stated {
        max_qps: options.max_qps,
        devinfo,
        max_memory: options.max_memory,
        memlock: options.memlock,
        uars: options.uars,
        quota: options.quota,
        rails: options.rails,
        spreads: options.spreads(),
        adapters: options.adapters,
    }
}

fn policy(options: &Options, users: &Options) -> Policy {
    Policy {
        stack: options.stack,
        transport: options.wanted_transport().map(|value| Wanted {
            value,
            is_explicit: users.transport.is_some(),
        }),
        memory_budget_is_explicit: users.max_memory.is_some(),
        ranks_per_node: options.ranks_per_node,
        peers: options.peers,
        ranks_per_context: options.ranks_per_context.map(|value| Wanted {
            value,
            is_explicit: users.ranks_per_context.is_some(),
        }),
        spawns: options.spawn == Some(true),
    }
}

/// Any other error may hide a file that says `off`.
fn is_absent(path: &Path) -> bool {
    rustix::fs::lstat(path).is_err_and(|error| error == rustix::io::Errno::NOENT)
}

fn read_site_file(path: &Path, place: Place) -> Result<Vec<Entry>, FileFault> {
    let parse = |content: &str| site::parse(content, path, place);
    let parsed = read_once("site", &format!("{place:?}"), path, parse)?;
    parsed.map_err(|fault| FileFault::new(path, Some(fault.line), fault.reason))
}

fn read_devinfo(path: &Path) -> Result<Vec<Adapter>, FileFault> {
    let parsed = read_once("devinfo", "", path, devinfo::parse)?;
    parsed.map_err(|fault| FileFault::new(path, None, fault))
}

/// A file may be on shared storage, so a node reads it once. A pipe is read every time.
///
/// The error is for a file that could not be read. What `parse` finds wrong holds for as long as
/// the file does, and so is part of the cached answer.
fn read_once<T: Serialize + DeserializeOwned>(
    topic: &str,
    variant: &str,
    path: &Path,
    parse: impl FnOnce(&str) -> T,
) -> Result<T, FileFault> {
    let read = || text_file::read(path).map_err(|error| FileFault::new(path, None, error));
    if text_file::is_standard_input(path) || !path.is_file() {
        return Ok(parse(&read()?));
    }
    let key = format!("{path:?} {:?} {variant}", std::path::absolute(path).ok());
    cache::get(topic, &key, || {
        let sources = vec![Source::watch(path)];
        Ok(Answer {
            value: parse(&read()?),
            sources,
        })
    })
}
