//! `--quota`: each QP holds one claim in the ledger, from before its create until its destroy.

use super::nesting;
use crate::current::{may_have_quota, with_rank};
use crate::state::rank::Rank;
use std::cell::Cell;

thread_local! {
    /// Whether this thread has made a claim that no QP has taken yet.
    static HAS_SPARE_CLAIM: Cell<bool> = const { Cell::new(false) };
}

pub struct OverQuota;

/// Runs `create` if the quota has room. The outermost hook makes the claim.
pub fn within<T>(create: impl FnOnce() -> T) -> Result<T, OverQuota> {
    if !may_have_quota() || !nesting::is_outermost() {
        return Ok(create());
    }
    let is_granted = with_rank(|rank| Some(rank.holdings.account()?.claim_qp(rank.options.quota?)));
    match is_granted.flatten() {
        // There is no quota, or no ledger in which to keep it.
        None => Ok(create()),
        Some(false) => Err(OverQuota),
        Some(true) => Ok(with_claim(create)),
    }
}

fn with_claim<T>(create: impl FnOnce() -> T) -> T {
    HAS_SPARE_CLAIM.set(true);
    let result = create();
    let went_unused = HAS_SPARE_CLAIM.replace(false);
    if went_unused {
        with_rank(|rank| {
            if let Some(account) = rank.holdings.account() {
                account.release_claims(1);
            }
        });
    }
    result
}

/// Gives a QP that has just been counted its claim. Its destroy releases that, even one with which
/// a provider undoes a create that it cannot finish.
pub fn assign_claim(rank: &Rank) {
    if rank.options.quota.is_none() {
        return;
    }
    let had_spare_claim = HAS_SPARE_CLAIM.replace(false);
    if !had_spare_claim && let Some(account) = rank.holdings.account() {
        account.add_claim();
    }
}
