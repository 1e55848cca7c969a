//! The settings for one rank. The planner chooses. This reads the node for it, has the ranks of the
//! job agree on what is job-wide, and those of a node on what is theirs to choose.

pub mod commitment;
mod conclusion;
mod contexts;
mod decision;
mod even_job;
mod grant;
mod job_wide;
mod node_limits;
mod notice;
pub mod outcome;
mod rank_facts;
mod rendezvous;
mod spread;

pub use decision::decide;
pub use even_job::EvenJob;
pub use rank_facts::{Occasion, Presence, RankFacts, ThisNode};
