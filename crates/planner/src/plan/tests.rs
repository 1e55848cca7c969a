//! The planner's rules, on the cluster where openib ran 1,792 ranks and died at 3,584.

use super::choice::plan;
use super::outcome::{Plan, Restraint};
use super::request::Request;
use crate::cpu::Cpu;
use crate::fabric::{Fabric, Stated};
use crate::job::{Job, Unreached};
use crate::layout::Layout;
use crate::memory_budget::MemoryBudget;
use crate::policy::{Policy, Wanted};
use crate::stack::testing::TestJob;
use crate::transport::Transport;

const QUEUES: &str = "OMPI_MCA_btl_openib_receive_queues";

fn cluster(ranks: u64, max_qps: u64) -> TestJob {
    let stated = Stated {
        max_qps: Some(max_qps),
        ..Stated::default()
    };
    TestJob {
        fabric: Fabric::of(&stated, &[]),
        ..TestJob::new(ranks, 28)
    }
}

fn over(stack: &str) -> Policy {
    Policy {
        stack: stack.parse().ok(),
        ..Policy::default()
    }
}

fn wanting(value: Transport, is_explicit: bool, stack: &str) -> Policy {
    Policy {
        transport: Some(Wanted { value, is_explicit }),
        ..over(stack)
    }
}

fn plan_for(test: &TestJob, policy: &Policy) -> Plan {
    plan(Request {
        job: &Job::new(test.shape.ranks, Layout::RanksPerNode(test.shape.local)),
        launcher: None,
        program: &test.program,
        env: &test.env,
        fabric: &test.fabric,
        policy,
    })
}

fn settings(plan: &Plan) -> String {
    let words: Vec<String> = plan
        .settings()
        .variables()
        .iter()
        .map(ToString::to_string)
        .collect();
    words.join(" ")
}

#[test]
fn a_job_that_fits_is_left_alone() {
    let plan = plan_for(&cluster(1792, 262_144), &over("openib@1.10"));
    assert!(plan.fits_as_it_is());
    assert_eq!(settings(&plan), "");
    assert_eq!(
        super::largest::with(
            &plan.stacks[0].before.configuration,
            plan.limits,
            TestJob::new(1792, 28).shape
        ),
        2240
    );
}

#[test]
fn a_job_that_does_not_fit_gets_the_first_change_that_does() {
    let plan = plan_for(&cluster(3584, 262_144), &over("openib@1.10"));
    assert_eq!(
        settings(&plan),
        format!("{QUEUES}=S,12288,1024,1008,64:S,65536,1024,1008,64")
    );
    assert!(!plan.is_unfit());
}

#[test]
fn where_nothing_fits_the_nearest_low_risk_change_is_made() {
    let plan = plan_for(&cluster(3584, 1000), &over("openib@1.10"));
    assert_eq!(settings(&plan), format!("{QUEUES}=S,65536,1024,1008,64"));
    assert!(plan.is_unfit());
}

#[test]
fn the_users_setting_outranks_the_sites_transport_but_not_a_typed_one() {
    let job = cluster(3584, 1000).with("UCX_TLS=rc,self");
    let by_site = plan_for(&job, &wanting(Transport::Ud, false, "ucx"));
    assert_eq!(
        by_site.stacks[0].restraint,
        Some(Restraint::UsersSetting("UCX_TLS=rc,self".into()))
    );
    assert_eq!(settings(&by_site), "");
    assert_eq!(
        settings(&plan_for(&job, &wanting(Transport::Ud, true, "ucx"))),
        "UCX_TLS=ud,self"
    );
}

#[test]
fn a_program_that_spawns_is_left_alone() {
    let mut job = cluster(3584, 262_144);
    job.program.spawns = true;
    let plan = plan_for(&job, &over("openib"));
    assert_eq!(
        plan.stacks[0].restraint,
        Some(Restraint::Unreached(Unreached::CanSpawn))
    );
    assert_eq!(settings(&plan), "");
}

#[test]
fn a_transport_is_missing_only_if_no_stack_has_it() {
    let job = cluster(3584, 262_144);
    let over_openib = plan_for(&job, &wanting(Transport::Dc, true, "openib"));
    assert_eq!(
        over_openib.missing_transport.unwrap(),
        "--transport dc: openib has no dc; it has rc, ud"
    );
    assert_eq!(
        plan_for(&job, &wanting(Transport::Dc, true, "")).missing_transport,
        None
    );
}

#[test]
fn a_guess_is_unfit_only_if_no_stack_fits() {
    let some_fit = plan_for(&cluster(3584, 1000), &Policy::default());
    assert!(
        some_fit
            .stacks
            .iter()
            .any(|stack| !stack.after().fits(some_fit.limits))
    );
    assert!(!some_fit.is_unfit());
    assert!(plan_for(&cluster(3584, 10), &Policy::default()).is_unfit());
}

#[test]
fn a_hazard_to_the_program_rules_a_change_out_unless_the_transport_is_typed() {
    use crate::program::Feature;
    use crate::stack::Hazard;
    for (stack, ranks, feature, hazard, cure) in [
        (
            "ucx",
            224,
            Feature::OneSidedCalls,
            Hazard::Datagrams,
            Transport::Ud,
        ),
        (
            "libfabric",
            1792,
            Feature::Daos,
            Hazard::SharedReceives,
            Transport::Rc,
        ),
    ] {
        let mut test = cluster(ranks, if stack == "ucx" { 2000 } else { 262_144 });
        test.fabric.default_memory = Some(MemoryBudget::half_of(16 << 30, 28));
        assert_ne!(settings(&plan_for(&test, &over(stack))), "");

        test.program.features.insert(feature);
        for policy in [over(stack), wanting(cure, false, stack)] {
            let held_back = plan_for(&test, &policy);
            assert_eq!(settings(&held_back), "");
            assert_eq!(
                held_back.stacks[0].restraint,
                Some(Restraint::Hazard(hazard))
            );
        }
        assert_ne!(settings(&plan_for(&test, &wanting(cure, true, stack))), "");
    }
}

#[test]
fn only_a_stated_memory_budget_moves_a_job_to_ud() {
    let mut test = cluster(1792, 262_144);
    test.fabric.default_memory = Some(MemoryBudget::half_of(28 * (5 << 20), 28));
    let by_default = plan_for(&test, &over("ucx"));
    assert!(by_default.is_unfit() && !settings(&by_default).contains("UCX_TLS"));

    test.fabric.limits.memory = by_default.limits.memory;
    test.fabric.has_memory_budget = true;
    assert!(settings(&plan_for(&test, &over("ucx"))).contains("UCX_TLS=^dc_mlx5"));
}

#[test]
fn a_memlock_limit_changes_a_job_only_if_no_node_could_help_itself() {
    let under = |ranks, mebibytes: u64| {
        let mut test = cluster(ranks, 262_144);
        test.fabric.has_dc = Some(true);
        test.fabric.cpu = Some(Cpu::OtherX86);
        test.fabric.limits.locked = mebibytes << 20;
        settings(&plan_for(&test, &over("ucx@1.13")))
    };
    const COPYING: &str = "UCX_MAX_RNDV_RAILS=0 UCX_ZCOPY_THRESH=inf";
    // It might work as it is, so it is never slowed.
    assert_eq!(under(56, 128), "");
    assert_eq!(under(16, 64), "");
    assert_eq!(under(56, 64), COPYING);
    assert_eq!(under(224, 8), format!("UCX_NUM_EPS=257 {COPYING}"));
    // Nothing can help.
    assert_eq!(under(224, 1), "");
}

#[test]
fn a_job_on_one_node_or_over_tcp_never_has_its_messages_copied() {
    for (ranks, setting) in [(28, ""), (56, "UCX_NET_DEVICES=eth0")] {
        let mut test = cluster(ranks, 262_144).with(setting);
        test.fabric.limits.locked = 32 << 20;
        assert_eq!(settings(&plan_for(&test, &over("ucx@1.13"))), "");
    }
}

#[test]
fn a_job_that_keeps_rc_and_copies_is_asked_for_with_rc() {
    let mut test = cluster(112, 262_144);
    test.fabric.limits.locked = 200 << 20;
    let plan = plan_for(&test, &over("ucx@1.18"));
    assert_eq!(plan.transport_to_ask_for(), Some(Transport::Rc));
}

#[test]
fn a_stack_with_no_remedy_that_may_still_start_is_warned_of() {
    let mut test = cluster(56, 262_144);
    test.fabric.limits.locked = 8 << 20;
    assert!(plan_for(&test, &over("mvapich2")).is_unfit());
}
