//! Makes wrapping twice equal wrapping once, as when a site's hook and the user both put qpguard in.
//!
//! The inner wrapper takes back what the outer one set and plans afresh, with the options of both.

use crate::exec::Changes;
use crate::launcher::Job;
use qpguard_node::env::{self, Env, SET_BY_US};
use qpguard_node::evidence::WRAPPED;

#[derive(Default)]
pub struct Outer {
    /// Its options as typed, if it wrapped this same rank.
    pub typed: Vec<String>,
    /// Whether it planned for this same rank, and so has spoken already.
    pub planned: bool,
    pub set: Vec<(String, String)>,
}

type Mark = (String, bool, Vec<String>);

fn rank_of(job: &Job) -> String {
    format!("{:?} {:?}/{}", job.launcher, job.rank, job.ranks)
}

impl Outer {
    /// Also removes from `env` what the outer wrapper set.
    pub fn take(env: &mut Env, job: Option<&Job>) -> Self {
        let set: Vec<_> = env
            .set_by_us()
            .filter_map(|name| Some((name.to_owned(), env.get(name)?.to_owned())))
            .collect();
        set.iter().for_each(|(name, _)| env.remove(name));
        let mark = env
            .get(WRAPPED)
            .and_then(|json| serde_json::from_str::<Mark>(json).ok());
        let (_, planned, typed) = mark
            .filter(|mark| Some(&mark.0) == job.map(rank_of).as_ref())
            .unwrap_or_default();
        Self {
            typed,
            planned,
            set,
        }
    }

    /// The changes that take back what the outer wrapper set.
    pub fn undo(&self) -> Changes {
        self.set
            .iter()
            .map(|(name, _)| (name.clone(), None))
            .collect()
    }
}

/// The variable that lists those of `settings` which `env` lacks, for an inner wrapper to take back.
pub fn receipts(settings: &[(String, String)], env: &Env) -> Changes {
    let added = settings.iter().filter(|(name, _)| !env.has(name));
    let receipts = added
        .map(|(name, value)| env::receipt(name, value))
        .collect::<Vec<_>>()
        .join(",");
    if receipts.is_empty() && !env.has(SET_BY_US) {
        return Changes::new();
    }
    vec![(
        SET_BY_US.into(),
        (!receipts.is_empty()).then(|| receipts.into()),
    )]
}

/// The variable that tells an inner wrapper, and the shim, that this rank is wrapped.
pub fn mark(job: &Job, planned: bool, typed: &[String]) -> Changes {
    let mark: Mark = (rank_of(job), planned, typed.to_vec());
    vec![(
        WRAPPED.into(),
        serde_json::to_string(&mark).ok().map(Into::into),
    )]
}
