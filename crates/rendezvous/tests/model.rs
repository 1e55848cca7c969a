//! A model check: the product's own steps, in every order, against storage and nodes that fail.
//!
//! Each check shows that the job never splits, and that no rank can wait for ever. The last three
//! break the world that the protocol relies on, to show that the check can fail.

use qpguard_rendezvous::board::{Board, News};
use qpguard_rendezvous::protocol::{CallStatus, Failed, Member, Outcome, Patience, World};
use qpguard_rendezvous::roll::{self, Roll};
use qpguard_rendezvous::terms::{Answer, Call, Group, Memory, Ticket, Tickets, Verdict};
use stateright::{Checker, Model, Property};
use std::collections::BTreeMap;

const NO_SPLIT: &str = "all ranks change or none";

#[derive(Clone, Default)]
struct Scenario {
    /// The node of each rank.
    nodes: Vec<usize>,
    /// A rank that is unwrapped, or on a node that never comes.
    absent: Option<usize>,
    /// Each rank runs a second MPI program after the first.
    has_second_program: bool,
    /// An earlier launch with the same id was killed, and left its files.
    has_leftovers: bool,
    misfortunes: Misfortunes,
    flaw: Option<Flaw>,
}

/// How many of each may yet happen.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
struct Misfortunes {
    killed_helpers: u8,
    killed_nodes: u8,
    storage_faults: u8,
    /// The storage may fail for good.
    outages: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    LastVerdictWins,
    HelperForgets,
    CleanUpDoesNotWait,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
struct CallFiles {
    /// None once the call is sealed.
    answers: Option<BTreeMap<Answer, Tickets>>,
    verdict: Option<Verdict>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Rank {
    /// None if the rank is absent or killed.
    member: Option<Member>,
    memory: Memory,
    /// How many processes it has had, which stands in for their random numbers.
    processes: u32,
    /// What each of its programs went on with.
    outcomes: Vec<Outcome>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct State {
    ranks: Vec<Rank>,
    boards: Vec<Board>,
    storage: BTreeMap<Call, CallFiles>,
    is_storage_down: bool,
    misfortunes: Misfortunes,
}

impl State {
    /// Only storage that stays down makes a rank wait until its patience is exhausted.
    fn least_patience(&self) -> Patience {
        if self.is_storage_down {
            Patience::Exhausted
        } else {
            Patience::Spent
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    /// The operation fails, and does nothing.
    Refused,
    /// It reports a failure, but is carried out.
    ReplyLost,
}

#[derive(Clone, Debug, PartialEq)]
enum Action {
    /// A late rank is one that takes no step while the others run out of patience.
    Step {
        rank: usize,
        patience: Patience,
        fault: Fault,
    },
    KillHelper(usize),
    KillNode(usize),
    StopStorage,
    StartSecondProgram(usize),
}

/// What one rank sees during one step.
struct View<'a> {
    scenario: &'a Scenario,
    state: &'a mut State,
    rank: usize,
    patience: Patience,
    fault: Fault,
    has_used_storage: bool,
}

impl View<'_> {
    fn on_storage<T>(
        &mut self,
        operation: impl FnOnce(&mut BTreeMap<Call, CallFiles>) -> Option<T>,
    ) -> Result<T, Failed> {
        self.has_used_storage = true;
        if self.state.is_storage_down || self.fault == Fault::Refused {
            return Err(Failed);
        }
        let result = operation(&mut self.state.storage);
        if self.fault == Fault::ReplyLost {
            Err(Failed)
        } else {
            result.ok_or(Failed)
        }
    }
}

impl World for View<'_> {
    fn patience(&self) -> Patience {
        self.patience
    }

    // A rank that does not act only stands still, which the order of the steps covers. So every
    // rank acts for its node, and answers for whoever has checked in so far.
    fn is_my_turn(&mut self) -> bool {
        true
    }

    fn is_time_to_answer(&self, _: Call) -> bool {
        true
    }

    fn pause(&mut self) {}

    fn new_name(&mut self) -> u64 {
        let board = &self.state.boards[self.scenario.nodes[self.rank]];
        let call = board.open_call().and_then(|call| board.call(call));
        let present = call.map_or(0, |state| state.checked_in.len() as u64);
        1000 * (self.rank as u64 + 1)
            + 10 * u64::from(self.state.ranks[self.rank].processes)
            + present
    }

    fn remember(&mut self, memory: Memory) {
        self.state.ranks[self.rank].memory = memory;
    }

    fn read_board(&mut self) -> &Board {
        &self.state.boards[self.scenario.nodes[self.rank]]
    }

    fn tell_node(&mut self, call: Call, news: News) -> &Board {
        self.state.boards[self.scenario.nodes[self.rank]].add(call, news);
        self.read_board()
    }

    fn open_calls(&mut self) -> Result<Vec<Call>, Failed> {
        self.on_storage(|calls| {
            let open = calls
                .iter()
                .filter(|(_, files)| files.answers.is_some() && files.verdict.is_none());
            Some(open.map(|(call, _)| *call).collect())
        })
    }

    fn open_call(&mut self, call: Call) -> Result<(), Failed> {
        let files = CallFiles {
            answers: Some(BTreeMap::new()),
            verdict: None,
        };
        self.on_storage(|calls| {
            assert_eq!(calls.insert(call, files), None, "the name is not fresh");
            Some(())
        })
    }

    fn try_writing(&mut self, call: Call) -> Result<(), Failed> {
        self.on_storage(|calls| calls.get(&call).map(|_| ()))
    }

    fn post_answer(&mut self, call: Call, answer: Answer, tickets: &Tickets) -> Result<(), Failed> {
        self.on_storage(|calls| {
            calls
                .get_mut(&call)?
                .answers
                .as_mut()?
                .entry(answer)
                .or_default()
                .extend(tickets);
            Some(())
        })
    }

    fn look_at(&mut self, call: Call) -> Result<CallStatus, Failed> {
        self.on_storage(|calls| {
            Some(match calls.get(&call) {
                None | Some(CallFiles { answers: None, .. }) => CallStatus::Gone,
                Some(CallFiles {
                    verdict: Some(verdict),
                    ..
                }) => CallStatus::Ended(verdict.clone()),
                Some(_) => CallStatus::Open,
            })
        })
    }

    fn weigh_answers(&mut self, call: Call) -> Result<Option<Verdict>, Failed> {
        let answers = self.on_storage(|calls| calls.get(&call)?.answers.clone())?;
        let group = |tickets| Group {
            report: String::new(),
            tickets,
        };
        let groups: Vec<Group> = answers.into_values().map(group).collect();
        Ok(
            match roll::call(groups.iter(), self.scenario.nodes.len() as u32) {
                Roll::Incomplete => None,
                Roll::Ambiguous => Some(Verdict::Closed),
                Roll::Complete { numbers, .. } => Some(Verdict::Agreed {
                    numbers,
                    conclusion: call.to_string(),
                }),
            },
        )
    }

    fn post_verdict(&mut self, call: Call, verdict: &Verdict) -> Result<(), Failed> {
        let replaces = self.scenario.flaw == Some(Flaw::LastVerdictWins);
        self.on_storage(|calls| {
            // An agreement has a file of its own, and so can be posted even after the clean-up.
            let files = match verdict {
                Verdict::Closed => calls.get_mut(&call)?,
                Verdict::Agreed { .. } => calls.entry(call).or_default(),
            };
            if files.verdict.is_none() || replaces {
                files.verdict = Some(verdict.clone());
            }
            Some(())
        })
    }

    fn remove_answer(&mut self, call: Call, answer: Answer) -> Result<(), Failed> {
        self.on_storage(|calls| {
            calls
                .get_mut(&call)?
                .answers
                .as_mut()?
                .remove(&answer)
                .map(|_| ())
        })
    }

    fn seal_if_empty(&mut self, call: Call) -> bool {
        let is_hasty = self.scenario.flaw == Some(Flaw::CleanUpDoesNotWait);
        let sealed = self.on_storage(|calls| {
            calls
                .get_mut(&call)?
                .answers
                .take_if(|answers| answers.is_empty() || is_hasty)
        });
        sealed.is_ok()
    }

    fn remove_call(&mut self, call: Call) {
        let _ = self.on_storage(|calls| calls.remove(&call));
    }
}

impl Scenario {
    fn on(nodes: &[usize]) -> Self {
        Self {
            nodes: nodes.to_vec(),
            ..Self::default()
        }
    }

    fn with(self, misfortunes: Misfortunes) -> Self {
        Self {
            misfortunes,
            ..self
        }
    }

    /// Returns whether the step used the storage.
    fn step(&self, state: &mut State, rank: usize, patience: Patience, fault: Fault) -> bool {
        let mut member = state.ranks[rank].member.take().unwrap();
        let mut view = View {
            scenario: self,
            state,
            rank,
            patience,
            fault,
            has_used_storage: false,
        };
        member.take_step(&mut view);
        let has_used_storage = view.has_used_storage;
        match member.outcome() {
            Some(outcome) => state.ranks[rank].outcomes.push(outcome.clone()),
            None => state.ranks[rank].member = Some(member),
        }
        has_used_storage
    }

    /// One call was open, with an answer from every rank but 0. Another had agreed.
    fn leftovers(&self) -> BTreeMap<Call, CallFiles> {
        let ranks = self.nodes.len() as u32;
        let tickets = (1..ranks).map(|rank| Ticket { rank, number: 99 }).collect();
        let answers = Some(BTreeMap::from([(1, tickets)]));
        let agreed = Verdict::Agreed {
            numbers: vec![99; ranks as usize],
            conclusion: "old".into(),
        };
        BTreeMap::from([
            (
                1,
                CallFiles {
                    answers: answers.clone(),
                    verdict: None,
                },
            ),
            (
                2,
                CallFiles {
                    answers,
                    verdict: Some(agreed),
                },
            ),
        ])
    }

    /// With its patience gone, each rank must finish soon without help. It may be lost only if the
    /// storage is down.
    fn every_rank_can_finish_alone(&self, state: &State) -> bool {
        const MOST_STEPS: usize = 60;
        (0..state.ranks.len())
            .filter(|rank| state.ranks[*rank].member.is_some())
            .all(|rank| {
                let mut state = state.clone();
                let patience = state.least_patience();
                for _ in 0..MOST_STEPS {
                    self.step(&mut state, rank, patience, Fault::None);
                    if state.ranks[rank].member.is_none() {
                        return true;
                    }
                }
                false
            })
    }
}

fn start_process(rank: usize, state: &mut Rank) {
    state.processes += 1;
    let ticket = Ticket {
        rank: rank as u32,
        number: state.processes,
    };
    state.member = Some(Member::new(ticket, state.memory.clone()));
}

/// A rank that is lost stops the job, and so is no part of a split.
fn has_no_split(state: &State) -> bool {
    (0..2).all(|program| {
        let outcomes = state
            .ranks
            .iter()
            .filter_map(|rank| rank.outcomes.get(program));
        let running: Vec<_> = outcomes
            .filter(|outcome| **outcome != Outcome::Lost)
            .collect();
        running.windows(2).all(|pair| pair[0] == pair[1])
    })
}

impl Model for Scenario {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let mut ranks = Vec::new();
        for number in 0..self.nodes.len() {
            let mut rank = Rank {
                member: None,
                memory: Memory::Free,
                processes: 0,
                outcomes: Vec::new(),
            };
            if self.absent == Some(number) {
                rank.outcomes.push(Outcome::NoAgreement);
            } else {
                start_process(number, &mut rank);
            }
            ranks.push(rank);
        }
        vec![State {
            ranks,
            boards: vec![Board::default(); self.nodes.len()],
            storage: if self.has_leftovers {
                self.leftovers()
            } else {
                BTreeMap::new()
            },
            is_storage_down: false,
            misfortunes: self.misfortunes,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let left = state.misfortunes;
        // MPI_Init returns only once every rank has entered it.
        let all_are_in_mpi = state.ranks.iter().all(|rank| !rank.outcomes.is_empty());
        for (rank, its) in state.ranks.iter().enumerate() {
            if its.member.is_none() {
                if self.has_second_program && all_are_in_mpi && its.outcomes.len() == 1 {
                    actions.push(Action::StartSecondProgram(rank));
                }
                continue;
            }
            for patience in [Patience::Left, state.least_patience()] {
                actions.push(Action::Step {
                    rank,
                    patience,
                    fault: Fault::None,
                });
                if left.storage_faults > 0 {
                    actions.push(Action::Step {
                        rank,
                        patience,
                        fault: Fault::Refused,
                    });
                    actions.push(Action::Step {
                        rank,
                        patience,
                        fault: Fault::ReplyLost,
                    });
                }
            }
            if left.killed_helpers > 0 {
                actions.push(Action::KillHelper(rank));
            }
            if left.killed_nodes > 0 {
                actions.push(Action::KillNode(self.nodes[rank]));
            }
        }
        if left.outages > 0 {
            actions.push(Action::StopStorage);
        }
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let mut state = before.clone();
        match action {
            Action::Step {
                rank,
                patience,
                fault,
            } => {
                let has_used_storage = self.step(&mut state, rank, patience, fault);
                if fault != Fault::None && has_used_storage {
                    state.misfortunes.storage_faults -= 1;
                }
            }
            Action::KillHelper(rank) => {
                state.misfortunes.killed_helpers -= 1;
                if self.flaw == Some(Flaw::HelperForgets) {
                    state.ranks[rank].memory = Memory::Free;
                }
                start_process(rank, &mut state.ranks[rank]);
            }
            Action::KillNode(node) => {
                state.misfortunes.killed_nodes -= 1;
                for rank in (0..self.nodes.len()).filter(|rank| self.nodes[*rank] == node) {
                    state.ranks[rank].member = None;
                }
            }
            Action::StopStorage => {
                state.misfortunes.outages -= 1;
                state.is_storage_down = true;
            }
            Action::StartSecondProgram(rank) => {
                state.ranks[rank].memory = Memory::Free;
                start_process(rank, &mut state.ranks[rank]);
            }
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![Property::always(NO_SPLIT, |_, state| has_no_split(state))];
        if self.flaw.is_some() {
            return properties;
        }
        properties.push(Property::always(
            "no endless wait",
            Self::every_rank_can_finish_alone,
        ));
        if self.absent.is_none() {
            properties.push(Property::sometimes(
                "all agree, and no file stays",
                |scenario: &Self, state: &State| {
                    let programs = if scenario.has_second_program { 2 } else { 1 };
                    let agreed = |rank: &Rank| {
                        rank.outcomes
                            .iter()
                            .filter(|outcome| matches!(outcome, Outcome::Agreed(_)))
                            .count()
                    };
                    let is_tidy = scenario.has_leftovers || state.storage.is_empty();
                    state.ranks.iter().all(|rank| agreed(rank) == programs) && is_tidy
                },
            ));
        }
        properties
    }
}

fn check(scenario: Scenario) {
    let checker = scenario.checker().spawn_dfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

fn check_that_it_splits(scenario: Scenario, flaw: Flaw) {
    let checker = Scenario {
        flaw: Some(flaw),
        ..scenario
    }
    .checker()
    .spawn_dfs()
    .join();
    checker.assert_any_discovery(NO_SPLIT);
}

const NONE: Misfortunes = Misfortunes {
    killed_helpers: 0,
    killed_nodes: 0,
    storage_faults: 0,
    outages: 0,
};

#[test]
fn late_nodes_and_a_clean_up_that_races_slow_readers() {
    check(Scenario::on(&[0, 1, 2]));
}

#[test]
fn two_ranks_that_both_act_for_a_node() {
    check(Scenario::on(&[0, 1, 1]));
    check(Scenario::on(&[0, 0, 1]));
}

#[test]
fn an_unwrapped_rank_or_an_absent_node() {
    for absent in 0..3 {
        check(Scenario {
            absent: Some(absent),
            ..Scenario::on(&[0, 1, 1])
        });
    }
}

#[test]
fn a_killed_node() {
    check(Scenario::on(&[0, 1, 2]).with(Misfortunes {
        killed_nodes: 1,
        ..NONE
    }));
}

#[test]
fn killed_helpers() {
    check(Scenario::on(&[0, 1]).with(Misfortunes {
        killed_helpers: 2,
        ..NONE
    }));
    check(Scenario::on(&[0, 0]).with(Misfortunes {
        killed_helpers: 1,
        ..NONE
    }));
}

#[test]
fn storage_that_fails_midway() {
    check(Scenario::on(&[0, 1]).with(Misfortunes {
        storage_faults: 3,
        outages: 1,
        ..NONE
    }));
    check(Scenario::on(&[0, 0]).with(Misfortunes {
        storage_faults: 2,
        outages: 1,
        ..NONE
    }));
}

#[test]
fn a_killed_helper_on_failing_storage() {
    check(Scenario::on(&[0, 1]).with(Misfortunes {
        killed_helpers: 1,
        storage_faults: 1,
        ..NONE
    }));
}

#[test]
fn the_files_of_an_earlier_launch_with_the_same_id() {
    let scenario = Scenario {
        has_leftovers: true,
        ..Scenario::on(&[0, 1])
    };
    check(scenario.with(Misfortunes {
        killed_helpers: 1,
        storage_faults: 1,
        ..NONE
    }));
}

#[test]
fn two_mpi_programs_in_one_launch() {
    check(Scenario {
        has_second_program: true,
        ..Scenario::on(&[0, 1])
    });
    check(Scenario {
        has_second_program: true,
        ..Scenario::on(&[0, 0])
    });
}

#[test]
fn a_verdict_that_can_be_replaced_splits_the_job() {
    check_that_it_splits(Scenario::on(&[0, 1]), Flaw::LastVerdictWins);
}

#[test]
fn a_helper_that_forgets_splits_the_job() {
    let scenario = Scenario::on(&[0, 1]).with(Misfortunes {
        killed_helpers: 1,
        ..NONE
    });
    check_that_it_splits(scenario, Flaw::HelperForgets);
}

#[test]
fn a_clean_up_that_does_not_wait_splits_the_job() {
    let scenario = Scenario::on(&[0, 1]).with(Misfortunes {
        killed_helpers: 1,
        ..NONE
    });
    check_that_it_splits(scenario, Flaw::CleanUpDoesNotWait);
}
