//! The rules, on made-up evidence.

use super::ranking::diagnose;
use super::rlimits;
use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Failure};
use qpguard_host::cgroup::{RdmaLimit, RdmaResource};
use qpguard_host::ledger::{Holding, JobReport, Level, QpKind};
use qpguard_host::limits::{Limits, Origin, Rlimit};
use qpguard_host::netlink::AdapterUsage;
use qpguard_host::verbs::abi::DeviceAttr;

fn refused(errno: i32) -> Failure {
    let mut device = DeviceAttr::default();
    device.max_qp = 262_144;
    Failure {
        verb: "ibv_create_qp",
        errno,
        attempt: Attempt::Qp(None),
        firmware: None,
        adapter: "mlx5_0".into(),
        device: Some(device),
    }
}

fn node_with_qps(all: u64, job: u64) -> Evidence {
    let holding = Holding {
        adapter: "mlx5_0".into(),
        kind: QpKind::Rc,
        qps: Level {
            current: job,
            peak: job,
        },
    };
    Evidence {
        program: "./app".into(),
        usage: vec![AdapterUsage {
            adapter: "mlx5_0".into(),
            qps: all,
            open_contexts: None,
        }],
        job: Some(JobReport {
            holdings: vec![holding],
            ..JobReport::default()
        }),
        limits: Limits {
            free_memory: Some(61 << 30),
            ..Limits::default()
        },
        ..Evidence::default()
    }
}

fn best(failure: &Failure, evidence: &Evidence) -> (Cause, Confidence) {
    let finding = diagnose(failure, evidence);
    (finding.cause, finding.confidence)
}

#[test]
fn a_full_adapter_gives_the_designed_message() {
    let failure = refused(libc::ENOMEM);
    let message = diagnose(&failure, &node_with_qps(261_935, 261_420))
        .message("r3735", &failure.circumstance(Some(1207)));
    assert_eq!(
        message,
        "qpguard: [qp-limit] node r3735 is out of queue pairs on mlx5_0 \
         (rank 1207, ibv_create_qp: Cannot allocate memory)\n  \
         in use    261,935 of 262,144: this job 261,420, other jobs and the kernel 515\n  \
         ruled out locked memory is unlimited; 61 GiB of memory is free\n  \
         fix       run the job as `mpirun qpguard ./app`, which picks settings that fit\n"
    );
}

#[test]
fn an_adapter_that_stops_at_half_its_reported_limit_is_likely_full() {
    assert_eq!(
        best(&refused(libc::ENOMEM), &node_with_qps(130_763, 130_000)),
        (Cause::QpLimit, Confidence::Likely)
    );
}

#[test]
fn enomem_far_below_every_limit_is_unknown() {
    assert_eq!(
        best(&refused(libc::ENOMEM), &node_with_qps(49_000, 48_000)).0,
        Cause::Unknown
    );
}

#[test]
fn the_fullest_cgroup_is_named_but_only_for_its_own_errno() {
    let limit = |max, file: &str| RdmaLimit {
        adapter: "mlx5_0".into(),
        resource: RdmaResource::Objects,
        max,
        current: Some(170),
        file: file.into(),
    };
    let evidence = Evidence {
        cgroup: vec![limit(900, "inner"), limit(170, "outer")],
        ..node_with_qps(50, 50)
    };
    assert_eq!(
        best(&refused(libc::EAGAIN), &evidence),
        (Cause::CgroupLimit, Confidence::Certain)
    );
    assert!(
        diagnose(&refused(libc::EAGAIN), &evidence)
            .fix
            .ends_with("hca_object raised in outer")
    );
    assert_eq!(best(&refused(libc::ENOMEM), &evidence).0, Cause::Unknown);
}

fn registering(bytes: u64) -> Failure {
    Failure {
        attempt: Attempt::Memory { bytes },
        ..refused(libc::ENOMEM)
    }
}

fn under(limits: Limits) -> Evidence {
    Evidence {
        limits,
        ..node_with_qps(50, 50)
    }
}

#[test]
fn memlock_is_blamed_only_when_the_request_does_not_fit_under_it() {
    let low = Limits {
        memlock: Rlimit {
            soft: Some(8 << 20),
            hard: Some(8 << 20),
        },
        pinned: Some(1 << 20),
        ..Limits::default()
    };
    assert_eq!(
        best(&registering(8 << 20), &under(low.clone())),
        (Cause::Memlock, Confidence::Certain)
    );
    assert_eq!(
        best(&registering(1 << 20), &under(low.clone())).0,
        Cause::Unknown
    );
    assert_eq!(
        best(&refused(libc::ENOMEM), &under(low.clone())).0,
        Cause::Unknown
    );
    assert_eq!(
        best(
            &registering(8 << 20),
            &under(Limits {
                may_lock_any: true,
                ..low
            })
        )
        .0,
        Cause::Unknown
    );
}

#[test]
fn an_inherited_limit_names_its_daemon_and_setting() {
    let fix = |origin| {
        rlimits::MEMLOCK.fix(
            Rlimit {
                soft: Some(65536),
                hard: Some(65536),
            },
            origin,
        )
    };
    assert!(
        fix(Origin::Slurm).contains("LimitMEMLOCK=infinity in slurmd.service")
            && fix(Origin::Slurm).contains("PropagateResourceLimitsExcept=MEMLOCK")
    );
    assert!(
        fix(Origin::GridEngine).contains("sge_execd: add H_MEMORYLOCKED=infinity to execd_params")
    );
    assert!(fix(Origin::Container).contains("--ulimit memlock=-1:-1"));
    assert!(!fix(Origin::Login).contains("soft limit"));
}

#[test]
fn a_node_without_memory_is_not_out_of_queue_pairs() {
    let finding = diagnose(
        &refused(libc::ENOMEM),
        &under(Limits {
            free_memory: Some(20 << 20),
            ..Limits::default()
        }),
    );
    assert_eq!(finding.cause, Cause::NodeMemory);
    assert!(
        finding
            .details
            .iter()
            .all(|detail| detail.label != "or else")
    );
    assert_eq!(
        finding.details.last().unwrap().text,
        "locked memory is unlimited"
    );
}
