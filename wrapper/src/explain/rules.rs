//! The libraries' and the kernel's error lines, and what each can mean.

use qpguard_node::causes::Cause::{self, *};
use qpguard_node::causes::Confidence::{self, *};

pub type Meaning = &'static [(Cause, Confidence)];

#[derive(Debug)]
pub struct Rule {
    pub phrase: &'static str,
    /// The first entry whose text is also in the line gives the meaning. An empty text is in every line.
    pub cases: &'static [(&'static str, Meaning)],
    /// A cause that this line disproves.
    pub rules_out: Option<Cause>,
}

pub const fn rule(phrase: &'static str, cases: &'static [(&'static str, Meaning)]) -> Rule {
    Rule {
        phrase,
        cases,
        rules_out: None,
    }
}

const NO_MEMORY: &str = "Cannot allocate memory";
const TRY_AGAIN: &str = "temporarily unavailable";
const INVALID: &str = "Invalid argument";
const NO_DESCRIPTOR: &str = "Too many open files";

const QP_WITH_ENOMEM: Meaning = &[
    (QpLimit, Possible),
    (Memlock, Possible),
    (NodeMemory, Possible),
    (MapCount, Possible),
];
const QP_WITH_ANY_ERROR: Meaning = &[
    (QpLimit, Possible),
    (Memlock, Possible),
    (NodeMemory, Possible),
    (CgroupLimit, Possible),
    (BadAttribute, Possible),
];
const REGISTRATION: Meaning = &[
    (Memlock, Possible),
    (NodeMemory, Possible),
    (MapCount, Possible),
    (Mtt, Possible),
];
const BY_CGROUP: (&str, Meaning) = (TRY_AGAIN, &[(CgroupLimit, Likely)]);
const BY_DESCRIPTORS: (&str, Meaning) = (NO_DESCRIPTOR, &[(OpenFiles, Certain)]);
const BY_ATTRIBUTE: (&str, Meaning) = (INVALID, &[(BadAttribute, Likely)]);

/// For a line that says that a QP could not be made, and may or may not give the error.
pub const QP_FAILED: &[(&str, Meaning)] = &[
    (NO_MEMORY, QP_WITH_ENOMEM),
    BY_CGROUP,
    BY_ATTRIBUTE,
    ("", QP_WITH_ANY_ERROR),
];
/// For a verb's bare name, which a healthy run's debugging output has too. EINVAL is libfabric's probing.
const QP_VERB: &[(&str, Meaning)] = &[
    (NO_MEMORY, QP_WITH_ENOMEM),
    BY_CGROUP,
    ("(22)", &[]),
    BY_ATTRIBUTE,
    ("failed", QP_WITH_ANY_ERROR),
];
const QUEUE_VERB: &[(&str, Meaning)] = &[
    (NO_MEMORY, &[(Memlock, Likely)]),
    BY_CGROUP,
    BY_ATTRIBUTE,
    BY_DESCRIPTORS,
];
const MEMORY_VERB: &[(&str, Meaning)] = &[(NO_MEMORY, REGISTRATION), BY_CGROUP];
pub const MEMORY_FAILED: &[(&str, Meaning)] = &[BY_CGROUP, ("", REGISTRATION)];
pub const SPLIT: &[(&str, Meaning)] = &[("", &[(SettingsSplit, Likely)])];
const NO_CONTEXT: &[(&str, Meaning)] = &[("", &[(PsmContexts, Certain)])];
const CONTEXT_OR_LINK: &[(&str, Meaning)] =
    &[("", &[(PsmContexts, Possible), (LinkDown, Possible)])];

/// Those of the kernel, rdma-core, PSM and NCCL. Each MPI stack has its own beside its cost model.
pub const COMMON: &[Rule] = &[
    rule(
        "CREATE_QP(0x500)",
        &[
            ("limits exceeded", &[(QpLimit, Certain)]),
            ("bad resource(", &[(QpLimit, Likely)]),
            ("no resources", &[(QpLimit, Likely)]),
            ("bad parameter", &[(BadAttribute, Likely)]),
        ],
    ),
    rule(
        "ALLOC_UAR(0x802)",
        &[
            ("limits exceeded", &[(Uar, Certain)]),
            ("failed", &[(Uar, Likely)]),
        ],
    ),
    rule("Out of memory: Kill", &[("", &[(NodeMemory, Likely)])]),
    rule("oom-kill", &[("", &[(NodeMemory, Likely)])]),
    rule("ibv_create_qp", QP_VERB),
    rule("rdma_create_qp", QP_VERB),
    rule("mlx5dv_create_qp", QP_VERB),
    rule("ibv_create_cq", QUEUE_VERB),
    rule(
        "ibv_create_srq",
        &[
            (NO_MEMORY, &[(Memlock, Possible), (NodeMemory, Possible)]),
            BY_CGROUP,
            BY_ATTRIBUTE,
        ],
    ),
    rule("ibv_reg_mr", MEMORY_VERB),
    rule(
        "ibv_open_device",
        &[
            (
                NO_MEMORY,
                &[(Uar, Possible), (Memlock, Possible), (NodeMemory, Possible)],
            ),
            BY_CGROUP,
            BY_DESCRIPTORS,
        ],
    ),
    rule("ibv_create_comp_channel", &[BY_DESCRIPTORS]),
    rule(
        "RLIMIT_MEMLOCK",
        &[
            ("too small", &[(Memlock, Certain)]),
            ("bytes", &[(Memlock, Likely)]),
        ],
    ),
    rule("Unable to create QP", QP_FAILED),
    rule("Failed to create QP", QP_FAILED),
    rule(
        "assign_context command failed",
        &[
            ("resource busy", &[(PsmContexts, Certain)]),
            (
                "Network is down",
                &[(PsmContexts, Possible), (LinkDown, Possible)],
            ),
        ],
    ),
    // A profiler's signal, not a shortage, though the library's next line is the same.
    Rule {
        rules_out: Some(PsmContexts),
        ..rule(
            "command failed: Interrupted system call",
            &[("", &[(Unknown, Likely)])],
        )
    },
    rule("/dev/ipath, network down", CONTEXT_OR_LINK),
    rule("can't open hfi unit", CONTEXT_OR_LINK),
    rule("was unable to open an endpoint", CONTEXT_OR_LINK),
    rule("No free InfiniPath contexts", NO_CONTEXT),
    rule("No free contexts could be obtained", NO_CONTEXT),
    rule("subcontext count exceeded", NO_CONTEXT),
    rule("is less than allowed context", NO_CONTEXT),
    rule("Incompatible settings for PSM2_MAX_CONTEXTS", NO_CONTEXT),
    rule(
        "initialization failure on /dev/ipath",
        &[("", &[(PsmContexts, Possible)])],
    ),
    rule(
        "Unable to open a context on HFI",
        &[("", &[(PsmContexts, Likely)])],
    ),
    rule(
        "active HFI device, unable to open",
        &[("", &[(PsmContexts, Likely)])],
    ),
    rule("no active ports detected", &[("", &[(LinkDown, Likely)])]),
];
