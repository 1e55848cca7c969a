//! The planner: a pure function of what all of a job's ranks see alike.

use crate::cost::{Amounts, Shape};
use crate::detect::Program;
use crate::fabric::Fabric;
use crate::launcher::Launcher;
use crate::layout::Layout;
use crate::options::Options;
use crate::settings::Settings;
use crate::stack::{self, Context, Family, Mode, Offer, Stack, Transport};
use qpguard_node::env::Env;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub ranks: u64,
    pub layout: &'a Layout,
    pub launcher: Option<Launcher>,
    /// Why some ranks may not be wrapped.
    pub partial: Option<&'static str>,
    pub program: &'a Program,
    pub env: &'a Env,
    pub fabric: &'a Fabric,
    pub options: &'a Options,
    /// A node's CPUs and this node's ranks, where they are known. They decide only whether ranks are pinned.
    pub cpus: Option<u64>,
    pub local_ranks: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Costed {
    pub mode: Mode,
    /// On the worst node, if every rank talks to every rank.
    pub demand: Amounts,
    /// The demand, and room for what the mode leaves unbounded.
    pub allowance: Amounts,
}

impl Costed {
    pub fn fits(&self, limits: Amounts) -> bool {
        self.allowance.fits(limits)
    }
}

/// Why a job that does not fit is left as it is.
#[derive(Clone, Debug, PartialEq)]
pub enum Restraint {
    UsersSetting(String),
    Partial(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StackPlan {
    pub stack: &'static str,
    pub before: Costed,
    pub change: Option<Costed>,
    pub restraint: Option<Restraint>,
    /// The cheapest way to use each transport, whether or not we would choose it.
    pub alternatives: Vec<Costed>,
    pub users_setting: Option<String>,
    pub unpinning: Vec<(String, String)>,
    pub problems: Vec<String>,
}

impl StackPlan {
    pub fn after(&self) -> &Costed {
        self.change.as_ref().unwrap_or(&self.before)
    }
}

/// One entry for each stack that the job may use. Each ignores the others' variables.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub limits: Amounts,
    pub stacks: Vec<StackPlan>,
    /// Set if no stack has the transport that was asked for. It lists those that they have.
    pub lacking: Option<String>,
}

impl Plan {
    pub fn env(&self) -> Vec<(String, String)> {
        let mut env: Vec<(String, String)> = Vec::new();
        for setting in self
            .stacks
            .iter()
            .flat_map(|stack| stack.after().mode.env.iter().chain(&stack.unpinning))
        {
            if env.iter().all(|(name, _)| *name != setting.0) {
                env.push(setting.clone());
            }
        }
        env
    }

    /// Where the stack `is_guess`, only if the job would fail on all of them.
    pub fn is_unfit(&self, is_guess: bool) -> bool {
        let unfit = self
            .stacks
            .iter()
            .filter(|stack| !stack.after().fits(self.limits) || !stack.problems.is_empty())
            .count();
        unfit > 0 && (!is_guess || unfit == self.stacks.len())
    }

    pub fn fits_as_it_is(&self) -> bool {
        self.stacks
            .iter()
            .all(|stack| stack.before.fits(self.limits))
    }
}

impl<'a> Request<'a> {
    pub fn context(self) -> Context<'a> {
        Context {
            ranks: self.ranks,
            launcher: self.launcher,
            program: self.program,
            named: self.options.stack,
            settings: Settings {
                env: self.env,
                files: &self.program.settings,
            },
            fabric: self.fabric,
            wants_remedies: true,
            is_oversubscribed: self
                .cpus
                .is_some_and(|cpus| cpus < self.fullest_node().max(self.local_ranks.unwrap_or(0))),
        }
    }

    fn fullest_node(self) -> u64 {
        self.options
            .ranks_per_node
            .map(Layout::RanksPerNode)
            .as_ref()
            .unwrap_or(self.layout)
            .surely_on_a_node(self.ranks)
    }

    pub fn stacks(self) -> Vec<&'static Stack> {
        match self.options.stack.map(|named| named.family) {
            Some(Family::Verbs(stack)) => vec![stack],
            None if !self.program.links_psm() => stack::ALL
                .into_iter()
                .filter(|stack| (stack.may_be_used)(&self.context()))
                .collect(),
            _ => Vec::new(),
        }
    }

    pub fn spread(self) -> u64 {
        let is_overruled =
            || crate::spread::users_choice(&self.stacks(), self.context().settings).is_some();
        if self.fabric.spread == 1 || is_overruled() {
            1
        } else {
            self.fabric.spread
        }
    }

    pub fn shapes(self) -> Vec<Shape> {
        let (stated, adapters) = (
            self.options.ranks_per_node.map(Layout::RanksPerNode),
            self.spread(),
        );
        stated
            .as_ref()
            .unwrap_or(self.layout)
            .shapes(self.ranks)
            .into_iter()
            .map(|shape| shape.spread_over(adapters))
            .collect()
    }

    fn partial(self) -> Option<&'static str> {
        let spawns = self.program.spawns || self.options.spawn == Some(true);
        self.partial
            .or(spawns.then_some("this program can spawn or join other jobs"))
    }
}

pub fn plan(request: Request) -> Plan {
    // Only `qpguard plan`, which has no launcher, shows alternatives for a job that fits.
    let is_usual_launch =
        request.launcher.is_some() && request.options.wanted_transport().is_none();
    let as_it_is = is_usual_launch.then(|| {
        plan_in(
            Context {
                wants_remedies: false,
                ..request.context()
            },
            request,
        )
    });
    as_it_is
        .filter(Plan::fits_as_it_is)
        .unwrap_or_else(|| plan_in(request.context(), request))
}

fn plan_in(context: Context, request: Request) -> Plan {
    let offers: Vec<_> = request
        .stacks()
        .iter()
        .map(|stack| (stack.name, (stack.offer)(&context)))
        .collect();
    let shapes = request.shapes();
    Plan {
        limits: request.fabric.limits,
        lacking: request
            .options
            .wanted_transport()
            .and_then(|wanted| lacking(wanted, &offers)),
        stacks: offers
            .into_iter()
            .map(|(name, offer)| plan_stack(name, offer, &shapes, request, context.wants_remedies))
            .collect(),
    }
}

fn lacking(wanted: Transport, offers: &[(&str, Offer)]) -> Option<String> {
    let describe = |(name, offer): &(&str, Offer)| {
        let reason = offer
            .absent
            .iter()
            .find(|absent| absent.0 == wanted)
            .map(|absent| format!(" ({})", absent.1));
        let has: Vec<_> = offer
            .transports()
            .into_iter()
            .map(Transport::name)
            .collect();
        format!(
            "{name} has no {}{}; it has {}",
            wanted.name(),
            reason.unwrap_or_default(),
            has.join(", ")
        )
    };
    let is_lacking = !offers.is_empty()
        && offers
            .iter()
            .all(|(_, offer)| !offer.transports().contains(&wanted));
    is_lacking.then(|| {
        format!(
            "--transport {}: {}",
            wanted.name(),
            offers.iter().map(describe).collect::<Vec<_>>().join(". ")
        )
    })
}

fn plan_stack(
    stack: &'static str,
    offer: Offer,
    shapes: &[Shape],
    request: Request,
    wants_remedies: bool,
) -> StackPlan {
    let (options, limits) = (request.options, request.fabric.limits);
    let wanted = options
        .wanted_transport()
        .filter(|wanted| offer.transports().contains(wanted));
    let cost = |mode: Mode| {
        let demand = mode.model.worst(shapes);
        let most_local = shapes
            .iter()
            .map(|shape| shape.local)
            .max()
            .filter(|_| request.fabric.has_memory_budget)
            .unwrap_or(0);
        Costed {
            allowance: Amounts {
                memory: demand
                    .memory
                    .saturating_add(mode.unbounded_memory * most_local),
                ..demand
            },
            demand,
            mode,
        }
    };
    let transports = offer.transports();
    // The stack runs this way already, so it takes no variable.
    let before = cost(Mode {
        env: Vec::new(),
        ..offer.current
    });
    let mut plan = StackPlan {
        stack,
        before,
        change: None,
        restraint: None,
        alternatives: Vec::new(),
        users_setting: offer.pinned_by,
        unpinning: offer.unpinning,
        problems: offer.problems,
    };
    if !wants_remedies {
        return plan;
    }

    let others: Vec<_> = offer.alternatives.into_iter().map(cost).collect();
    let best = |is_candidate: &dyn Fn(&Costed) -> bool| {
        cheapest(
            [&plan.before]
                .into_iter()
                .chain(&others)
                .filter(|way| is_candidate(way)),
            limits,
        )
    };
    let of_transport =
        |transport| best(&|way| way.mode.transport == transport && !way.mode.is_elsewhere);
    let chosen = match wanted {
        Some(transport) => of_transport(transport),
        None => best(&|way| way.mode.is_mild || *way == plan.before),
    };
    let elsewhere = others.iter().filter(|way| way.mode.is_elsewhere).cloned();
    plan.alternatives = transports
        .into_iter()
        .filter_map(of_transport)
        .chain(elsewhere)
        .collect();

    if let Some(remedy) = chosen.filter(|chosen| *chosen != plan.before) {
        let is_over_budget = !Amounts {
            qps: 0,
            objects: 0,
            ..plan.before.allowance
        }
        .fits(limits);
        let is_asked_for = (wanted.is_some() && options.explicit.transport)
            || (is_over_budget && options.explicit.max_memory);
        let overwritten = remedy
            .mode
            .env
            .iter()
            .find_map(|(name, _)| request.context().settings.describe(name));
        let restraint = overwritten
            .or(plan.users_setting.clone())
            .map(Restraint::UsersSetting)
            .or(request.partial().map(Restraint::Partial));
        plan.restraint = restraint.filter(|_| !is_asked_for);
        plan.change = plan.restraint.is_none().then_some(remedy);
    }
    plan
}

/// The first that fits. Failing that the one that comes nearest, since few jobs reach their worst case.
fn cheapest<'a>(ways: impl Iterator<Item = &'a Costed>, limits: Amounts) -> Option<Costed> {
    let excess = |way: &Costed| {
        if way.fits(limits) {
            0.0
        } else {
            way.allowance.load(limits)
        }
    };
    ways.min_by(|a, b| excess(a).total_cmp(&excess(b))).cloned()
}
