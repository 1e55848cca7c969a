//! The settings for one rank. The planner chooses; this reads the node for it, and lets the ranks
//! of a node agree on what is theirs to choose.

mod contexts;
mod decision;
mod grant;
mod notice;
pub mod outcome;
mod rank_facts;
mod spread;

pub use decision::decide;
pub use rank_facts::RankFacts;
