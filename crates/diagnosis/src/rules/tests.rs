//! The rules, on made-up evidence.

use super::ranking::diagnose;
use super::{rlimits, suspects};
use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Depth, Failure};
use qpguard_host::cgroup::{RdmaLimit, RdmaResource};
use qpguard_host::ledger::{Holding, JobReport, Level, ProcessReport, QpKind};
use qpguard_host::limits::{Limits, Origin, Rlimit};
use qpguard_host::netlink::AdapterUsage;
use qpguard_host::verbs::abi::DeviceAttr;
use qpguard_planner::driver::Driver;

fn refused(errno: i32) -> Failure {
    let mut device = DeviceAttr::default();
    device.max_qp = 262_144;
    Failure {
        verb: "ibv_create_qp",
        depth: Depth::Kernel,
        adapter: "mlx5_0".into(),
        device: Some(device),
        ..Failure::new(Attempt::Qp(None), Some(errno))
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
        is_live: true,
        is_memlock_known: true,
        is_launched: true,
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
         fix       run fewer ranks on each node\n"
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
            .ends_with("raise hca_object in outer")
    );
    assert_eq!(best(&refused(libc::ENOMEM), &evidence).0, Cause::Unknown);
}

#[test]
fn ranks_that_have_just_closed_the_adapter_may_have_held_its_doorbell_pages() {
    let failure = Failure {
        adapter: "mlx5_0".into(),
        ..Failure::new(Attempt::OpenDevice, Some(libc::ENOMEM))
    };
    let cause_with = |ranks| {
        let mut evidence = node_with_qps(0, 0);
        evidence.usage[0].open_contexts = Some(0);
        evidence.drivers.insert("mlx5_0".into(), Driver::Mlx5);
        evidence.doorbell_pages.insert("mlx5_0".into(), 512);
        let job = evidence.job.as_mut().unwrap();
        job.processes.resize_with(ranks, ProcessReport::default);
        best(&failure, &evidence).0
    };
    assert_eq!(cause_with(64), Cause::Uar);
    assert_eq!(cause_with(4), Cause::Unknown);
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
    assert_eq!(
        finding.details.last().unwrap().text,
        "locked memory is unlimited"
    );
}

fn on_mlx5(failure: Failure) -> Failure {
    let mut device = failure.device.unwrap();
    (device.vendor_id, device.vendor_part_id) = (0x02c9, 4123);
    Failure {
        device: Some(device),
        ..failure
    }
}

#[test]
fn on_mlx5_each_errno_that_the_firmware_gives_is_a_full_adapter_once_the_host_is_ruled_out() {
    for errno in [libc::ENOMEM, libc::EINVAL, libc::EAGAIN] {
        let found = best(&on_mlx5(refused(errno)), &node_with_qps(49_000, 48_000));
        assert_eq!(found, (Cause::QpLimit, Confidence::Likely), "{errno}");
    }
    let probe = Failure {
        may_be_probe: true,
        ..on_mlx5(refused(libc::EINVAL))
    };
    assert_eq!(best(&probe, &node_with_qps(2, 2)).0, Cause::Unknown);
    assert!(!probe.is_surely_exhaustion());
}

#[test]
fn an_on_demand_registration_that_is_to_be_tried_again_is_no_shortage() {
    let registration = |attempt| Failure {
        attempt,
        ..on_mlx5(refused(libc::EAGAIN))
    };
    assert!(!suspects::may_be_shortage(&registration(
        Attempt::OnDemandMemory
    )));
    assert!(suspects::may_be_shortage(&registration(Attempt::Memory {
        bytes: 1
    })));
}
