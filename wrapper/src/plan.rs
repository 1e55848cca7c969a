//! The planner: a pure function of what all of a job's ranks see alike.

use crate::cost::{Amounts, Shape};
use crate::detect::Program;
use crate::fabric::Fabric;
use crate::launcher::Launcher;
use crate::layout::Layout;
use crate::options::Options;
use crate::settings::Settings;
use crate::stack::{self, Context, Family, Mode, Stack};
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
}

#[derive(Clone, Debug, PartialEq)]
pub struct Costed {
    pub mode: Mode,
    /// On the worst node, if every rank talks to every rank.
    pub demand: Amounts,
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
}

impl Plan {
    pub fn env(&self) -> Vec<(String, String)> {
        self.stacks.iter().flat_map(|stack| &stack.change).flat_map(|change| change.mode.env.clone()).collect()
    }

    pub fn fits_as_it_is(&self) -> bool {
        self.stacks.iter().all(|stack| stack.before.demand.fits(self.limits))
    }
}

impl<'a> Request<'a> {
    pub fn context(self) -> Context<'a> {
        Context {
            ranks: self.ranks,
            launcher: self.launcher,
            program: self.program,
            stated_version: self.options.stack.and_then(|named| named.version),
            settings: Settings { env: self.env, files: &self.program.settings },
            fabric: self.fabric,
        }
    }
}

pub fn plan(request: Request) -> Plan {
    let context = request.context();
    let stacks = match request.options.stack.map(|named| named.family) {
        Some(Family::Verbs(stack)) => vec![stack],
        Some(Family::Contexts(_)) => Vec::new(),
        None if request.program.links_psm() => Vec::new(),
        None => stack::ALL.into_iter().filter(|stack| (stack.may_be_used)(&context)).collect(),
    };
    let stated_layout = request.options.ranks_per_node.map(Layout::RanksPerNode);
    let shapes = stated_layout.as_ref().unwrap_or(request.layout).shapes(request.ranks);
    let spawns = request.program.spawns || request.options.spawn == Some(true);
    let partial = request.partial.or(spawns.then_some("this program can spawn or join other jobs"));
    Plan {
        limits: request.fabric.limits,
        stacks: stacks.iter().map(|stack| plan_stack(stack, &context, &shapes, partial)).collect(),
    }
}

fn plan_stack(stack: &Stack, context: &Context, shapes: &[Shape], partial: Option<&'static str>) -> StackPlan {
    let (offer, limits) = ((stack.offer)(context), context.fabric.limits);
    let cost = |mode: Mode| Costed { demand: mode.model.worst(shapes), mode };
    let before = cost(offer.current);
    let mut plan = StackPlan { stack: stack.name, before, change: None, restraint: None, problems: offer.problems };
    if plan.before.demand.fits(limits) {
        return plan;
    }
    let helpful = offer
        .remedies
        .into_iter()
        .map(cost)
        .filter(|remedy| remedy.demand.load(limits) < plan.before.demand.load(limits));
    if let Some(remedy) = cheapest(helpful.collect(), limits) {
        let overwritten = remedy.mode.env.iter().find_map(|(name, _)| context.settings.describe(name));
        plan.restraint =
            overwritten.or(offer.pinned_by).map(Restraint::UsersSetting).or(partial.map(Restraint::Partial));
        plan.change = plan.restraint.is_none().then_some(remedy);
    }
    plan
}

/// The first that fits. Failing that the one that comes nearest, since few jobs reach their worst case.
fn cheapest(remedies: Vec<Costed>, limits: Amounts) -> Option<Costed> {
    let excess = |remedy: &Costed| if remedy.demand.fits(limits) { 0.0 } else { remedy.demand.load(limits) };
    remedies.into_iter().min_by(|a, b| excess(a).total_cmp(&excess(b)))
}
