//! The wrapper's side: one decision for each job and node, though the free count falls as ranks start.

use super::cores::Cores;
use super::library::Library;
use super::policy::{Claim, Grant};
use super::pool::Pool;
use super::usage;
use crate::cache::FOLDER;
use crate::decision::Decision;
use crate::launcher::{Job, SPAWNED};
use crate::options::{Mode, Options};
use crate::stack::{Context, Family, set};
use qpguard_node::causes::{Finding, contexts as cause};
use qpguard_node::folder::Note;
use qpguard_node::identity::{self, Identity};
use qpguard_node::psm::{self, Unit};
use qpguard_node::sysfs::{Adapter, Sysfs};
use qpguard_node::text::{self, plural};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(200);

/// Adds this rank's context settings, and whatever must be said about them, to `decision`.
pub fn share(
    job: &Job,
    context: &Context,
    options: &Options,
    adapters: &[Adapter],
    decision: &mut Decision,
) -> Option<()> {
    let units: Vec<_> = adapters.iter().filter_map(Unit::of).collect();
    let libraries = match options.stack.map(|named| named.family) {
        Some(Family::Contexts(library)) => vec![library],
        Some(family) if !family.is_over_libfabric() => return None,
        _ => usage::libraries(context, units.first()?.chip),
    };
    let library = *libraries
        .first()
        .filter(|library| units.iter().any(|unit| unit.chip == library.chip()))?;
    // A spawned job's ranks are numbered on from its parent's, so no count of ours would be right.
    let (ranks, hints) =
        local_ranks(job, context, library).filter(|_| job.partial != Some(SPAWNED))?;
    let takes = usage::takes_contexts(context, library, ranks)
        .or((options.spawn == Some(true)).then_some(true));
    if takes == Some(false) {
        return None;
    }
    let env = context.settings.env;
    let node = Node {
        job,
        identity: Identity::of(env),
        ranks,
        is_sure: takes.is_some(),
    };
    let Some(pool) = Pool::of(library, &units, context.settings) else {
        let names: Vec<_> = units.iter().map(|unit| unit.name.as_str()).collect();
        node.fail(cause::link_down(&names.join(" and ")), decision);
        return None;
    };

    let sysfs = Sysfs::of(env);
    let cores = Cores::read(&sysfs, options.cores).unwrap_or(Cores {
        all: ranks,
        threads_each: 1,
    });
    let own_cores = cores.own(job, ranks, env, &sysfs);
    let obstacle = usage::several_endpoints(context)
        .map(|why| (why, 1))
        .or_else(|| {
            // Nodes that differ in their BTLs hang, so this goes by what every rank knows. Omni-Path has a context
            // for each core, so a job with two cores for each rank has room.
            let most_local = job
                .layout
                .shapes(job.ranks)
                .iter()
                .map(|shape| shape.local)
                .max()?;
            let fewest_cores = cores
                .fewest_owned(env)
                .or((ranks == job.ranks).then_some(own_cores));
            let must_go =
                job.partial.is_none() && fewest_cores.is_none_or(|cores| cores < 2 * most_local);
            second_context(context, library, must_go, job, decision)
        });
    let claim_for = |library| {
        super::claim(
            library,
            context,
            options,
            (ranks, own_cores, cores.all),
            obstacle.as_ref(),
        )
    };
    let claim = claim_for(library);
    let reread = || {
        Pool::of(
            library,
            &adapters.iter().filter_map(Unit::of).collect::<Vec<_>>(),
            context.settings,
        )
    };
    let grant = node.settle(
        &claim,
        pool.clone(),
        reread,
        options.wait.filter(|_| options.mode != Some(Mode::Observe)),
        decision,
    )?;

    if node.is_sure
        && job.is_first_rank()
        && claim.bare(&pool).is_some_and(|bare| grant.contexts < bare)
    {
        let (taken, total) = (grant.contexts, pool.total);
        decision.notices.push(format!(
            "on {}, {ranks} ranks share {taken} of the {total} hardware contexts",
            identity::host_name()
        ));
    }
    decision
        .settings
        .extend(claim.env(&grant, &pool, job.local_rank));
    // Which of libfabric's providers will run is not known yet, and each ignores the other's variables.
    for other in libraries
        .iter()
        .skip(1)
        .map(|library| claim_for(*library))
        .filter(|other| other.kept(&pool).is_none())
    {
        let same_count = Grant {
            groups: grant.groups.map(|_| grant.contexts),
            placement: Vec::new(),
            ..grant.clone()
        };
        decision
            .settings
            .extend(other.env(&same_count, &pool, None));
    }
    decision
        .settings
        .extend(hints.into_iter().filter(|_| libraries != [Library::Opx]));
    Some(())
}

/// Leaves Open MPI's btl/ofi out if it `must_go` and may. Otherwise returns it as an obstacle to sharing.
fn second_context(
    context: &Context,
    library: Library,
    must_go: bool,
    job: &Job,
    decision: &mut Decision,
) -> Option<(String, u64)> {
    if library == Library::Psm || !usage::has_second_context(context) {
        return None;
    }
    let Some((name, value)) = usage::without_second_context(context).filter(|_| must_go) else {
        return Some((
            "Open MPI's btl/ofi, which opens a second one for each rank".into(),
            2,
        ));
    };
    decision.notices.extend(job.is_first_rank().then(|| {
        format!("btl/ofi would take a second hardware context for each rank, so it is left out: {name}={value}")
    }));
    decision.settings.push((name, value));
    None
}

/// The local count that the library will go by, and the variables that it needs in order to know it.
/// None unless we know them exactly: without them a cap is ignored or fatal, and a wrong value is worse.
fn local_ranks(
    job: &Job,
    context: &Context,
    library: Library,
) -> Option<(u64, Vec<(String, String)>)> {
    let env = context.settings.env;
    for (rank, count) in [
        ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
        ("PSC_MPI_NODE_RANK", "PSC_MPI_PPN"),
    ] {
        if env.has(rank) && library != Library::Opx {
            return Some((
                env.number::<u16>(count).filter(|count| *count > 0)?.into(),
                Vec::new(),
            ));
        }
    }
    let ranks = job.local_ranks.filter(|ranks| {
        env.number("MPI_LOCALNRANKS")
            .is_none_or(|theirs: u64| theirs == *ranks)
    })?;
    let rank = job.local_rank.filter(|rank| *rank < ranks)?;
    Some((
        ranks,
        vec![set("MPI_LOCALRANKID", rank), set("MPI_LOCALNRANKS", ranks)],
    ))
}

struct Node<'a> {
    job: &'a Job,
    identity: Identity,
    ranks: u64,
    /// Whether the job surely takes contexts.
    is_sure: bool,
}

impl Node<'_> {
    fn is_first_to_note(&self, topic: &str) -> bool {
        match FOLDER
            .as_ref()
            .map(|folder| folder.write_note(&self.identity.job, topic, ""))
        {
            Some(Note::Ours) => true,
            Some(Note::Theirs(_)) => false,
            Some(Note::Unwritable) | None => self.job.local_rank == Some(0),
        }
    }

    fn fail(&self, finding: Finding, decision: &mut Decision) {
        if self.is_sure && self.is_first_to_note(finding.cause.id()) {
            let message = finding.message(
                &identity::host_name(),
                &format!("{} of this job", plural(self.ranks, "rank")),
            );
            FOLDER
                .as_ref()
                .inspect(|folder| folder.count_failure(&self.identity, finding.cause, &message));
            decision.failure = Some(message);
        }
    }

    /// The grant that the job's first rank on this node wrote down, which may be this rank.
    fn settle(
        &self,
        claim: &Claim,
        mut pool: Pool,
        reread: impl Fn() -> Option<Pool>,
        wait: Option<u32>,
        decision: &mut Decision,
    ) -> Option<Grant> {
        let unaffected_by_others = Pool {
            units: pool
                .units
                .iter()
                .map(|unit| Unit {
                    free: None,
                    ..unit.clone()
                })
                .collect(),
            free: None,
            ..pool.clone()
        };
        let planned = match claim.grant(&unaffected_by_others) {
            Ok(grant) => grant,
            Err(refusal) => {
                self.fail(
                    cause::too_many_ranks(
                        &pool.names(),
                        refusal.needed,
                        refusal.available,
                        &refusal.reason,
                        refusal.most_ranks,
                    ),
                    decision,
                );
                return None;
            }
        };
        // With nowhere to write, only a grant that ignores the free count is the same in every rank.
        let Some(folder) = FOLDER.as_ref() else {
            return Some(planned);
        };
        let topic = format!(
            "contexts-{:x}",
            text::fingerprint(format!("{} {planned:?}", self.ranks).as_bytes())
        );
        let theirs = |note: String| {
            serde_json::from_str(&note)
                .ok()
                .filter(|grant: &Grant| grant.groups != Some(0))
        };
        let deadline = Instant::now() + Duration::from_secs(wait.unwrap_or(0).into());
        loop {
            if let Some(note) = folder.note(&self.identity.job, &topic) {
                return theirs(note).or(Some(planned));
            }
            let grant = claim.grant(&pool).ok()?;
            let lacking = pool.free.filter(|free| *free < grant.contexts);
            if let Some(free) = lacking.filter(|_| Instant::now() < deadline) {
                if self.is_first_to_note("waiting") {
                    let needed = plural(grant.contexts, "hardware context");
                    crate::tell(&format!(
                        "node {} waits for {needed}; {free} are free",
                        identity::host_name()
                    ));
                }
                std::thread::sleep(POLL);
                pool = reread().unwrap_or(pool);
                continue;
            }
            return match folder.write_note(
                &self.identity.job,
                &topic,
                &serde_json::to_string(&grant).ok()?,
            ) {
                Note::Ours => {
                    if let Some(free) = lacking {
                        self.fail(
                            cause::used_up(
                                &pool.names(),
                                grant.contexts,
                                free,
                                pool.total,
                                &psm::holders(),
                            ),
                            decision,
                        );
                    }
                    Some(grant)
                }
                Note::Theirs(note) => theirs(note).or(Some(planned)),
                Note::Unwritable => Some(planned),
            };
        }
    }
}
