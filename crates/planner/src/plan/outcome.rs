//! The planner's output.

use crate::amounts::Amounts;
use crate::job::{MOST_RANKS, Unreached};
use crate::layout::Shape;
use crate::settings::JobSettings;
use crate::stack::{Configuration, Hazard};
use crate::transport::Transport;

/// A configuration, and what it would cost this job.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub configuration: Configuration,
    /// On the worst node, if every rank talks to every rank.
    pub demand: Amounts,
    /// The demand, and room for what the configuration leaves unbounded.
    pub allowance: Amounts,
}

impl Estimate {
    pub fn fits(&self, limits: Amounts) -> bool {
        self.allowance.fits(limits)
    }

    /// The most ranks with which the configuration fits, on full nodes like `node`. That is
    /// `MOST_RANKS` or more if any size fits.
    pub fn largest_job(&self, limits: Amounts, node: Shape) -> u64 {
        let mut nodes_that_fit = 0;
        let mut too_many = MOST_RANKS.div_ceil(node.local) + 1;
        while too_many - nodes_that_fit > 1 {
            let nodes = nodes_that_fit.midpoint(too_many);
            let shape = Shape {
                ranks: nodes * node.local,
                nodes,
                ..node
            };
            if self.configuration.model.demand(shape).fits(limits) {
                nodes_that_fit = nodes;
            } else {
                too_many = nodes;
            }
        }
        nodes_that_fit * node.local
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
}

impl StackPlan {
    pub fn after(&self) -> &Estimate {
        self.change.as_ref().unwrap_or(&self.before)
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
    pub fn transport_to_ask_for(&self, has_dc: Option<bool>) -> Option<Transport> {
        let stack = self.stacks.iter().find(|stack| stack.change.is_some())?;
        let chosen = stack.after().configuration.transport;
        if chosen != Transport::Auto {
            return Some(chosen);
        }
        // The library was to pick between these two.
        let dc_fits = stack.alternatives.iter().any(|alternative| {
            alternative.configuration.transport == Transport::Dc && alternative.fits(self.limits)
        });
        Some(if dc_fits && has_dc == Some(true) {
            Transport::Dc
        } else {
            Transport::Ud
        })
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
