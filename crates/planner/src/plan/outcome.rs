//! The planner's output.

use crate::amounts::{Amounts, Resource};
use crate::job::Unreached;
use crate::pinning;
use crate::settings::JobSettings;
use crate::stack::{Configuration, Hazard};
use crate::transport::Transport;

/// A configuration, and what it would cost this job.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub configuration: Configuration,
    /// On the worst node, if every rank talks to every rank.
    pub demand: Amounts,
    /// What a rank pins on a node that saves all it can.
    pub least_locked: u64,
    /// What is held against the limits: the demand, less what each node can save by itself, and
    /// room for what the configuration leaves unbounded.
    pub allowance: Amounts,
}

impl Estimate {
    pub fn fits(&self, limits: Amounts) -> bool {
        self.allowance.fits(limits)
    }
}

/// Why a job that does not fit is left as it is.
#[derive(Clone, Debug, PartialEq)]
pub enum Restraint {
    /// As `NAME=VALUE`.
    UsersSetting(String),
    Unreached(Unreached),
    Hazard(Hazard),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StackPlan {
    pub stack: &'static str,
    pub before: Estimate,
    pub change: Option<Estimate>,
    pub restraint: Option<Restraint>,
    /// The cheapest way to use each transport, whether or not we would choose it.
    pub alternatives: Vec<Estimate>,
    /// A setting of the user's that any alternative would undo.
    pub users_setting: Option<String>,
    /// Faults in the user's settings.
    pub problems: Vec<String>,
    /// The user's settings that change the cost by an amount that we do not know, as `NAME=VALUE`.
    pub uncosted: Vec<String>,
}

impl StackPlan {
    pub fn after(&self) -> &Estimate {
        self.change.as_ref().unwrap_or(&self.before)
    }

    /// One that `--transport` can ask for.
    pub fn alternative_that_fits(&self, limits: Amounts) -> Option<&Estimate> {
        let serves = |way: &&Estimate| way.fits(limits) && !way.configuration.is_other_stack;
        self.alternatives.iter().find(serves)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub limits: Amounts,
    /// One for each stack that the job may use. Each ignores the others' variables.
    pub stacks: Vec<StackPlan>,
    /// Whether the stacks are only those that the launcher could be starting.
    pub is_guess: bool,
    /// Set if no stack has the transport that was asked for. It lists those that they have.
    pub missing_transport: Option<String>,
}

impl Plan {
    pub fn settings(&self) -> JobSettings {
        let mut settings = JobSettings::default();
        for stack in &self.stacks {
            for variable in &stack.after().configuration.variables {
                settings.add(variable.clone());
            }
        }
        settings
    }

    /// The settings of those stacks alone that end up on this transport.
    pub fn settings_over(&self, transport: Transport) -> JobSettings {
        let mut part = self.clone();
        part.stacks
            .retain(|stack| stack.after().configuration.transport == transport);
        part.settings()
    }

    /// The value of `--transport` that asks for this plan's change. None if it makes none.
    pub fn transport_to_ask_for(&self) -> Option<Transport> {
        let stack = self.stacks.iter().find(|stack| stack.change.is_some())?;
        let chosen = stack.after().configuration.transport;
        if chosen != Transport::Auto {
            return Some(chosen);
        }
        // Only its messages are to be copied, and it is small enough for RC.
        if stack.after().configuration.most_ranks.is_some() {
            return Some(Transport::Rc);
        }
        // The library was to pick between these two.
        match self.dc_that_fits() {
            Some(dc) if !dc.may_lose_adapter => Some(Transport::Dc),
            _ => Some(Transport::Ud),
        }
    }

    /// For the first stack that is changed.
    pub fn dc_that_fits(&self) -> Option<&Configuration> {
        let stack = self.stacks.iter().find(|stack| stack.change.is_some())?;
        let serves =
            |way: &&Estimate| way.configuration.transport == Transport::Dc && way.fits(self.limits);
        Some(&stack.alternatives.iter().find(serves)?.configuration)
    }

    /// Whether it changes a stack that is short of this resource.
    pub fn is_changed_for(&self, resource: Resource) -> bool {
        self.stacks.iter().any(|stack| {
            let allowance = stack.before.allowance;
            stack.change.is_some() && !allowance.fits_in(resource, self.limits)
        })
    }

    /// Whether no stack can even start under the memlock limit.
    pub(super) fn cannot_start(&self) -> bool {
        let is_over = |stack: &StackPlan| {
            let after = stack.after();
            pinning::cannot_start(&after.configuration, after.least_locked, self.limits.locked)
        };
        !self.stacks.is_empty() && self.stacks.iter().all(is_over)
    }

    /// Whether the job may fail even with the settings. For a guess, only if it may on every stack.
    pub fn is_unfit(&self) -> bool {
        let may_fail =
            |stack: &StackPlan| !stack.after().fits(self.limits) || !stack.problems.is_empty();
        if self.is_guess && !self.stacks.iter().all(may_fail) {
            return false;
        }
        self.stacks.iter().any(may_fail)
    }

    /// Whether there is nothing to say about it.
    pub fn is_uneventful(&self) -> bool {
        let is_quiet = |stack: &StackPlan| stack.problems.is_empty() && stack.change.is_none();
        self.fits_as_it_is() && self.missing_transport.is_none() && self.stacks.iter().all(is_quiet)
    }

    pub fn fits_as_it_is(&self) -> bool {
        self.stacks
            .iter()
            .all(|stack| stack.before.fits(self.limits))
    }
}
