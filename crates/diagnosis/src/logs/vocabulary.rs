//! The words in which libraries and the kernel tell of a failed call. All are folded, and a space
//! marks the edge of a word.

use super::phrases::PHRASES;
use crate::failure::{Attempt, FirmwareError};
use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use qpguard_planner::driver::Driver;
use std::sync::LazyLock;

/// What makes the queue pairs, where that changes the advice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    Nccl,
    Nvshmem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// A thing that can run out. It counts only near a word of making.
    Object(Attempt),
    /// An object and its making in one.
    Call(Attempt),
    Making,
    Failing,
    /// Work on an object that exists already. It counts only right before one.
    OtherWork,
    /// The library goes on, or the line is only for debugging.
    Harmless,
    Errno(i32),
    /// The call went straight to mlx5's firmware.
    Firmware,
    Status(u8),
    Driver(Driver),
    Library(Library),
    /// The limit on locked memory follows, in units of so many bytes.
    MemlockLimit(u64),
    /// By its place in `PHRASES`.
    Phrase(usize),
}

const QP: Attempt = Attempt::Qp(None);
const CQ: Attempt = Attempt::Cq { entries: None };
const SRQ: Attempt = Attempt::Srq(None);
const MEMORY: Attempt = Attempt::Memory { bytes: 0 };

/// Each row's spellings are set apart by `|`. A row that is continued ends its line with the last
/// spelling's own space, and begins the next with `|`.
const TERMS: &[(Term, &str)] = &[
    (
        Term::Object(QP),
        " qp | qps | queue pair| qpair | dct | dci ",
    ),
    (Term::Call(QP), " ibgda create rc "),
    (Term::Object(CQ), " cq | completion queue"),
    (Term::Call(CQ), " opencq | fi cq open | event queue create "),
    (Term::Object(SRQ), " srq | rmp | xrq | shared receive queue"),
    (Term::Object(MEMORY), " mr | umem | qp umem | memory region"),
    (
        Term::Call(MEMORY),
        " mr reg| register memory| registering memory| register address | memory registration \
         | mem registration | register vbuf | register your buffer | register wq buf | register cq buf \
         | register dbr buf | register buffer| cxil map ",
    ),
    (Term::Call(Attempt::Mapping), "mmap size |mmap failed "),
    (Term::Object(Attempt::MemoryKey), " mkey"),
    (Term::Object(Attempt::Uar), " uar | qp uar "),
    (
        Term::Call(Attempt::OpenDevice),
        " ibv open device | unable to open device | open hca | open the hca ",
    ),
    (
        Term::Call(Attempt::Endpoint),
        " fi endpoint| fi enable| endpoint open | ep enable | enable endpoint | allocate endpoint | ofi poll failed ",
    ),
    (
        Term::Object(Attempt::Other),
        " pd | ah | comp channel | completion channel | cq completion channel | event channel ",
    ),
    (
        Term::Making,
        " create| creating | creation | alloc| reg | register| open ",
    ),
    (
        Term::Failing,
        " failed | fail to | failure | unable | cannot | can t | couldn t | could not | ucx error \
         | error creating | error in creating | error allocating | error registering ",
    ),
    (
        Term::OtherWork,
        " modify | destroy | query | poll | post | dereg| resize | notify ",
    ),
    (
        Term::Harmless,
        " ucx debug | ucx trace | nccl info |<info |<debug |<trace | retrying | fall back | falling back | fallback \
         | different method | attempting to evict | on device memory | create qp failed with sl ",
    ),
    // rxm prints this one with no space before it.
    (
        Term::Errno(libc::ENOMEM),
        "cannot allocate memory | enomem ",
    ),
    (
        Term::Errno(libc::EAGAIN),
        " temporarily unavailable | eagain ",
    ),
    (Term::Errno(libc::EINVAL), " invalid argument | einval "),
    (Term::Errno(libc::ENOSPC), " no space left | enospc "),
    (Term::Errno(libc::EMFILE), " too many open files | emfile "),
    (Term::Errno(libc::EPERM), " not permitted | eperm "),
    (
        Term::Errno(libc::EREMOTEIO),
        " remote i o error | eremoteio ",
    ),
    (
        Term::Errno(libc::EOPNOTSUPP),
        " not supported | eopnotsupp ",
    ),
    // No limit gives any of these, so one number stands for all.
    (
        Term::Errno(libc::EFAULT),
        " bad address | efault | timed out | timeout | operation canceled | permission denied | no such device \
         | no such file | resource busy | not implemented | bad file descriptor | no data available | protocol error ",
    ),
    (
        Term::Firmware,
        " devx obj create | op mod | devx error | process command ",
    ),
    (
        Term::Status(FirmwareError::BAD_PARAMETER),
        " bad parameter ",
    ),
    // Where a line has only the syndrome, these are the ones whose status is known from reports.
    (
        Term::Status(FirmwareError::BAD_RESOURCE),
        " bad resource 0x5 |65b500 ",
    ),
    (
        Term::Status(FirmwareError::LIMIT_EXCEEDED),
        " limits exceeded |19c6d6 |5a7939 |59c8a4 ",
    ),
    (
        Term::Status(FirmwareError::NO_RESOURCES),
        " no resources 0xf ",
    ),
    // The firmware's other statuses.
    (
        Term::Status(u8::MAX),
        " bad resource state | bad system state | bad operation | internal error 0x1 | bad index ",
    ),
    (Term::Driver(Driver::Mlx5), " mlx5"),
    (Term::Driver(Driver::Mlx4), " mlx4"),
    (Term::Driver(Driver::Efa), " efa | rdmap"),
    (Term::Library(Library::Nccl), " nccl | rccl "),
    (
        Term::Library(Library::Nvshmem),
        " nvshmem| ibgda| ibrc cpp | ibdevx cpp ",
    ),
    (
        Term::MemlockLimit(1),
        " memlock limit | rlimit memlock is | max locked memory ",
    ),
    (
        Term::MemlockLimit(1024),
        " ulimit l to unlimited current | max locked memory kbytes l ",
    ),
];

/// The errnos that are also read as a number: after one of these words, or with a minus sign.
pub const NUMBERED_ERRNOS: [i32; 9] = [
    libc::ENOMEM,
    libc::EAGAIN,
    libc::EINVAL,
    libc::ENOSPC,
    libc::EMFILE,
    libc::EFAULT,
    libc::EOPNOTSUPP,
    libc::ETIMEDOUT,
    libc::EREMOTEIO,
];
const BEFORE_AN_ERRNO: [&str; 7] = [
    "errno",
    "error",
    "err",
    "rc",
    "ret",
    "failed",
    "failed with",
];

/// A line is read only if it holds one of these. Each object, call and phrase must have one, and
/// the search is fast only while they are few, and rare in a program's own output.
const ANCHORS: &str = " qp | qps |qpair|qpguard| dct | dci | cq |opencq| srq | rmp | xrq | mr | umem | mkey| uar | pd | ah \
    |queue|registr|register|region|ibgda|open device| hca |endpoint|fi enable|ep enable|ofi poll|channel|memlock|locked\
    |oom kill|of memory|open files|context|ipath| hfi|nic unit|active port|reconfigur|remote ep|remote proto|transport\
    |recv work|selected pml|le resources|le exhaustion|map count|mmap|cxil|port error|can be open|internal receive";

pub struct Vocabulary {
    pub anchors: AhoCorasick,
    pub spellings: AhoCorasick,
    /// For each of the spellings.
    pub terms: Vec<Term>,
}

pub static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let (terms, spellings): (Vec<Term>, Vec<String>) = all_spellings().into_iter().unzip();
    let mut builder = AhoCorasick::builder();
    builder.kind(Some(AhoCorasickKind::DFA));
    Vocabulary {
        terms,
        spellings: builder
            .build(spellings)
            .expect("a few hundred short patterns fit"),
        anchors: builder
            .match_kind(MatchKind::LeftmostFirst)
            .build(ANCHORS.split('|'))
            .expect("so do these"),
    }
});

fn all_spellings() -> Vec<(Term, String)> {
    let mut all = Vec::new();
    for &(term, spellings) in TERMS {
        all.extend(spellings.split('|').map(|text| (term, text.to_owned())));
    }
    for word in BEFORE_AN_ERRNO {
        all.extend(NUMBERED_ERRNOS.map(|errno| (Term::Errno(errno), format!(" {word} {errno} "))));
    }
    for (place, phrase) in PHRASES.iter().enumerate() {
        all.push((Term::Phrase(place), phrase.text.to_owned()));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_that_makes_a_line_count_has_an_anchor() {
        for (term, spelling) in all_spellings() {
            let needs_one = matches!(term, Term::Object(_) | Term::Call(_) | Term::Phrase(_));
            assert!(
                !needs_one || VOCABULARY.anchors.is_match(&spelling),
                "{spelling}"
            );
        }
    }
}
