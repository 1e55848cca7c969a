//! Logs in the shapes that users have reported.

use super::scan::Scanner;
use super::weigh::{Explanation, weigh};

fn explain(log: &[u8]) -> Vec<Explanation> {
    let mut scanner = Scanner::default();
    scanner.read(log).unwrap();
    weigh(&scanner)
}

/// Such as `qp-limit certain`, best first.
fn ranked(log: impl AsRef<[u8]>) -> Vec<String> {
    explain(log.as_ref())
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

fn ids(log: &str) -> Vec<&'static str> {
    explain(log.as_bytes())
        .iter()
        .map(|found| found.cause.id())
        .collect()
}

#[test]
fn each_library_and_driver_is_read_for_its_facts() {
    let firmware = "[81.5] mlx5_core 0000:3b:00.0: mlx5_cmd_out_err:808:(pid 911): ";
    let cases = [
        (format!("{firmware}CREATE_MKEY(0x200) op_mod(0x0) failed, status limits exceeded(0x8), syndrome (0x1)\n\
            infiniband mlx5_1: reg_create:9:(pid 911): create mkey failed"), "mr-limit"),
        (format!("{firmware}CREATE_DCT(0x710) op_mod(0x0) failed, status no resources(0xf), syndrome (0x1)"), "qp-limit"),
        (format!("{firmware}CREATE_CQ(0x400) op_mod(0x0) failed, status limits exceeded(0x8), syndrome (0x1)"), "queue-limit"),
        ("infiniband efa_0: Failed to process command REG_MR (opcode 7) comp_status 1 err -12".into(), "mr-limit"),
        ("UCX ERROR FAILED TO CREATE UD QP TX wr:64 sge:2: No space left on device".into(), "qp-limit"),
        ("dv.c:7 UCX  ERROR mlx5dv_devx_obj_create(DCT) failed, syndrome 0: Invalid argument".into(), "qp-limit"),
        ("dv.c:7 UCX  ERROR mlx5dv_devx_obj_create(RMP) failed on mlx5_2, syndrome 0x7: Remote I/O error".into(), "queue-limit"),
        ("UCX  ERROR mlx5dv_devx_alloc_uar(device=mlx5_0, flags=0x1) failed: Operation not supported".into(), "uar"),
        ("UCX  ERROR mlx5dv_devx_umem_reg(size=8192) failed: Cannot allocate memory : Please set max locked \
            memory (ulimit -l) to 'unlimited' (current: 64 kbytes)".into(), "memlock"),
        ("UCX  ERROR ibv_reg_mr(address=0x10, length=512, access=0xf) failed: Resource temporarily unavailable".into(), "mr-limit"),
        ("UCX  ERROR mmap(size=8192) failed: Cannot allocate memory".into(), "map-count"),
        ("sock.c:4 UCX  ERROR socket() failed: the maximal number of files that could be opened simultaneously was \
            reached, try to increase the limit by setting the max open files limit (ulimit -n)".into(), "open-files"),
        ("libfabric:5:6::cxi:core:onload():7<warn> nid9: RXC (0x1:2) PtlTE 3:[Fatal] LE resources not recovered \
            during flow control".into(), "cxi-match"),
        ("libfabric:5:6:verbs:ep_ctrl:vrb_ep_enable():7<warn> rdma_create_qp failed: 12\n\
            libfabric:5:6:ofi_rxm:ep_ctrl:open():8<warn> fi_enableCannot allocate memory (-12)".into(), "qp-limit"),
        ("gpu3:7:8 [1] wrap.c:1 NCCL WARN Call to ibv_create_qp failed\n\
            gpu3:7:9 [2] wrap.c:2 NCCL WARN Call to ibv_create_cq failed".into(), "memlock"),
        ("src/ibrc.cpp:31: NULL value qp creation failed".into(), "qp-limit"),
        ("node7:rank2: Unable to create SRQ on mlx5_0: Too many open files".into(), "open-files"),
        ("Open MPI failed an OFI Libfabric library call (fi_endpoint).  This is\nunusual.\n\n  Local host: a\n  \
            Error: Too many open files (24)".into(), "open-files"),
        ("slurmstepd: error: Detected 2 oom_kill events in StepId=5.0.".into(), "node-memory"),
    ];
    for (log, expected) in cases {
        assert_eq!(ids(&log).first(), Some(&expected), "{log}");
    }
}

#[test]
fn an_errno_counts_in_any_spelling() {
    let expected = ids("ibv_create_qp failed: Resource temporarily unavailable");
    assert_eq!(expected, ["qp-limit", "cgroup-limit"]);
    for spelling in [
        "EAGAIN",
        "errno=11",
        "errno: 11",
        "Error: 11",
        "RC: -11",
        "[-11]",
        "err(-11)",
        "status -11",
    ] {
        assert_eq!(
            ids(&format!("Could not create the QP, {spelling}")),
            expected,
            "{spelling}"
        );
    }
    assert_eq!(
        ids("Failed to create qp for rank 11 on node-11"),
        ids("Failed to create qp")
    );
}

#[test]
fn what_the_log_excludes_is_not_listed() {
    let refused = "UCX ERROR ibv_reg_mr(address=0x10, length=512) failed: Cannot allocate memory\n";
    let on = |adapter| {
        ids(&format!(
            "{refused}UCX ERROR failed to register address 0x10 on md[1]={adapter}: Input/output error"
        ))
    };
    assert!(on("mlx4_0").contains(&"mtt") && !on("mlx4_0").contains(&"mr-limit"));
    assert!(on("mlx5_0").contains(&"mr-limit") && !on("mlx5_0").contains(&"mtt"));
    assert_eq!(
        ids(&format!(
            "max locked memory (kbytes, -l) unlimited\n{refused}"
        ))[0],
        "mr-limit"
    );

    let on_efa =
        ids("libfabric:1:2::efa:mr:reg():3<warn> Unable to register MR: Cannot allocate memory");
    assert!(
        on_efa.contains(&"mr-limit") && !on_efa.contains(&"qp-limit") && !on_efa.contains(&"mtt")
    );
    assert_eq!(
        ids("rc.c:9 UCX  ERROR failed to create qp: Invalid argument"),
        ["bad-attribute", "qp-limit"]
    );
    assert_eq!(
        ids("UCX ERROR failed to create qp on mlx4_0: Invalid argument"),
        ["bad-attribute"]
    );
    let without_adapter = "a:rank0: PSM3 can't open nic unit: 0 (err=23)\n\
        create_vni_context(9): OFI endpoint open failed (init.c:9:create_vni_context:Cannot allocate memory)";
    assert_eq!(ids(without_adapter), ["unknown"]);
}

#[test]
fn failures_of_other_things_are_passed_over() {
    for log in [
        "UCX ERROR shmget(size=9 flags=0x1) for mm_recv_desc failed: No space left on device\n\
         UCX ERROR Failed to allocate memory pool (name=mm_recv_desc) chunk: Out of memory",
        "UCX ERROR ibv_reg_mr(address=0x10, length=512) failed: Bad address\n\
         UCX ERROR failed to register address 0x10 (cuda) length 512 on md[1]=mlx5_0: Input/output error",
        "NCCL WARN Call to ibv_modify_qp failed with 110 Connection timed out",
        "NCCL WARN NET/IB : Got completion from peer 3 with error 12, opcode 0, qp 7",
        "libfabric:1:2::efa:core:open():3<info> ibv_create_qp failed with sl 8, errno: 22",
        "libfabric:1:2::cxi:core:cb():3<warn> RXC (0x1:2) PtlTE 3: Append err, priority LE exhaustion",
        "UCX  DEBUG mlx5_0: ibv_create_cq() failed: Cannot allocate memory",
        "mlx5_core 0000:3b:00.0: ACCESS_REG(0x805) op_mod(0x1) failed, status bad parameter(0x3)",
        "Creating the QP for step 4\n[12:00] relative error 1e-9",
        "max locked memory (kbytes, -l) 64",
        "Creating QP 12 of 64: ok, error count 0\nqp create test: 0 failures",
        "Creating QP with mtu 4096\ntotal energy error 1e-9",
        "cannot open device /dev/nvidia0",
        "oom_kill 0\nCUDA out of memory. Killing worker 3",
        "[cm_qp_conn_create] Failed to modify QP to RTR",
    ] {
        assert_eq!(ids(log), [""; 0], "{log}");
    }
}

#[test]
fn neither_a_hosts_name_nor_a_harmless_warning_hides_a_failure() {
    let expected = ids(UCX_CQ);
    assert_eq!(ids(&UCX_CQ.replace("n1", "gpu-query-1")), expected);
    assert_eq!(
        ids(&format!("there are no active ports detected\n{UCX_CQ}")),
        expected
    );
}

#[test]
fn colour_codes_change_nothing() {
    let coloured = "\x1b[1;31mUnable\x1b[0m to \x1b[1mcreate QP\x1b[0m";
    assert_eq!(
        explain(coloured.as_bytes()),
        explain(b"Unable to create QP")
    );
}

#[test]
fn the_nul_after_a_help_text_of_open_mpi_5_changes_nothing() {
    let quotes = |log: String| -> Vec<String> {
        let evidence = explain(log.as_bytes())
            .into_iter()
            .flat_map(|found| found.evidence);
        evidence.map(|quote| quote.line).collect()
    };
    // Without its errno the first line might go on in the second, were that not a record of its own.
    let cut_short = "[n1:7] ibv_create_qp failed\n";
    let unrelated = "[n1:8] no room for the output: Cannot allocate memory\n";
    for (before, after) in [("-----\n", UCX_CQ), (cut_short, unrelated)] {
        let clean = quotes(format!("{before}{after}"));
        assert!(!clean.is_empty());
        assert_eq!(quotes(format!("{before}\0{after}")), clean);
    }
}

#[test]
fn the_fix_never_advises_what_the_job_does_or_cannot_do() {
    let fix = |log: &str| explain(log.as_bytes()).swap_remove(0).fix;
    assert!(fix(OPENIB).starts_with("run the job as `mpirun qpguard ./app`"));
    let wrapped = fix(&format!(
        "qpguard: over openib, this job's 9 ranks could need 90 queue pairs\n{OPENIB}"
    ));
    let pytorch = fix("NCCL WARN Call to ibv_create_qp failed with error Cannot allocate memory");
    assert!(!wrapped.contains("mpirun") && !pytorch.contains("mpirun"));
    assert!(pytorch.contains("NCCL_IB_QPS_PER_CONNECTION=1"));
}

#[test]
fn a_long_line_is_quoted_short_around_its_failure() {
    let line = format!(
        "{} ibv_create_qp failed {}",
        "é".repeat(150),
        "z".repeat(300)
    );
    let quote = &explain(line.as_bytes())[0].evidence[0].line;
    assert!(
        quote.contains("ibv_create_qp failed") && quote.chars().count() < 200,
        "{quote}"
    );
}

#[test]
fn an_ambiguous_line_lists_its_causes() {
    assert_eq!(
        ranked("vm.4can't open /dev/ipath, network down (err=26)"),
        ["psm-contexts possible", "link-down possible"]
    );
    assert_eq!(
        ranked(OPENIB)[..3],
        ["qp-limit possible", "memlock possible", "uar possible"]
    );
    assert_eq!(
        ranked("mlx5dv_devx_obj_create(QP) failed, syndrome 0: Cannot allocate memory")[0],
        "qp-limit likely"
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
                explain(mailed.as_bytes())[0].evidence[0].copies,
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
    let found = explain(&(0..10_000).flat_map(copy).collect::<Vec<_>>()[..]);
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
        ranked(UCX_CQ)
    );
}
