//! The error lines of the kernel and the libraries, and what each can mean.

use crate::cause::Cause::{self, *};
use crate::cause::Confidence::{self, *};

/// The causes that a line allows.
pub type Meaning = &'static [(Cause, Confidence)];
/// A text that a line may also hold, and what the line then means.
pub type Case = (&'static str, Meaning);

#[derive(Debug)]
pub struct Phrase {
    pub text: &'static str,
    /// The first that matches gives the meaning.
    pub cases: &'static [Case],
    /// A cause that this line disproves.
    pub rules_out: Option<Cause>,
}

const fn phrase(text: &'static str, cases: &'static [Case]) -> Phrase {
    Phrase {
        text,
        cases,
        rules_out: None,
    }
}

/// The text of a case that matches every line.
pub const ALWAYS: &str = "";
/// The text of a case that says no more than that there was an error.
pub const FAILED: &str = "failed";
const NO_MEMORY: &str = "Cannot allocate memory";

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
const HARMLESS: Meaning = &[];

const BY_CGROUP: Case = ("temporarily unavailable", &[(CgroupLimit, Likely)]);
const BY_DESCRIPTORS: Case = ("Too many open files", &[(OpenFiles, Certain)]);
const BY_ATTRIBUTE: Case = ("Invalid argument", &[(BadAttribute, Likely)]);

/// For a line that says that a QP could not be made, and may or may not give the error.
const QP_FAILED: &[Case] = &[
    (NO_MEMORY, QP_WITH_ENOMEM),
    BY_CGROUP,
    BY_ATTRIBUTE,
    (ALWAYS, QP_WITH_ANY_ERROR),
];
/// For a verb's own name, which a healthy run's debugging output has too. `(22)` is libfabric's way
/// to write the EINVAL of its probes.
const QP_VERB: &[Case] = &[
    (NO_MEMORY, QP_WITH_ENOMEM),
    BY_CGROUP,
    ("(22)", HARMLESS),
    BY_ATTRIBUTE,
    (FAILED, QP_WITH_ANY_ERROR),
];
const SPLIT: &[Case] = &[(ALWAYS, &[(SettingsSplit, Likely)])];
const NO_CONTEXT: &[Case] = &[(ALWAYS, &[(PsmContexts, Certain)])];
const CONTEXT_OR_LINK: Meaning = &[(PsmContexts, Possible), (LinkDown, Possible)];

pub const GROUPS: &[&[Phrase]] = &[KERNEL, VERBS, PSM, UCX, OPENIB, LIBFABRIC, MVAPICH];

const KERNEL: &[Phrase] = &[
    phrase(
        "CREATE_QP(0x500)",
        &[
            ("limits exceeded", &[(QpLimit, Certain)]),
            ("bad resource(", &[(QpLimit, Likely)]),
            ("no resources", &[(QpLimit, Likely)]),
            ("bad parameter", &[(BadAttribute, Likely)]),
        ],
    ),
    phrase(
        "ALLOC_UAR(0x802)",
        &[
            ("limits exceeded", &[(Uar, Certain)]),
            (FAILED, &[(Uar, Likely)]),
        ],
    ),
    phrase("Out of memory: Kill", &[(ALWAYS, &[(NodeMemory, Likely)])]),
    phrase("oom-kill", &[(ALWAYS, &[(NodeMemory, Likely)])]),
];

/// rdma-core's own lines, and those of any program that names the verb that failed.
const VERBS: &[Phrase] = &[
    phrase("ibv_create_qp", QP_VERB),
    phrase("rdma_create_qp", QP_VERB),
    phrase("mlx5dv_create_qp", QP_VERB),
    phrase(
        "ibv_create_cq",
        &[
            (NO_MEMORY, &[(Memlock, Likely)]),
            BY_CGROUP,
            BY_ATTRIBUTE,
            BY_DESCRIPTORS,
        ],
    ),
    phrase(
        "ibv_create_srq",
        &[
            (NO_MEMORY, &[(Memlock, Possible), (NodeMemory, Possible)]),
            BY_CGROUP,
            BY_ATTRIBUTE,
        ],
    ),
    phrase("ibv_reg_mr", &[(NO_MEMORY, REGISTRATION), BY_CGROUP]),
    phrase(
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
    phrase("ibv_create_comp_channel", &[BY_DESCRIPTORS]),
    phrase(
        "RLIMIT_MEMLOCK",
        &[
            ("too small", &[(Memlock, Certain)]),
            ("bytes", &[(Memlock, Likely)]),
        ],
    ),
    phrase("Unable to create QP", QP_FAILED),
    phrase("Failed to create QP", QP_FAILED),
];

const PSM: &[Phrase] = &[
    phrase(
        "assign_context command failed",
        &[
            ("resource busy", &[(PsmContexts, Certain)]),
            ("Network is down", CONTEXT_OR_LINK),
        ],
    ),
    // A profiler's signal, not a shortage, though the library's next line is the same.
    Phrase {
        rules_out: Some(PsmContexts),
        ..phrase(
            "command failed: Interrupted system call",
            &[(ALWAYS, &[(Unknown, Likely)])],
        )
    },
    phrase("/dev/ipath, network down", &[(ALWAYS, CONTEXT_OR_LINK)]),
    phrase("can't open hfi unit", &[(ALWAYS, CONTEXT_OR_LINK)]),
    phrase(
        "was unable to open an endpoint",
        &[(ALWAYS, CONTEXT_OR_LINK)],
    ),
    phrase("No free InfiniPath contexts", NO_CONTEXT),
    phrase("No free contexts could be obtained", NO_CONTEXT),
    phrase("subcontext count exceeded", NO_CONTEXT),
    phrase("is less than allowed context", NO_CONTEXT),
    phrase("Incompatible settings for PSM2_MAX_CONTEXTS", NO_CONTEXT),
    phrase(
        "initialization failure on /dev/ipath",
        &[(ALWAYS, &[(PsmContexts, Possible)])],
    ),
    phrase(
        "Unable to open a context on HFI",
        &[(ALWAYS, &[(PsmContexts, Likely)])],
    ),
    phrase(
        "active HFI device, unable to open",
        &[(ALWAYS, &[(PsmContexts, Likely)])],
    ),
    phrase(
        "no active ports detected",
        &[(ALWAYS, &[(LinkDown, Likely)])],
    ),
];

/// The firmware was never asked. Reports of this lie far below any known limit.
const SYNDROME_0: Meaning = &[
    (Unknown, Possible),
    (Memlock, Possible),
    (NodeMemory, Possible),
];

const UCX: &[Phrase] = &[
    phrase("failed to create RC QP", QP_FAILED),
    phrase("failed to create UD QP", QP_FAILED),
    phrase(
        "mlx5dv_devx_obj_create(",
        &[
            ("syndrome 0:", SYNDROME_0),
            ("syndrome 0x0:", SYNDROME_0),
            ("19c6d6", &[(QpLimit, Likely)]),
            ("65b500", &[(QpLimit, Likely)]),
            (
                FAILED,
                &[
                    (QpLimit, Possible),
                    (BadAttribute, Possible),
                    (Unknown, Possible),
                ],
            ),
        ],
    ),
    phrase("mlx5dv_devx_alloc_uar", &[(NO_MEMORY, &[(Uar, Likely)])]),
    // UCX adds this advice to every ENOMEM under a finite limit.
    phrase(
        "max locked memory (ulimit -l)",
        &[(ALWAYS, &[(Memlock, Likely)])],
    ),
    phrase("no remote ep address", SPLIT),
    phrase("reconfiguration not supported yet", SPLIT),
    phrase(
        "no active messages transport",
        &[(ALWAYS, &[(SettingsSplit, Possible), (LinkDown, Possible)])],
    ),
];

const OPENIB: &[Phrase] = &[
    phrase("failed to create a queue pair", QP_FAILED),
    phrase("Error creating XRC recv QP", QP_FAILED),
    // The library prints this, with its advice on memlock, for any failed allocation.
    phrase(
        "allocate some locked memory",
        &[(
            ALWAYS,
            &[
                (Memlock, Possible),
                (NodeMemory, Possible),
                (Unknown, Possible),
            ],
        )],
    ),
    phrase(
        "Memlock limit:",
        &[("unlimited", HARMLESS), (ALWAYS, &[(Memlock, Likely)])],
    ),
    Phrase {
        rules_out: Some(Memlock),
        ..phrase("Memlock limit: unlimited", &[(ALWAYS, HARMLESS)])
    },
    phrase(
        "allow registering part of your physical memory",
        &[(ALWAYS, &[(Mtt, Likely)])],
    ),
    phrase("recv work request for buffer", SPLIT),
    phrase("but peer", &[("selected pml", &[(SettingsSplit, Certain)])]),
];

/// Also Intel MPI and PSM3, which run on it.
const LIBFABRIC: &[Phrase] = &[
    phrase("XRC INI QP", QP_FAILED),
    phrase(
        "OFI endpoint open failed",
        &[(NO_MEMORY, &[(Memlock, Possible), (PsmContexts, Possible)])],
    ),
    phrase("Unable to create UD QP", QP_FAILED),
    phrase("Unable to create RC QP", QP_FAILED),
];

const MVAPICH: &[Phrase] = &[
    // Only the loop that connects every pair prints this, long after memlock would have struck.
    phrase(
        "QP failed: Cannot allocate memory",
        &[(ALWAYS, &[(QpLimit, Likely)])],
    ),
    phrase("Error creating QP", QP_FAILED),
    phrase("Couldn't create RC QP", QP_FAILED),
    phrase("Failed to create qp for rank", QP_FAILED),
    phrase("Couldn't create UD QP", QP_FAILED),
    phrase("error in creating UD qp", QP_FAILED),
    phrase("Error creating qp on hca", QP_FAILED),
    phrase("Error in creating ZCOPY", QP_FAILED),
    phrase("Cannot register vbuf", &[BY_CGROUP, (ALWAYS, REGISTRATION)]),
    phrase(
        "channel initialization failed",
        &[(
            ALWAYS,
            &[
                (SettingsSplit, Possible),
                (Memlock, Possible),
                (QpLimit, Possible),
            ],
        )],
    ),
];
