//! The planner's output.

use crate::amounts::Amounts;
use crate::job::{MOST_RANKS, Unreached};
use crate::layout::Shape;
use crate::settings::JobSettings;
use crate::stack::Configuration;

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

    /// Whether the job may fail even with the settings. For a guess, only if it may on every stack.
    pub fn is_unfit(&self) -> bool {
        let may_fail =
            |stack: &StackPlan| !stack.after().fits(self.limits) || !stack.problems.is_empty();
        if self.is_guess && !self.stacks.iter().all(may_fail) {
            return false;
        }
        self.stacks.iter().any(may_fail)
    }

    pub fn fits_as_it_is(&self) -> bool {
        self.stacks
            .iter()
            .all(|stack| stack.before.fits(self.limits))
    }
}
