//! What the ranks of one node have told each other. Pure.

use crate::terms::{Answer, Call, Ticket, Tickets, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One thing that a rank tells its node about a call.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum News {
    /// The call is open, and this node can write to it.
    Open,
    /// This rank is now bound by the call.
    CheckedIn(Ticket),
    Answered(Answer, Tickets),
    Ended(Verdict),
    /// This rank knows the verdict, and will not forget it.
    Done(Ticket),
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Board {
    calls: BTreeMap<Call, CallState>,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct CallState {
    pub checked_in: Tickets,
    answers: BTreeMap<Answer, Tickets>,
    pub verdict: Option<Verdict>,
    done: Tickets,
}

impl Board {
    pub fn add(&mut self, call: Call, news: News) {
        let state = self.calls.entry(call).or_default();
        match news {
            News::Open => {}
            News::CheckedIn(ticket) => {
                state.checked_in.insert(ticket);
            }
            News::Answered(answer, tickets) => {
                state.answers.insert(answer, tickets);
            }
            News::Ended(verdict) => {
                state.verdict.get_or_insert(verdict);
            }
            News::Done(ticket) => {
                state.done.insert(ticket);
            }
        }
    }

    pub fn call(&self, call: Call) -> Option<&CallState> {
        self.calls.get(&call)
    }

    pub fn has_ended(&self, call: Call) -> bool {
        self.call(call).is_some_and(|state| state.verdict.is_some())
    }

    pub fn open_call(&self) -> Option<Call> {
        self.calls
            .keys()
            .copied()
            .find(|call| !self.has_ended(*call))
    }
}

impl CallState {
    /// Those that have checked in, and are in no answer yet.
    pub fn unanswered(&self) -> Tickets {
        let mut tickets = self.checked_in.clone();
        for answered in self.answers.values() {
            tickets.retain(|ticket| !answered.contains(ticket));
        }
        tickets
    }

    /// Whether one of this node's answers must still be in the shared folder.
    pub fn has_live_answer(&self) -> bool {
        self.answers
            .values()
            .any(|tickets| !tickets.is_subset(&self.done))
    }

    /// The answers that hold this ticket, and that no rank needs any more.
    pub fn spent_answers(&self, ticket: Ticket) -> Vec<Answer> {
        let mut spent = Vec::new();
        for (answer, tickets) in &self.answers {
            if tickets.contains(&ticket) && tickets.is_subset(&self.done) {
                spent.push(*answer);
            }
        }
        spent
    }
}
