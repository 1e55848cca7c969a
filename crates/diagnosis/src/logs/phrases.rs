//! The messages that name no failed call, and what each can mean. All are folded.

use crate::cause::Cause::{self, *};
use crate::cause::Confidence::*;
use crate::rules::suspects::Suspect;

/// How near a line is to the cause. A log's nearest lines hide the others.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Nearness {
    Direct,
    /// What a library says next, whatever the cause was.
    Echo,
    /// What the MPI above that library then says.
    SecondEcho,
}

#[derive(Debug)]
pub struct Phrase {
    pub text: &'static str,
    pub meaning: &'static [Suspect],
    pub nearness: Nearness,
    /// A cause that this line disproves.
    pub rules_out: Option<Cause>,
}

const fn direct(text: &'static str, meaning: &'static [Suspect]) -> Phrase {
    Phrase {
        text,
        meaning,
        nearness: Nearness::Direct,
        rules_out: None,
    }
}

const fn echo(text: &'static str, meaning: &'static [Suspect]) -> Phrase {
    Phrase {
        nearness: Nearness::Echo,
        ..direct(text, meaning)
    }
}

const KILLED: &[Suspect] = &[(NodeMemory, Likely)];
const SPLIT: &[Suspect] = &[(SettingsSplit, Likely)];
const NO_CONTEXT: &[Suspect] = &[(PsmContexts, Certain)];
const CONTEXT_OR_LINK: &[Suspect] = &[(PsmContexts, Possible), (LinkDown, Possible)];
/// UCX drops an adapter that it cannot open, and by default does not say so.
const LOST_ADAPTER: &[Suspect] = &[
    (SettingsSplit, Possible),
    (LinkDown, Possible),
    (Uar, Possible),
    (Memlock, Possible),
];

/// Of several in one line, the first here counts.
pub const PHRASES: &[Phrase] = &[
    // The kernel and Slurm.
    direct("out of memory kill process", KILLED),
    direct("out of memory killed process", KILLED),
    direct("cgroup out of memory", KILLED),
    direct("oom kill event", KILLED),
    direct("oom kill constraint", KILLED),
    direct("invoked oom killer", KILLED),
    direct("exceeded vm max map count", &[(MapCount, Likely)]),
    // Any program.
    direct("too many open files", &[(OpenFiles, Likely)]),
    direct("max open files limit", &[(OpenFiles, Certain)]),
    direct(
        "limit exceeded on number of files that can be open",
        &[(OpenFiles, Likely)],
    ),
    direct("out of mr size", &[(MrLimit, Likely)]),
    echo("async event port error", &[(LinkDown, Possible)]),
    direct("rlimit memlock too small", &[(Memlock, Certain)]),
    direct("warning rlimit memlock is", &[(Memlock, Likely)]),
    // PSM. A profiler's signal is no shortage, though the library's next line is the same.
    Phrase {
        rules_out: Some(PsmContexts),
        ..direct(
            "context command failed interrupted system call",
            &[(Unknown, Likely)],
        )
    },
    direct(
        "assign context command failed device or resource busy",
        NO_CONTEXT,
    ),
    direct(
        "assign context command failed network is down",
        CONTEXT_OR_LINK,
    ),
    direct("no free infinipath contexts", NO_CONTEXT),
    direct("no free contexts could be obtained", NO_CONTEXT),
    direct("subcontext count exceeded", NO_CONTEXT),
    direct("is less than allowed context", NO_CONTEXT),
    direct("incompatible settings for psm2 max contexts", NO_CONTEXT),
    direct("unable to open a context on hfi", &[(PsmContexts, Likely)]),
    direct("active hfi device unable to open", &[(PsmContexts, Likely)]),
    // Open MPI also says so of an adapter that the job does not need.
    echo("no active ports", &[(LinkDown, Possible)]),
    echo("dev ipath network down", CONTEXT_OR_LINK),
    echo("can t open hfi unit", CONTEXT_OR_LINK),
    echo("was unable to open an endpoint", CONTEXT_OR_LINK),
    echo(
        "initialization failure on dev ipath",
        &[(PsmContexts, Possible)],
    ),
    // PSM3 names any object that it was refused, so by itself this is a fault in its set-up.
    echo("can t open nic unit", &[(Unknown, Possible)]),
    // UCX. It adds the advice to every ENOMEM under a finite limit.
    direct("please set max locked memory", &[(Memlock, Likely)]),
    direct("no remote ep address", SPLIT),
    direct("reconfiguration not supported yet", SPLIT),
    direct("cannot find remote protocol", SPLIT),
    echo("no active messages transport", LOST_ADAPTER),
    // Open MPI. It prints the first, with its advice on memlock, for any failed allocation.
    echo(
        "allocate some locked memory",
        &[(Memlock, Possible), (NodeMemory, Possible), (Mtt, Possible)],
    ),
    direct(
        "allow registering part of your physical memory",
        &[(Mtt, Likely)],
    ),
    direct("recv work request for buffer", SPLIT),
    direct("selected pml ucx but peer", &[(SettingsSplit, Certain)]),
    direct("selected pml ob1 but peer", &[(SettingsSplit, Certain)]),
    direct("selected pml cm but peer", &[(SettingsSplit, Certain)]),
    // libfabric.
    direct("memory registration limit exceeded", &[(MrLimit, Likely)]),
    echo(
        "failure to post internal receive buffers",
        &[
            (Memlock, Possible),
            (MrLimit, Possible),
            (NodeMemory, Possible),
        ],
    ),
    // MVAPICH. Only the loop that connects every pair prints the first, long after memlock would
    // have struck.
    direct(" qp failed cannot allocate memory", &[(QpLimit, Likely)]),
    echo(
        "channel initialization failed",
        &[
            (SettingsSplit, Possible),
            (Memlock, Possible),
            (QpLimit, Possible),
        ],
    ),
    // Slingshot. It recovers from the shortages that it does not call fatal.
    direct("fatal le exhaustion", &[(CxiMatch, Certain)]),
    direct(" le resources not recovered", &[(CxiMatch, Certain)]),
    direct("receive le resources exhausted", &[(CxiMatch, Likely)]),
];
