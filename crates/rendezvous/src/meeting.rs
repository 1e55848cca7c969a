//! A rendezvous in the real world.

use crate::board::{Board, News};
use crate::node_log::{Line, NodeLog};
use crate::patience::Clocks;
use crate::protocol::{CallStatus, Failed, Member, Outcome, Patience, World};
use crate::reason::Reason;
use crate::roll::{self, Roll};
use crate::shared_folder::SharedFolder;
use crate::terms::{Answer, Call, Group, Memory, Ticket, Tickets, Verdict};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub struct Invitation<'a> {
    /// The same in all ranks of the launch, and in no other launch of this user's that runs now.
    pub launch: u64,
    pub rank: u32,
    pub ranks: u32,
    pub local_ranks: Option<u64>,
    pub report: String,
    /// The shared folders to try, in order.
    pub places: Vec<PathBuf>,
    /// A file in node-local memory, which only this launch's ranks on this node name.
    pub node_log: Option<PathBuf>,
    pub timeout: Duration,
    /// What an earlier process for this rank gave to `remember`.
    pub memory: Memory,
    pub remember: &'a dyn Fn(&Memory),
    /// Called in rank 0 alone, with every rank's report.
    pub conclude: &'a dyn Fn(&[Group]) -> String,
}

pub enum Ending {
    Agreed(String),
    /// With the reason, in the one rank that should give it.
    NoAgreement(Option<Reason>),
    /// The rank may be part of an agreement that it cannot read, so it must not go on.
    Lost(Reason),
}

pub fn attend(invitation: Invitation) -> Ending {
    let ticket = Ticket {
        rank: invitation.rank,
        number: random() as u32,
    };
    let mut member = Member::new(ticket, invitation.memory.clone());
    let mut meeting = Meeting {
        ticket: member.ticket(),
        clocks: Clocks::start(invitation.timeout),
        log: NodeLog::open(invitation.node_log.as_deref()),
        folder: None,
        last_error: None,
        has_checked_in: false,
        answers: BTreeMap::new(),
        invitation,
    };
    loop {
        match member.outcome() {
            None => member.take_step(&mut meeting),
            Some(Outcome::Agreed(conclusion)) => return Ending::Agreed(conclusion.clone()),
            Some(Outcome::Lost) => return Ending::Lost(meeting.storage_failure()),
            Some(Outcome::NoAgreement) => return Ending::NoAgreement(meeting.reason_to_give()),
        }
    }
}

struct Meeting<'a> {
    invitation: Invitation<'a>,
    ticket: Ticket,
    clocks: Clocks,
    log: NodeLog,
    /// Found at first use, since most ranks never touch the shared storage.
    folder: Option<SharedFolder>,
    last_error: Option<io::Error>,
    has_checked_in: bool,
    /// Those that rank 0 has seen, each with its content once that has been read.
    answers: BTreeMap<Answer, Option<Vec<Group>>>,
}

impl Meeting<'_> {
    /// Runs one operation on the shared storage.
    fn on_storage<T: Send + 'static>(
        &mut self,
        operation: impl Fn(&SharedFolder) -> io::Result<T> + Send + Sync + 'static,
    ) -> Result<T, Failed> {
        let timeout = self.clocks.timeout;
        let result = self
            .folder()
            .and_then(|folder| within(timeout, move || operation(&folder)));
        result.map_err(|error| {
            log::debug!("the rendezvous's storage failed: {error}");
            self.last_error = Some(error);
            Failed
        })
    }

    fn folder(&mut self) -> io::Result<SharedFolder> {
        if let Some(folder) = &self.folder {
            return Ok(folder.clone());
        }
        let (places, launch) = (self.invitation.places.clone(), self.invitation.launch);
        let folder = within(self.clocks.timeout, move || {
            SharedFolder::find(&places, launch)
        })?;
        Ok(self.folder.insert(folder).clone())
    }

    fn note_activity(&mut self) -> &Board {
        let activity = self.log.take_activity();
        if activity.on_this_node {
            self.clocks.note_check_in();
        } else if activity.on_others {
            self.clocks.note_arrival();
        }
        &self.log.board
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        self.answers.values().flatten().flatten()
    }

    fn place(&self) -> PathBuf {
        let found = self.folder.as_ref().map(|folder| &folder.base);
        found
            .or(self.invitation.places.first())
            .cloned()
            .unwrap_or_default()
    }

    fn storage_failure(&mut self) -> Reason {
        let error = self.last_error.take().unwrap_or(ErrorKind::NotFound.into());
        Reason::Storage {
            folder: self.place(),
            error,
        }
    }

    fn reason_to_give(&mut self) -> Option<Reason> {
        if self.ticket.rank != 0 {
            return self.report_missing_call();
        }
        if !self.has_checked_in {
            return Some(self.storage_failure());
        }
        if self.clocks.patience() == Patience::Left && self.last_error.is_some() {
            return Some(self.storage_failure());
        }
        let mut ranks = roll::missing(self.groups(), self.invitation.ranks);
        ranks.retain(|rank| *rank != 0);
        if ranks.is_empty() {
            return Some(Reason::Closed {
                folder: self.place(),
            });
        }
        Some(Reason::Missing {
            folder: self.place(),
            ranks,
        })
    }

    /// If rank 0 never came, another must say so. On a folder that each node may have to itself,
    /// every node would win a claim, so there it falls to the last rank.
    fn report_missing_call(&mut self) -> Option<Reason> {
        let is_last_rank = self.ticket.rank + 1 == self.invitation.ranks;
        let has_searched = self.folder.is_some();
        if self.has_checked_in || self.last_error.is_some() || !(is_last_rank || has_searched) {
            return None;
        }
        let is_ours_to_report = self.on_storage(move |folder| {
            Ok(if folder.seems_local() {
                is_last_rank
            } else {
                folder.claim_report()
            })
        });
        if !is_ours_to_report.ok()? {
            return None;
        }
        Some(Reason::NoCall {
            folder: self.place(),
        })
    }
}

impl World for Meeting<'_> {
    fn patience(&self) -> Patience {
        self.clocks.patience()
    }

    fn is_my_turn(&mut self) -> bool {
        self.log.take_turn() || self.ticket.rank == 0 || self.clocks.is_overdue()
    }

    fn is_time_to_answer(&self, call: Call) -> bool {
        let present = self
            .log
            .board
            .call(call)
            .map_or(0, |state| state.checked_in.len() as u64);
        let expected = self.invitation.local_ranks;
        self.log.is_private()
            || expected.is_some_and(|expected| present >= expected)
            || self.clocks.is_node_quiet(expected.is_some())
    }

    fn pause(&mut self) {
        self.clocks.pause();
    }

    fn new_name(&mut self) -> u64 {
        random()
    }

    fn remember(&mut self, memory: Memory) {
        (self.invitation.remember)(&memory);
    }

    fn read_board(&mut self) -> &Board {
        self.log.read();
        self.note_activity()
    }

    fn tell_node(&mut self, call: Call, news: News) -> &Board {
        if let News::CheckedIn(ticket) = news {
            self.has_checked_in = true;
            self.log
                .append(Line::Report(ticket, self.invitation.report.clone()));
        }
        self.log.append(Line::News(call, news));
        self.note_activity()
    }

    fn open_calls(&mut self) -> Result<Vec<Call>, Failed> {
        if self.ticket.rank == 0 {
            self.on_storage(SharedFolder::sweep)?;
        }
        self.on_storage(SharedFolder::open_calls)
    }

    fn open_call(&mut self, call: Call) -> Result<(), Failed> {
        self.on_storage(move |folder| folder.open_call(call))
    }

    fn try_writing(&mut self, call: Call) -> Result<(), Failed> {
        self.on_storage(move |folder| folder.try_writing(call, random()))
    }

    fn post_answer(&mut self, call: Call, answer: Answer, tickets: &Tickets) -> Result<(), Failed> {
        let groups = self.log.groups(tickets);
        self.on_storage(move |folder| folder.post_answer(call, answer, &groups))
    }

    fn look_at(&mut self, call: Call) -> Result<CallStatus, Failed> {
        let Some(answers) = self.on_storage(move |folder| folder.answers(call))? else {
            return Ok(CallStatus::Gone);
        };
        if answers.len() > self.log.answer_counts.get(&call).copied().unwrap_or(0) {
            self.log.append(Line::Answers(call, answers.len()));
            self.note_activity();
        }
        if self.ticket.rank == 0 {
            for answer in answers {
                self.answers.entry(answer).or_default();
            }
        }
        self.on_storage(move |folder| folder.status(call))
    }

    fn weigh_answers(&mut self, call: Call) -> Result<Option<Verdict>, Failed> {
        let listed: Vec<Answer> = self.answers.keys().copied().collect();
        for answer in listed {
            if self.answers[&answer].is_none() {
                let groups = self.on_storage(move |folder| folder.read_answer(call, answer))?;
                self.answers.insert(answer, Some(groups));
            }
        }
        Ok(match roll::call(self.groups(), self.invitation.ranks) {
            Roll::Incomplete => None,
            Roll::Ambiguous => Some(Verdict::Closed),
            Roll::Complete { numbers, groups } => Some(Verdict::Agreed {
                numbers,
                conclusion: (self.invitation.conclude)(&groups),
            }),
        })
    }

    fn post_verdict(&mut self, call: Call, verdict: &Verdict) -> Result<(), Failed> {
        let verdict = verdict.clone();
        self.on_storage(move |folder| folder.post_verdict(call, &verdict, random()))
    }

    fn remove_answer(&mut self, call: Call, answer: Answer) -> Result<(), Failed> {
        self.on_storage(move |folder| folder.remove_answer(call, answer))
    }

    fn seal_if_empty(&mut self, call: Call) -> bool {
        self.on_storage(move |folder| Ok(folder.seal(call).is_ok()))
            .unwrap_or(false)
    }

    fn remove_call(&mut self, call: Call) {
        let _ = self.on_storage(move |folder| {
            folder.remove_call(call);
            Ok(())
        });
    }
}

/// The standard library seeds each `RandomState` from the kernel.
fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// A call to a file server that is down may never return, so it is made in a thread of its own.
fn within<T: Send + 'static>(
    timeout: Duration,
    operation: impl Fn() -> io::Result<T> + Send + Sync + 'static,
) -> io::Result<T> {
    let operation = Arc::new(operation);
    let for_thread = Arc::clone(&operation);
    let (sender, receiver) = mpsc::channel();
    if std::thread::Builder::new()
        .spawn(move || sender.send(for_thread()))
        .is_err()
    {
        return operation();
    }
    receiver
        .recv_timeout(timeout)
        .unwrap_or(Err(ErrorKind::TimedOut.into()))
}
