//! A job for the unit tests of the stacks and the planner.

use super::declaration::Stack;
use super::facts::{JobFacts, StatedStack};
use super::offer::{Configuration, Offer};
use crate::amounts::Amounts;
use crate::env::Env;
use crate::fabric::{Fabric, Stated};
use crate::layout::Shape;
use crate::program::{Feature, Mpi, Program};
use crate::user_settings::UserSettings;

pub struct TestJob {
    pub shape: Shape,
    pub program: Program,
    pub env: Env,
    pub fabric: Fabric,
}

impl TestJob {
    pub fn new(ranks: u64, ranks_per_node: u64) -> Self {
        Self {
            shape: Shape::filled_with(ranks, ranks_per_node),
            program: Program::default(),
            env: Env::default(),
            fabric: Fabric::of(&Stated::default(), &[]),
        }
    }

    pub fn linked_to(mut self, mpi: Mpi, version: &str, features: &[Feature]) -> Self {
        self.program.mpi = mpi;
        self.program.version = version.parse().ok();
        self.program.features.extend(features);
        self
    }

    /// Takes `NAME=VALUE` words.
    pub fn with(mut self, settings: &str) -> Self {
        self.env = settings
            .split_whitespace()
            .filter_map(|word| word.split_once('='))
            .collect();
        self
    }

    pub fn facts(&self) -> JobFacts<'_> {
        JobFacts {
            peers: None,
            ranks: self.shape.ranks,
            launcher: None,
            program: &self.program,
            stated: None,
            settings: UserSettings::new(&self.env, &[]),
            fabric: &self.fabric,
            needs_alternatives: true,
        }
    }

    /// As under `--stack`.
    pub fn offer(&self, stack: &Stack) -> Offer {
        let stated = Some(StatedStack {
            name: stack.name,
            version: self.program.version,
        });
        (stack.offer)(&JobFacts {
            stated,
            ..self.facts()
        })
    }

    /// What a node needs if the stack is left alone.
    pub fn demand(&self, stack: &Stack) -> Amounts {
        self.offer(stack).current.model.demand(self.shape)
    }

    pub fn qps_a_rank(&self, stack: &Stack) -> u64 {
        self.demand(stack).qps / self.shape.local
    }

    /// The variables of each alternative that qpguard may choose by default.
    pub fn low_risk_changes(&self, stack: &Stack) -> Vec<String> {
        let mut alternatives = self.offer(stack).alternatives;
        alternatives.retain(|alternative| alternative.is_low_risk);
        alternatives.iter().map(variables_of).collect()
    }
}

pub fn variables_of(configuration: &Configuration) -> String {
    let words: Vec<String> = configuration
        .variables
        .iter()
        .map(ToString::to_string)
        .collect();
    words.join(" ")
}
