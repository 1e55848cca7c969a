//! How far the job's other ranks count on this one.

use super::conclusion::Conclusion;
use qpguard_planner::settings::JobSettings;
use qpguard_rendezvous::terms::Memory;
use std::cell::RefCell;

/// It outlives a fault in our own code, and through `pass_on` the death of this process.
pub struct Commitment {
    memory: RefCell<Memory>,
    pass_on: fn(&Memory),
}

/// What the rank may do if the rest of its decision fails.
pub enum Fallback {
    RunUnchanged,
    RunWith(JobSettings),
    Stop,
}

impl Commitment {
    pub fn new(memory: Memory, pass_on: fn(&Memory)) -> Self {
        Self {
            memory: RefCell::new(memory),
            pass_on,
        }
    }

    /// For a process that is itself the rank, and so has no successor.
    pub fn of_the_rank_itself() -> Self {
        Self::new(Memory::Free, |_| {})
    }

    pub fn memory(&self) -> Memory {
        self.memory.borrow().clone()
    }

    pub fn is_free(&self) -> bool {
        self.memory() == Memory::Free
    }

    pub fn remember(&self, memory: &Memory) {
        self.memory.replace(memory.clone());
        (self.pass_on)(memory);
    }

    pub fn fallback(&self) -> Fallback {
        match self.memory() {
            Memory::Free => Fallback::RunUnchanged,
            Memory::Bound { .. } => Fallback::Stop,
            Memory::Agreed { conclusion } => match serde_json::from_str(&conclusion) {
                Ok(Conclusion {
                    settings: Some(settings),
                    ..
                }) => Fallback::RunWith(settings),
                Ok(_) => Fallback::RunUnchanged,
                Err(_) => Fallback::Stop,
            },
        }
    }
}
