//! Logs in the shapes that users have reported.

use super::weigh::explain;

/// Such as `qp-limit certain`, best first.
fn ranked(log: impl AsRef<[u8]>) -> Vec<String> {
    explain(log.as_ref())
        .unwrap()
        .iter()
        .map(|found| format!("{} {}", found.cause.id(), found.confidence.name()))
        .collect()
}

const OPENIB: &str = "A process failed to create a queue pair. This usually means either\n";
const DMESG: &str = "mlx5_core 0000:02:00.0: CREATE_QP(0x500) op_mod(0x0) failed, \
     status bad resource(0x5), syndrome (0x65b500)\n";
const UCX_CQ: &str =
    "[1.2] [n1:7] ib_iface.c:1 UCX  ERROR ibv_create_cq(cqe=4096) failed: Cannot allocate memory\n";
const PSM2: &str = "n1.7PSM2 can't open hfi unit: -1 (err=23)\n";

#[test]
fn reports_from_the_field() {
    let cases = [
        (format!("{OPENIB}{DMESG}"), "qp-limit likely"),
        (UCX_CQ.into(), "memlock likely"),
        (
            "[0] DAPL startup: RLIMIT_MEMLOCK too small".into(),
            "memlock certain",
        ),
        (
            "rdma_create_qp: Cannot allocate memory (12)\n\
             CREATE_QP(0x500) op_mod(0x0) failed, status limits exceeded(0x8)"
                .into(),
            "qp-limit certain",
        ),
        (
            format!(
                "hfi_userinit_internal: assign_context command failed: \
                 Device or resource busy\n{PSM2}"
            ),
            "psm-contexts certain",
        ),
        (
            format!("hfi_userinit: assign_context command failed: Interrupted system call\n{PSM2}"),
            "unknown likely",
        ),
        (
            "ibv_open_device(mlx5_0) failed: Cannot allocate memory\n\
             ALLOC_UAR(0x802) op_mod(0x0) failed, status limits exceeded(0x8)"
                .into(),
            "uar certain",
        ),
        (
            "failed to create RC QP TX wr:256 sge:5 inl:64: \
             Resource temporarily unavailable"
                .into(),
            "cgroup-limit likely",
        ),
        (
            "wireup.c:1384 Fatal: endpoint reconfiguration not supported yet".into(),
            "settings-split likely",
        ),
        (
            "qpguard: [map-count] node n1 (rank 0, ibv_create_qp: Cannot allocate memory)".into(),
            "map-count certain",
        ),
    ];
    for (log, expected) in cases {
        assert_eq!(ranked(&log), [expected], "{log}");
    }
}

#[test]
fn an_ambiguous_line_lists_its_causes() {
    assert_eq!(
        ranked("vm.4can't open /dev/ipath, network down (err=26)"),
        ["psm-contexts possible", "link-down possible"]
    );
    assert_eq!(
        ranked(OPENIB)[..3],
        [
            "qp-limit possible",
            "memlock possible",
            "node-memory possible"
        ]
    );
    assert_eq!(
        ranked("mlx5dv_devx_obj_create(QP) failed, syndrome 0: Cannot allocate memory")[0],
        "unknown possible"
    );
}

#[test]
fn memlock_is_not_blamed_when_it_is_unlimited() {
    let blamed = "The OpenFabrics (openib) BTL failed to initialize while trying to\n\
        allocate some locked memory.\n  Function: ibv_create_srq()\n";
    assert_eq!(
        ranked(format!("{blamed}  Memlock limit: 65536"))[0],
        "memlock likely"
    );
    let found = ranked(format!("{blamed}  Memlock limit: unlimited"));
    assert!(
        !found.is_empty() && found.iter().all(|found| !found.contains("memlock")),
        "{found:?}"
    );
}

#[test]
fn harmless_lines_are_passed_over() {
    assert!(
        ranked(
            "libfabric:verbs:fabric: ibv_create_qp: Invalid argument(22)\n\
             UCX DEBUG ibv_reg_mr(0x7f, 4096) took 1 ms\n"
        )
        .is_empty()
    );
}

#[test]
fn mail_quoting_and_wrapping_at_any_space_change_nothing() {
    for message in [DMESG, UCX_CQ, OPENIB] {
        for (at, _) in message.match_indices(' ') {
            let mailed = format!(
                "> earlier\r\n> {}\r\n> {}",
                &message[..at],
                &message[at + 1..]
            );
            assert_eq!(ranked(&mailed), ranked(message), "{mailed}");
            assert_eq!(
                explain(mailed.as_bytes()).unwrap()[0].evidence[0].copies,
                1,
                "{mailed}"
            );
        }
    }
}

#[test]
fn copies_are_one_finding_however_the_blocks_fall() {
    let copy = |rank: usize| {
        [
            &b"\xff\xfe\0 rank "[..],
            format!("{rank}: {OPENIB}").as_bytes(),
        ]
        .concat()
    };
    let found = explain(&(0..10_000).flat_map(copy).collect::<Vec<_>>()[..]).unwrap();
    assert_eq!(
        found[0]
            .evidence
            .iter()
            .map(|quote| quote.copies)
            .collect::<Vec<_>>(),
        [10_000]
    );
    assert_eq!(
        ranked([vec![b'x'; 3 << 20], UCX_CQ.into()].concat()),
        ["memlock likely"]
    );
}
