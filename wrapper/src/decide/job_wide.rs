//! The job-wide settings of one rank. They change on all ranks or on none.
//!
//! Every rank has *standing* settings, which it knows that the others have too: none as a rule, or
//! those that follow from its typed options, or those of an earlier agreement. It departs from them
//! only by an agreement, and seeks one only if its own worst case calls for other settings.

use super::commitment::Commitment;
use super::conclusion::Conclusion;
use super::notice;
use super::outcome::{Decision, Stop};
use super::rank_facts::{Occasion, Presence, RankFacts, ThisNode};
use super::rendezvous::{self, Meeting};
use qpguard_host::{cores, identity};
use qpguard_planner::adapter;
use qpguard_planner::agreement::Profile;
use qpguard_planner::fabric::Fabric;
use qpguard_planner::job::Job;
use qpguard_planner::job_wide::{self, Choice};
use qpguard_planner::layout::{Layout, Shape};
use qpguard_planner::memory_budget::MemoryBudget;
use qpguard_planner::plan::{Plan, Request};
use qpguard_planner::psm::cores::Cores;
use qpguard_planner::settings::JobSettings;

pub struct JobWide<'a> {
    pub rank: RankFacts<'a>,
    pub node: &'a ThisNode,
    pub fabric: &'a Fabric,
    /// Whether a node may lack two hardware contexts for each rank.
    pub is_crowded: bool,
}

impl JobWide<'_> {
    pub fn decide(&self, decision: &mut Decision) -> Result<(), Stop> {
        let typed = self.rank.typed;
        let typed_plan = job_wide::as_typed(self.request(), &typed.stated, &typed.policy);
        decision.job_wide = match &typed_plan {
            Some(plan) => plan.settings(),
            None => self.rank.agreed_before.clone(),
        };

        match self.rank.occasion {
            Occasion::TooEarly | Occasion::ContextsOnly if typed_plan.is_none() => Ok(()),
            Occasion::TooEarly | Occasion::ContextsOnly => self.check_transport(&self.estimate()),
            Occasion::DryRun | Occasion::Observing => {
                let estimate = self.estimate();
                self.check_transport(&estimate)?;
                decision.job_wide = estimate.settings();
                self.report(&estimate, decision)
            }
            Occasion::Final(presence, commitment) => {
                self.settle(typed_plan.as_ref(), presence, commitment, decision)
            }
        }
    }

    fn settle(
        &self,
        typed_plan: Option<&Plan>,
        presence: Presence,
        commitment: &Commitment,
        decision: &mut Decision,
    ) -> Result<(), Stop> {
        let worst = self.worst_case();
        self.check_transport(&worst)?;
        let wants_more = |choice: &Choice| self.departs(choice, typed_plan, &decision.job_wide);
        let mut must_meet = !commitment.is_free() || wants_more(&worst);

        // Nearly every job ends here.
        if !must_meet && worst.plan.is_uneventful() && !self.may_have_more_than_planned() {
            return Ok(());
        }
        let estimate = self.estimate();
        must_meet |= wants_more(&estimate);
        if !must_meet {
            return self.report(&estimate, decision);
        }
        self.check_strict(&estimate)?;
        self.seek_agreement(&estimate, presence, commitment, decision)
    }

    fn seek_agreement(
        &self,
        estimate: &Choice,
        presence: Presence,
        commitment: &Commitment,
        decision: &mut Decision,
    ) -> Result<(), Stop> {
        let profile = Profile::of(self.request(), self.is_crowded);
        let conclusion = match rendezvous::meet(self.rank, profile, presence, commitment)? {
            Meeting::Concluded(conclusion) => conclusion,
            Meeting::Failed { reason, has_waited } => {
                return self.go_without(estimate, reason.as_deref(), has_waited, decision);
            }
        };
        if !conclusion.is_premature {
            return self.adopt(conclusion, estimate, decision);
        }
        if presence.has_second_chance {
            decision.meets_again = true;
            return Ok(());
        }
        let mut reason = None;
        if self.rank.launch.placement.is_first_in_job() {
            reason = Some("its ranks run different commands, which may not all start MPI");
        }
        self.go_without(estimate, reason, false, decision)
    }

    /// Whether a choice calls for other settings than the standing ones.
    fn departs(&self, choice: &Choice, typed_plan: Option<&Plan>, standing: &JobSettings) -> bool {
        // Typed options settle the transport. Only other settings within it are left to agree on.
        if let (Some(typed_plan), Some(wanted)) = (typed_plan, self.rank.typed.policy.transport) {
            return choice.btl.is_some()
                || choice.plan.settings_over(wanted.value)
                    != typed_plan.settings_over(wanted.value);
        }
        // A node that lacks the site's transport must tell the others, or they would wait for it.
        choice.settings() != *standing || choice.plan.missing_transport.is_some()
    }

    fn request(&self) -> Request<'_> {
        self.rank.request(self.fabric)
    }

    fn choose(&self, layout: Layout, fabric: &Fabric) -> Choice {
        let job = Job {
            layout,
            ..self.rank.launch.job.clone()
        };
        Choice::make(
            Request {
                job: &job,
                fabric,
                ..self.request()
            },
            self.is_crowded,
        )
    }

    fn worst_case(&self) -> Choice {
        let launch = self.rank.launch;
        let mut fabric = self.fabric.at_worst();
        let mut cores = None;
        if !launch.is_on_one_node() {
            cores = cores::read(&self.node.sysfs, self.rank.setup.options.cores);
        }
        // The job's last node may have few ranks, and must still expect what a full one does.
        if !self.rank.states_all()
            && let (Some(cores), Some(memory)) = (cores, self.node.memory)
        {
            let when_full = MemoryBudget::half_of(memory.total, cores.all);
            fabric.default_memory = fabric.default_memory.map(|own| own.tighter(when_full));
        }
        let cpus = cores.map_or(0, Cores::most_ranks);
        self.choose(launch.worst_layout(cpus), &fabric)
    }

    /// The choice if the other nodes are like this one.
    fn estimate(&self) -> Choice {
        self.choose(self.rank.launch.likely_layout(), self.fabric)
    }

    fn check_transport(&self, choice: &Choice) -> Result<(), Stop> {
        match &choice.plan.missing_transport {
            Some(missing) if self.rank.setup.policy.has_explicit_transport() => {
                Err(Stop::Usage(missing.clone()))
            }
            _ => Ok(()),
        }
    }

    fn check_strict(&self, estimate: &Choice) -> Result<(), Stop> {
        if self.rank.setup.is_strict() && estimate.plan.is_unfit() {
            return Err(Stop::strict(&self.notices(estimate)));
        }
        Ok(())
    }

    fn notices(&self, estimate: &Choice) -> Vec<String> {
        notice::job_wide(estimate, self.rank.launch.job.ranks, self.rank.setup.mode())
    }

    /// For a rank that meets no other.
    fn report(&self, estimate: &Choice, decision: &mut Decision) -> Result<(), Stop> {
        self.check_strict(estimate)?;
        if self.rank.launch.placement.is_first_in_job() {
            decision.notices = self.notices(estimate);
        }
        decision
            .notices
            .extend(self.warning_for_node(&estimate.plan));
        Ok(())
    }

    fn adopt(
        &self,
        conclusion: Conclusion,
        estimate: &Choice,
        decision: &mut Decision,
    ) -> Result<(), Stop> {
        if self.rank.setup.is_strict() && conclusion.is_unfit {
            return Err(Stop::strict(&conclusion.notices));
        }
        if let Some(settings) = conclusion.settings {
            decision.job_wide = settings;
        }
        if self.rank.launch.placement.is_first_in_job() {
            decision.notices = conclusion.notices;
        }
        if estimate.settings() == decision.job_wide {
            decision
                .notices
                .extend(self.warning_for_node(&estimate.plan));
        }
        Ok(())
    }

    /// The rank keeps its standing settings. `reason` is given in the one rank that should say so.
    fn go_without(
        &self,
        estimate: &Choice,
        reason: Option<&str>,
        has_waited: bool,
        decision: &mut Decision,
    ) -> Result<(), Stop> {
        let is_short = estimate.settings() != decision.job_wide;
        let adapters = self.fabric.adapters;
        let notice =
            |reason| notice::without_agreement(estimate, self.rank.launch, adapters, reason);
        if self.rank.setup.is_strict() && is_short {
            return Err(Stop::strict(&[notice(
                reason.unwrap_or("the ranks did not all meet"),
            )]));
        }
        if let Some(reason) = reason
            && (is_short || has_waited)
        {
            decision.notices.push(notice(reason));
        }
        Ok(())
    }

    /// Whether the plan may be short of this node's facts: it goes by the options, and by one port.
    fn may_have_more_than_planned(&self) -> bool {
        let setup = self.rank.setup;
        setup.stated.has_qp_limit()
            || setup.policy.ranks_per_node.is_some()
            || self.more_rails() > 1
    }

    fn more_rails(&self) -> u64 {
        let options = &self.rank.setup.options;
        if options.rails.is_some() || options.spreads() {
            return 1;
        }
        let ports = adapter::most_ports(&self.node.adapters).unwrap_or(1);
        ports.div_ceil(self.fabric.rails).max(1)
    }

    fn warning_for_node(&self, plan: &Plan) -> Option<String> {
        let placement = self.rank.launch.placement;
        if placement.local_rank != Some(0) {
            return None;
        }
        let adapters = adapter::in_use(&self.node.adapters).len().max(1) as u64;
        let shape = Shape::filled_with(self.rank.launch.job.ranks, placement.local_ranks?)
            .spread_over(self.request().spread().min(adapters));
        let limits = adapter::real_limits(&self.node.adapters);
        notice::for_node(
            plan,
            &identity::host_name(),
            shape,
            self.more_rails(),
            limits,
        )
    }
}
