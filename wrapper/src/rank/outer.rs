//! What an earlier qpguard has done to this environment: a site's hook, an outer wrapper, or the
//! wrapper of an outer launch.
//!
//! We take back what it set and decide afresh, with the options of both. So wrapping twice equals
//! wrapping once.

use qpguard_host::change::Change;
use qpguard_host::mark::{Mark, Stage};
use qpguard_host::variables;
use qpguard_planner::env::{Env, SET_BY_US, Variable};
use qpguard_planner::launcher::Launch;
use qpguard_planner::psm_library::Library;
use qpguard_planner::settings::JobSettings;
use qpguard_records::usage::Usage;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// What we add to a rank's mark.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Details {
    /// Those that were typed for this rank.
    pub options: Vec<String>,
    /// Whether the notices on the installation have been printed.
    pub has_reported: bool,
    /// The fingerprints of the other notices that this rank has printed.
    pub notices: Vec<u64>,
    /// Those that every rank of the job has.
    pub settings: JobSettings,
    pub for_record: Decided,
}

/// What a job's record is to say of the decision.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Decided {
    /// Job-wide and node-local.
    pub settings: Vec<Variable>,
    /// Whether those would only have been set.
    pub is_observed: bool,
    pub contexts: Option<(Library, Usage)>,
}

impl Details {
    pub fn mark(&self, stage: Stage, launch: &Launch, env: &Env) -> Change {
        Change::from(&Mark::write(
            stage,
            launch,
            env,
            &serde_json::json!(self).to_string(),
        ))
    }
}

#[derive(Default)]
pub struct Outer {
    /// Empty unless it handled this same rank.
    pub details: Details,
    /// The options of a wrapper before the launcher, or of one around an outer launch's rank.
    pub inherited_options: Vec<OsString>,
    pub variables: Vec<Variable>,
    /// The variables in which a hook has left messages for the shim.
    pub messages: Vec<&'static str>,
}

impl Outer {
    /// Also removes from `env` what it set.
    pub fn take(env: &mut Env, launch: Option<&Launch>) -> Self {
        let mut outer = Self {
            variables: env.set_by_us(),
            messages: vec![variables::NOTICE, variables::REFUSAL],
            ..Self::default()
        };
        outer.messages.retain(|name| env.has(name));
        outer.inherited_options = read_options(env.get(variables::OPTIONS).unwrap_or_default());

        if let Some(mark) = Mark::read(env) {
            let details: Details = serde_json::from_str(mark.details).unwrap_or_default();
            if launch.is_some_and(|launch| mark.is_for(launch, env)) {
                outer.details = details;
            } else {
                outer
                    .inherited_options
                    .extend(details.options.into_iter().map(OsString::from));
            }
        }
        // A script may have set one of them since, and then it is the user's.
        let is_in_force = |variable: &Variable| env.get(&variable.name) == Some(&variable.value);
        if !outer.details.settings.variables().iter().all(is_in_force) {
            outer.details.settings = JobSettings::default();
        }
        for variable in &outer.variables {
            env.remove(&variable.name);
        }
        outer
    }

    /// The changes that take back what it set.
    pub fn undo(&self) -> Vec<Change> {
        let names = self.variables.iter().map(|variable| variable.name.as_str());
        names
            .chain(self.messages.clone())
            .map(Change::unset)
            .collect()
    }
}

/// The variable in which a launcher's ranks get our options. Open MPI drops a variable of its
/// `mca_base_env_list` whose value holds `=`, so that is escaped as in a URL, and spaces are too.
pub fn write_options(words: &[String]) -> Change {
    let escape = |word: &String| {
        word.replace('%', "%25")
            .replace('=', "%3D")
            .replace(' ', "%20")
    };
    let escaped: Vec<String> = words.iter().map(escape).collect();
    Change::set(variables::OPTIONS, escaped.join(" "))
}

fn read_options(value: &str) -> Vec<OsString> {
    let unescape = |word: &str| {
        word.replace("%20", " ")
            .replace("%3D", "=")
            .replace("%25", "%")
    };
    value
        .split_terminator(' ')
        .map(|word| unescape(word).into())
        .collect()
}

/// Records those of `variables` that `env` lacks, for an inner qpguard to take back.
pub fn receipts(variables: &[Variable], env: &Env) -> Option<Change> {
    let added = variables.iter().filter(|variable| !env.has(&variable.name));
    let receipts: Vec<String> = added.map(Variable::receipt).collect();
    if !receipts.is_empty() {
        return Some(Change::set(SET_BY_US, receipts.join(",")));
    }
    if env.has(SET_BY_US) {
        return Some(Change::unset(SET_BY_US));
    }
    None
}
