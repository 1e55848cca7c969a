//! Any bytes as the files of a rendezvous, one on each line: a line of a node's log, an answer, a
//! verdict, or the report of two ranks. Rank 0 can always draw a conclusion from such reports.
#![no_main]

use qpguard_planner::agreement::{self, Attendees};
use qpguard_planner::env::Env;
use qpguard_planner::launcher;
use qpguard_rendezvous::board::{Board, News};
use qpguard_rendezvous::roll::{self, Roll};
use qpguard_rendezvous::terms::{Call, Group, Ticket, Verdict};
use serde_json::from_slice;

const RANKS: u32 = 4;

libfuzzer_sys::fuzz_target!(|files: &[u8]| check(files));

fn check(files: &[u8]) {
    let (mut board, mut groups, mut attendees) = (Board::default(), Vec::new(), Vec::new());
    for file in files.split(|byte| *byte == b'\n') {
        if let Ok((call, news)) = from_slice::<(Call, News)>(file) {
            board.add(call, news);
        } else if let Ok(answer) = from_slice::<Vec<Group>>(file) {
            groups.extend(answer);
        } else if let Ok(verdict) = from_slice::<Verdict>(file) {
            verdict.conclusion_for(Ticket { rank: 1, number: 7 });
        } else if let Ok(report) = from_slice(file) {
            attendees.push(Attendees { report, ranks: 2 });
        }
    }
    if let Some(state) = board.open_call().and_then(|call| board.call(call)) {
        assert!(state.verdict.is_none() && state.unanswered().is_subset(&state.checked_in));
    }
    if let Roll::Complete { numbers, .. } = roll::call(groups.iter(), RANKS) {
        assert!(numbers.len() == RANKS as usize && roll::missing(groups.iter(), RANKS).is_empty());
    }
    if !attendees.is_empty() {
        let env = Env::from_iter([("OMPI_COMM_WORLD_SIZE", "4")]);
        agreement::agree(launcher::innermost(&env, || None).unwrap(), &attendees);
    }
}
