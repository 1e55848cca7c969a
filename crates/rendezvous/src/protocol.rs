//! The steps that a rank takes. Each does one thing that another rank can see, or looks once.
//!
//! Rank 0 opens a call. A rank that checks in on it is *bound*: it may be part of an agreement, so
//! it goes on only once it knows the call's verdict. One rank of each node answers the call for
//! those that have checked in there. When the answers cover every rank, rank 0 posts the verdict
//! "agreed". Whoever runs out of patience posts "closed". The first verdict stands.
//!
//! Three rules keep a job from splitting:
//!
//! 1. A rank remembers that it is bound before any other can know of it.
//! 2. An agreement names each process, and no other takes it up.
//! 3. An answer stays until each of its ranks has the verdict, and the verdict stays until the last
//!    answer has gone.
//!
//! Nothing depends on which rank acts for a node, or on there being only one.

use crate::board::{Board, News};
use crate::terms::{Answer, Call, Memory, Ticket, Tickets, Verdict};

/// A failure of the shared storage. Whatever was attempted may or may not have happened.
#[derive(Debug)]
pub struct Failed;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Patience {
    Left,
    /// Nobody has arrived for as long as the time-out.
    Spent,
    /// It has been spent for so long that even a bound rank gives up.
    Exhausted,
}

pub enum CallStatus {
    Open,
    Ended(Verdict),
    /// Its files have been removed.
    Gone,
}

/// Everything outside one rank.
pub trait World {
    fn patience(&self) -> Patience;
    /// Whether this rank acts for its node just now.
    fn is_my_turn(&mut self) -> bool;
    /// Whether to answer for those that have checked in here, or to wait for more.
    fn is_time_to_answer(&self, call: Call) -> bool;
    fn pause(&mut self);
    /// A random name for a call or an answer.
    fn new_name(&mut self) -> u64;
    fn remember(&mut self, memory: Memory);

    fn read_board(&mut self) -> &Board;
    /// Returns the board as it is just after this news.
    fn tell_node(&mut self, call: Call, news: News) -> &Board;

    /// The calls that have no verdict.
    fn open_calls(&mut self) -> Result<Vec<Call>, Failed>;
    fn open_call(&mut self, call: Call) -> Result<(), Failed>;
    /// Shows that this node could post a verdict.
    fn try_writing(&mut self, call: Call) -> Result<(), Failed>;
    fn post_answer(&mut self, call: Call, answer: Answer, tickets: &Tickets) -> Result<(), Failed>;
    fn look_at(&mut self, call: Call) -> Result<CallStatus, Failed>;
    /// For rank 0: the verdict to post, once the answers allow one.
    fn weigh_answers(&mut self, call: Call) -> Result<Option<Verdict>, Failed>;
    /// Does nothing if the call has a verdict.
    fn post_verdict(&mut self, call: Call, verdict: &Verdict) -> Result<(), Failed>;
    fn remove_answer(&mut self, call: Call, answer: Answer) -> Result<(), Failed>;
    /// Takes no more answers, if the call has none. Returns whether that was so.
    fn seal_if_empty(&mut self, call: Call) -> bool;
    fn remove_call(&mut self, call: Call);
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Outcome {
    Agreed(String),
    /// No rank has an agreement that includes this one.
    NoAgreement,
    /// The rank is bound, and can neither read nor post a verdict. It must not go on.
    Lost,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
enum Step {
    // Rank 0 alone.
    FindOldCalls,
    CloseOldCalls(Vec<Call>),
    OpenCall,
    // The other ranks, until they find a call.
    AwaitCall,
    SearchForCall,
    TryWriting(Call),
    // From here on, all ranks.
    Announce(Call),
    CheckIn(Call),
    AwaitVerdict(Call),
    PostAnswer(Call, Tickets),
    NoteAnswer(Call, Answer, Tickets),
    Look(Call),
    WeighAnswers(Call),
    PostVerdict(Call, Verdict),
    DoubtGone(Call),
    Relay(Call, Verdict),
    Leave(Call, Verdict),
    RemoveAnswers(Call, Vec<Answer>),
    Seal(Call),
    RemoveCall(Call),
    Finished,
}

/// One rank's way through a rendezvous.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Member {
    ticket: Ticket,
    step: Step,
    /// Known before the member has tidied up.
    outcome: Option<Outcome>,
}

impl Member {
    /// `memory` is what an earlier process left for this rank, and outranks `ticket`.
    pub fn new(ticket: Ticket, memory: Memory) -> Self {
        let first_step = if ticket.rank == 0 {
            Step::FindOldCalls
        } else {
            Step::AwaitCall
        };
        match memory {
            Memory::Free => Self {
                ticket,
                step: first_step,
                outcome: None,
            },
            Memory::Bound { call, ticket } => Self {
                ticket,
                step: Step::CheckIn(call),
                outcome: None,
            },
            Memory::Agreed { conclusion } => Self {
                ticket,
                step: Step::Finished,
                outcome: Some(Outcome::Agreed(conclusion)),
            },
        }
    }

    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// None while there are steps to take.
    pub fn outcome(&self) -> Option<&Outcome> {
        if self.step == Step::Finished {
            self.outcome.as_ref()
        } else {
            None
        }
    }

    pub fn take_step(&mut self, world: &mut impl World) {
        self.step = match std::mem::replace(&mut self.step, Step::Finished) {
            Step::FindOldCalls => match world.open_calls() {
                Ok(calls) => Step::CloseOldCalls(calls),
                Err(Failed) => self.finish(Outcome::NoAgreement),
            },
            Step::CloseOldCalls(calls) => close_old_call(calls, world),
            Step::OpenCall => self.open_call(world),
            Step::AwaitCall => self.await_call(world),
            Step::SearchForCall => self.search_for_call(world),
            Step::TryWriting(call) => match world.try_writing(call) {
                Ok(()) => Step::Announce(call),
                Err(Failed) => self.search_again(world),
            },
            Step::Announce(call) => {
                world.tell_node(call, News::Open);
                Step::CheckIn(call)
            }
            Step::CheckIn(call) => {
                world.remember(Memory::Bound {
                    call,
                    ticket: self.ticket,
                });
                world.tell_node(call, News::CheckedIn(self.ticket));
                Step::AwaitVerdict(call)
            }
            Step::AwaitVerdict(call) => self.await_verdict(call, world),
            Step::PostAnswer(call, tickets) => post_answer(call, tickets, world),
            Step::NoteAnswer(call, answer, tickets) => {
                world.tell_node(call, News::Answered(answer, tickets));
                Step::Look(call)
            }
            Step::Look(call) => self.look(call, world),
            Step::WeighAnswers(call) => match world.weigh_answers(call) {
                Ok(Some(verdict)) => Step::PostVerdict(call, verdict),
                Ok(None) | Err(Failed) => self.wait_or_close(call, world),
            },
            Step::PostVerdict(call, verdict) => self.post_verdict(call, &verdict, world),
            Step::DoubtGone(call) => self.doubt_gone(call, world),
            Step::Relay(call, verdict) => {
                world.tell_node(call, News::Ended(verdict));
                Step::AwaitVerdict(call)
            }
            Step::Leave(call, verdict) => self.leave(call, &verdict, world),
            Step::RemoveAnswers(call, answers) => self.remove_answer(call, answers, world),
            Step::Seal(call) if world.seal_if_empty(call) => Step::RemoveCall(call),
            Step::Seal(_) => self.after_call(),
            Step::RemoveCall(call) => {
                world.remove_call(call);
                self.after_call()
            }
            Step::Finished => Step::Finished,
        };
    }

    fn finish(&mut self, outcome: Outcome) -> Step {
        self.outcome = Some(outcome);
        Step::Finished
    }

    fn open_call(&mut self, world: &mut impl World) -> Step {
        let call = world.new_name();
        match world.open_call(call) {
            Ok(()) => Step::Announce(call),
            Err(Failed) => self.finish(Outcome::NoAgreement),
        }
    }

    fn await_call(&mut self, world: &mut impl World) -> Step {
        if let Some(call) = world.read_board().open_call() {
            return Step::CheckIn(call);
        }
        if world.patience() != Patience::Left {
            return self.finish(Outcome::NoAgreement);
        }
        if world.is_my_turn() {
            return Step::SearchForCall;
        }
        world.pause();
        Step::AwaitCall
    }

    fn search_for_call(&mut self, world: &mut impl World) -> Step {
        let Ok(calls) = world.open_calls() else {
            return self.finish(Outcome::NoAgreement);
        };
        let board = world.read_board();
        match calls.into_iter().find(|call| !board.has_ended(*call)) {
            Some(call) => Step::TryWriting(call),
            None => self.search_again(world),
        }
    }

    fn search_again(&self, world: &mut impl World) -> Step {
        world.pause();
        Step::AwaitCall
    }

    fn await_verdict(&self, call: Call, world: &mut impl World) -> Step {
        let state = world.read_board().call(call).cloned().unwrap_or_default();
        if let Some(verdict) = state.verdict {
            return Step::Leave(call, verdict);
        }
        if !world.is_my_turn() {
            world.pause();
            return Step::AwaitVerdict(call);
        }
        let mut tickets = state.unanswered();
        if tickets.is_empty() || !world.is_time_to_answer(call) {
            return Step::Look(call);
        }
        // Whoever posts an answer is in it, and so is sure to know of it when it leaves.
        tickets.insert(self.ticket);
        Step::PostAnswer(call, tickets)
    }

    fn look(&mut self, call: Call, world: &mut impl World) -> Step {
        match world.look_at(call) {
            Ok(CallStatus::Ended(verdict)) => Step::Relay(call, verdict),
            Ok(CallStatus::Gone) => Step::DoubtGone(call),
            Ok(CallStatus::Open) if self.ticket.rank == 0 => Step::WeighAnswers(call),
            Ok(CallStatus::Open) => self.wait_or_close(call, world),
            Err(Failed) => self.retry(call, world),
        }
    }

    fn wait_or_close(&mut self, call: Call, world: &mut impl World) -> Step {
        world.pause();
        match world.patience() {
            Patience::Left => Step::AwaitVerdict(call),
            Patience::Spent => Step::PostVerdict(call, Verdict::Closed),
            Patience::Exhausted => self.finish(Outcome::Lost),
        }
    }

    /// Whether or not ours is the first, the verdict is then read back.
    fn post_verdict(&mut self, call: Call, verdict: &Verdict, world: &mut impl World) -> Step {
        match world.post_verdict(call, verdict) {
            Ok(()) => Step::Look(call),
            // To close takes no space.
            Err(Failed) if *verdict != Verdict::Closed => Step::PostVerdict(call, Verdict::Closed),
            Err(Failed) => self.retry(call, world),
        }
    }

    /// A call goes only with its last answer, so one that has gone without ours had no agreement
    /// with us. If ours should be there, the storage is not what it was.
    fn doubt_gone(&mut self, call: Call, world: &mut impl World) -> Step {
        if world
            .read_board()
            .call(call)
            .is_some_and(|state| state.has_live_answer())
        {
            return self.retry(call, world);
        }
        Step::Relay(call, Verdict::Closed)
    }

    /// After a failure of the storage.
    fn retry(&mut self, call: Call, world: &mut impl World) -> Step {
        if world.read_board().has_ended(call) {
            return Step::AwaitVerdict(call);
        }
        if world.patience() == Patience::Exhausted {
            return self.finish(Outcome::Lost);
        }
        world.pause();
        Step::Look(call)
    }

    fn leave(&mut self, call: Call, verdict: &Verdict, world: &mut impl World) -> Step {
        match verdict.conclusion_for(self.ticket) {
            Some(conclusion) => {
                world.remember(Memory::Agreed {
                    conclusion: conclusion.into(),
                });
                self.outcome = Some(Outcome::Agreed(conclusion.into()));
            }
            None => world.remember(Memory::Free),
        }
        let state = world.tell_node(call, News::Done(self.ticket)).call(call);
        let spent = state.map_or_default(|state| state.spent_answers(self.ticket));
        if spent.is_empty() {
            return self.after_call();
        }
        Step::RemoveAnswers(call, spent)
    }

    fn remove_answer(
        &mut self,
        call: Call,
        mut answers: Vec<Answer>,
        world: &mut impl World,
    ) -> Step {
        let Some(answer) = answers.pop() else {
            return Step::Seal(call);
        };
        match world.remove_answer(call, answer) {
            Ok(()) => Step::RemoveAnswers(call, answers),
            Err(Failed) => self.after_call(),
        }
    }

    /// A call that ended without us may have been left by an earlier launch, so ours may yet come.
    fn after_call(&mut self) -> Step {
        if self.outcome.is_some() {
            Step::Finished
        } else if self.ticket.rank == 0 {
            self.finish(Outcome::NoAgreement)
        } else {
            Step::AwaitCall
        }
    }
}

/// Ranks that had checked in on a dead call would otherwise wait there.
fn close_old_call(mut calls: Vec<Call>, world: &mut impl World) -> Step {
    let Some(call) = calls.pop() else {
        return Step::OpenCall;
    };
    // If this fails they do wait, and the job is left as it is.
    let _ = world.post_verdict(call, &Verdict::Closed);
    Step::CloseOldCalls(calls)
}

fn post_answer(call: Call, tickets: Tickets, world: &mut impl World) -> Step {
    let answer = world.new_name();
    match world.post_answer(call, answer, &tickets) {
        Ok(()) => Step::NoteAnswer(call, answer, tickets),
        Err(Failed) => Step::PostVerdict(call, Verdict::Closed),
    }
}
