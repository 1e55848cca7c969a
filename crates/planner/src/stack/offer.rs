//! What a stack tells the planner: how it will run, and how else it could.

use crate::amounts::Amounts;
use crate::cost::Model;
use crate::env::Variable;
use crate::program::{Feature, Program};
use crate::transport::Transport;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    Ucx(Interfaces),
    /// libfabric's layer over RC.
    Rxm,
}

/// Which of its transports UCX opens, beside UD.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interfaces {
    pub rc: bool,
    pub dc: bool,
}

/// Variables with which one node takes less, whatever the other nodes do.
#[derive(Clone, Debug, PartialEq)]
pub struct Saving {
    pub label: &'static str,
    pub variables: Vec<Variable>,
    pub drawback: &'static str,
}

/// One way to run a stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configuration {
    pub label: String,
    pub transport: Transport,
    /// The variables that select it.
    pub variables: Vec<Variable>,
    pub model: Model,
    /// The size above which the library leaves it by itself, if it does.
    pub most_ranks: Option<u64>,
    /// Whether its QPs are so few and so exactly known that they may take the whole limit.
    pub needs_no_margin: bool,
    /// What a rank may register beyond the model, where nothing bounds it.
    pub unbounded_memory: u64,
    /// The library that holds its buffers, if each node can make that one pin less.
    pub library: Option<Library>,
    /// Whether it copies every message, and so registers none of the program's memory.
    pub copies_messages: bool,
    pub drawback: &'static str,
    /// Whether qpguard may choose it by default.
    pub is_low_risk: bool,
    /// Whether it asks for what the adapter may lack, and leaves nothing to fall back on.
    pub may_lose_adapter: bool,
    /// Whether it is advice to use another stack, which qpguard never chooses.
    pub is_other_stack: bool,
    /// The harm that it does to some programs. One over UD need not declare that.
    pub hazard: Option<Hazard>,
}

impl Configuration {
    pub fn without_qps(label: &str) -> Self {
        Self {
            label: label.into(),
            transport: Transport::Auto,
            ..Self::default()
        }
    }

    pub fn is_over_ucx(&self) -> bool {
        matches!(self.library, Some(Library::Ucx(_)))
    }

    /// The amounts to hold against the limits, for a demand of its own.
    pub fn to_judge(&self, demand: Amounts) -> Amounts {
        if self.needs_no_margin {
            return demand.without_margin_on_qps();
        }
        demand
    }

    pub fn hazard(&self) -> Option<Hazard> {
        match self.transport {
            Transport::Ud | Transport::Hybrid => Some(Hazard::Datagrams),
            _ => self.hazard,
        }
    }

    /// The harm that moving to this configuration could do to this program.
    pub fn hazard_to(&self, program: &Program) -> Option<Hazard> {
        let hazard = self.hazard()?;
        let victim = match hazard {
            Hazard::Datagrams => Feature::OneSidedCalls,
            Hazard::SharedReceives => Feature::Daos,
        };
        if program.has(victim) {
            Some(hazard)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hazard {
    /// UD has no RDMA, so a put arrives only while its target is inside an MPI call.
    Datagrams,
    /// DAOS uses rxm too, and its servers crash if a client differs from them in this.
    SharedReceives,
}

impl Hazard {
    /// Why the program is left alone, and the option that would change it.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Datagrams => {
                "this program makes one-sided calls, which can stall over UD. --transport ud would \
                 move it there, and --transport dc is safe where the adapters have DC"
            }
            Self::SharedReceives => {
                "this is a DAOS client, whose servers must share receives if it does. \
                 --transport rc would change it"
            }
        }
    }
}

/// A transport that the stack has in principle, but not in this job.
#[derive(Debug, PartialEq)]
pub struct Unavailable {
    pub transport: Transport,
    pub reason: &'static str,
}

#[derive(Debug, Default)]
pub struct Offer {
    /// What the stack will do if left alone.
    pub current: Configuration,
    /// Least intrusive first.
    pub alternatives: Vec<Configuration>,
    pub unavailable: Vec<Unavailable>,
    /// A setting of the user's that any alternative would undo.
    pub pinned_by: Option<String>,
    /// Faults in the user's settings.
    pub problems: Vec<String>,
    /// The user's settings that change the cost by an amount that we do not know, as `NAME=VALUE`.
    pub uncosted: Vec<String>,
}

impl Offer {
    pub fn new(current: Configuration) -> Self {
        Self {
            current,
            ..Self::default()
        }
    }

    /// For a stack with two configurations, and one setting that chooses. It runs as `current` if
    /// left alone.
    pub fn of_two(current: Configuration, other: Configuration, pinned_by: Option<String>) -> Self {
        Self {
            alternatives: vec![other],
            pinned_by,
            ..Self::new(current)
        }
    }

    pub fn lacks(&mut self, transport: Transport, reason: &'static str) {
        self.unavailable.push(Unavailable { transport, reason });
    }

    /// Those that `--transport` can ask for.
    pub fn transports(&self) -> BTreeSet<Transport> {
        let mut transports = BTreeSet::from([self.current.transport]);
        for alternative in &self.alternatives {
            if !alternative.is_other_stack {
                transports.insert(alternative.transport);
            }
        }
        transports.remove(&Transport::Auto);
        transports
    }
}
