//! Why a job's ranks did not agree, in words for the user.

use qpguard_host::sys;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error("the rendezvous in {folder} failed ({})", sys::describe(.error))]
    Storage { folder: PathBuf, error: io::Error },
    #[error("{} did not come to the rendezvous in {folder}", describe_ranks(.ranks))]
    Missing { folder: PathBuf, ranks: Vec<u32> },
    /// A rank that is very late finds no more than one whose rank 0 is absent.
    #[error("rank 0 did not come to the rendezvous in {folder}, or had already left")]
    NoCall { folder: PathBuf },
    #[error("the rendezvous in {folder} was closed before the ranks had agreed")]
    Closed { folder: PathBuf },
}

impl Reason {
    pub fn took_a_wait(&self) -> bool {
        !matches!(self, Self::Storage { .. })
    }
}

/// Such as `ranks 4-7, 9`.
fn describe_ranks(ranks: &[u32]) -> String {
    const MOST_RUNS: usize = 8;
    let mut runs = Vec::new();
    for run in ranks.chunk_by(|rank, next| rank + 1 == *next) {
        match run {
            [first, .., last] => runs.push(format!("{first}-{last}")),
            _ => runs.extend(run.iter().map(u32::to_string)),
        }
    }
    if runs.len() > MOST_RUNS {
        runs.truncate(MOST_RUNS);
        runs.push(format!("and others ({} in all)", ranks.len()));
    }
    format!(
        "{} {}",
        if ranks.len() == 1 { "rank" } else { "ranks" },
        runs.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_listed_in_runs_and_never_at_length() {
        assert_eq!(describe_ranks(&[3]), "rank 3");
        assert_eq!(describe_ranks(&[4, 5, 6, 7, 9]), "ranks 4-7, 9");
        let every_second: Vec<u32> = (1..1000).step_by(2).collect();
        assert!(describe_ranks(&every_second).ends_with("13, 15, and others (500 in all)"));
    }
}
