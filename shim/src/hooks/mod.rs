//! The functions that we export. `exports.txt` lists them all.
//!
//! The public `verbs`, and the `providers`' own, see a whole call and may retry it. Beneath them
//! are the `commands` that every provider sends to the kernel through libibverbs. Those see the
//! paths that skip the public symbols, but run under the provider's locks.

mod commands;
mod discovery;
mod pool_guards;
mod providers;
mod verbs;
