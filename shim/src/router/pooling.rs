//! `--pool`: the verbs with which a destroyed QP is parked and handed out again. Without a pool,
//! each function here only passes its call on.

use super::patch::Original;
use super::{counting, nesting};
use crate::current::{self, with_pool};
use crate::device::OpenDevice;
use crate::ffi::{Handle, brief_guard};
use crate::real::verbs as real;
use crate::state::pool::{self, Key, Parked, Pool, Poolable};
use crate::state::rank::Rank;
use qpguard_host::verbs::abi::{self, AsyncEvent, Context, Pd, Qp, QpAttr, QpInitAttr};
use qpguard_planner::driver::Driver;
use std::ffi::c_int;
use std::mem::{MaybeUninit, transmute};
use std::time::Duration;

/// A create that the pool can take part in.
struct PoolRequest {
    pool: &'static Pool,
    poolable: Poolable,
    parked: Option<Parked>,
}

/// `ibv_create_qp`: from the pool if it can, else by `create`.
///
/// # Safety
/// `pd` and `attributes` must be null or valid, and `create` must return null or a live QP.
pub unsafe fn take_or(
    pd: *mut Pd,
    attributes: *mut QpInitAttr,
    create: impl FnOnce() -> *mut Qp,
) -> *mut Qp {
    let request = with_pool(|rank, pool| {
        // SAFETY: each pointer is null or valid.
        let (device, wanted) = unsafe { (OpenDevice::of(&pd)?, attributes.as_ref()?) };
        ask_pool(rank, pool, device, pd.addr(), wanted)
    });
    let Some(PoolRequest {
        pool,
        mut poolable,
        parked,
    }) = request.flatten()
    else {
        return create();
    };
    let qp = match parked {
        // SAFETY: a parked QP is live and nobody else's. The attributes are not null, or there
        // would be no request.
        Some(parked) => unsafe {
            let qp = parked.qp as *mut Qp;
            (*qp).qp_context = (*attributes).qp_context;
            (*attributes).cap = parked.poolable.granted;
            qp
        },
        None => create(),
    };
    if !qp.is_null() {
        // SAFETY: the attributes are valid, and now hold the capacities that were granted.
        poolable.granted = unsafe { (*attributes).cap };
        brief_guard(|| pool.in_use.insert(qp.addr(), poolable));
    }
    qp
}

fn ask_pool(
    rank: &Rank,
    pool: &'static Pool,
    device: OpenDevice,
    pd: usize,
    wanted: &QpInitAttr,
) -> Option<PoolRequest> {
    const SOFT_ROCE: u32 = 0xff_ffff;
    let key = Key {
        context: device.id(),
        pd,
        send_cq: wanted.send_cq.addr(),
        recv_cq: wanted.recv_cq.addr(),
        srq: wanted.srq.addr(),
        signals_all: wanted.sq_sig_all != 0,
        asked: wanted.cap,
    };
    if wanted.qp_type != abi::QPT_RC
        || !pool.locked_cqs.contains(key.send_cq)
        || !pool.locked_cqs.contains(key.recv_cq)
    {
        return None;
    }
    // No other provider's reset is known to be safe.
    let counts = rank.holdings.counts_on(device)?;
    let is_soft_roce = counts.vendor() == SOFT_ROCE;
    if !counts.driver().is_some_and(Driver::is_mellanox) && !is_soft_roce {
        return None;
    }
    let poolable = Poolable {
        key,
        purges_completions: !is_soft_roce,
        ..Poolable::default()
    };

    let parked = pool.take(key);
    if let Some(account) = rank.holdings.account() {
        account.count_pool_request(parked.is_some());
    }
    if rank.parking_places(device) == 0 {
        give_back_all();
    }
    // Following a new QP's connection costs time, and there would most likely be no place for it.
    if parked.is_none() && pool.is_clogged() {
        return None;
    }
    Some(PoolRequest {
        pool,
        poolable,
        parked,
    })
}

/// `ibv_destroy_qp`: parks the QP if it can, else destroys it.
///
/// # Safety
/// `qp` must be null or live.
pub unsafe fn park_or_destroy(qp: *mut Qp) -> c_int {
    // SAFETY: the QP is null or live, and stays so unless it is parked.
    unsafe {
        if with_pool(|rank, pool| try_to_park(rank, pool, qp)) == Some(true) {
            return 0;
        }
        destroy(qp)
    }
}

/// # Safety
/// `qp` must be null or live.
unsafe fn destroy(qp: *mut Qp) -> c_int {
    // SAFETY: the QP is null or live.
    unsafe { counting::destroy_qp(qp, || nesting::call_nested(|| real::ibv_destroy_qp(qp))) }
}

/// # Safety
/// `qp` must be null or live.
unsafe fn try_to_park(rank: &Rank, pool: &Pool, qp: *mut Qp) -> bool {
    let Some(poolable) = pool.in_use.remove(qp.addr()) else {
        return false;
    };
    // SAFETY: a QP that is in use is live.
    let Some(device) = (unsafe { OpenDevice::of(&qp) }) else {
        return false;
    };
    let Some(account) = rank.holdings.account() else {
        return false;
    };

    let places = rank.parking_places(device);
    let has_room = || !pool.is_full() && account.job_parked() < places;
    if places == 0 {
        give_back_all();
    } else if !has_room() {
        pool.evict_idle(|idle| destroy_parked(rank, idle));
    }
    // SAFETY: the QP is still live.
    if !has_room() || !unsafe { reset(qp, device, poolable) } || !pool.park(qp.addr(), poolable) {
        return false;
    }
    account.add_parked();
    true
}

/// Returns whether nothing of the QP's past can reach its next owner.
///
/// # Safety
/// `qp` must be live.
unsafe fn reset(qp: *mut Qp, device: OpenDevice, poolable: Poolable) -> bool {
    // SAFETY: the QP is live, and so its context is open. `poll_cq` has the slot's signature.
    unsafe {
        if has_unseen_connection(qp, poolable) {
            return false;
        }
        let to_reset = QpAttr::default();
        if (*qp).state != abi::QPS_RESET && real::ibv_modify_qp(qp, &to_reset, abi::QP_STATE) != 0 {
            return false;
        }
        let was_connected = poolable.quarantine.is_some();
        if !was_connected {
            return true;
        }
        // A real destroy would withdraw the QP's unread events.
        if device.has_unread_event() {
            return false;
        }
        poolable.purges_completions
            || POLL_CQ.replace(Context::poll_cq_slot((*qp).context), poll_cq as *const ())
    }
}

/// A caller that goes by dlvsym can connect a QP without our hooks, and through DEVX without
/// libibverbs knowing.
///
/// # Safety
/// `qp` must be live.
unsafe fn has_unseen_connection(qp: *mut Qp, poolable: Poolable) -> bool {
    // SAFETY: the QP is live.
    let librarys_state = unsafe { (*qp).state };
    if librarys_state > abi::QPS_INIT {
        return poolable.quarantine.is_none();
    }
    let mut found = QpAttr::default();
    let mut created_with = MaybeUninit::<QpInitAttr>::uninit();
    // SAFETY: the QP is live, and both buffers have the size of what the query writes.
    let status =
        unsafe { real::ibv_query_qp(qp, &mut found, abi::QP_STATE, created_with.as_mut_ptr()) };
    status != 0 || found.qp_state != librarys_state
}

fn destroy_parked(rank: &Rank, qp: usize) {
    if let Some(account) = rank.holdings.account() {
        account.remove_parked();
    }
    // SAFETY: a parked QP is live, and nobody else's.
    unsafe { destroy(qp as *mut Qp) };
}

/// Really destroys the parked QPs that `is_chosen`. Returns whether there were any.
fn give_back(is_chosen: impl Fn(&Parked) -> bool) -> bool {
    let mut found_any = false;
    with_pool(|rank, pool| {
        while pool.evict(&is_chosen, |qp| destroy_parked(rank, qp)) {
            found_any = true;
        }
        pool.wait_for_evictions();
    });
    found_any
}

/// Returns whether any QP was parked.
pub fn give_back_all() -> bool {
    give_back(|_| true)
}

/// A parked QP would make the teardown of a context, PD, CQ or SRQ that it uses fail.
pub fn before_teardown(object: usize) {
    give_back(|parked| parked.poolable.key.uses(object));
    with_pool(|_, pool| pool.locked_cqs.remove(object));
}

/// Lets the QPs of a new CQ from `ibv_create_cq` be pooled.
pub fn allow_cq(cq: usize) {
    with_pool(|_, pool| pool.locked_cqs.insert(cq, ()));
}

/// Makes sure that this QP is never parked.
pub fn never_park(qp: usize) {
    if let Some(pool) = current::pool() {
        brief_guard(|| pool.in_use.remove(qp));
    }
}

/// Notes the quarantine of a QP that is about to be connected.
pub fn before_modify(qp: usize, wanted: &QpAttr, mask: c_int) {
    let Some(pool) = current::pool() else { return };
    if mask & abi::QP_STATE == 0 || wanted.qp_state <= abi::QPS_INIT {
        return;
    }
    brief_guard(|| {
        let Some(mut poolable) = pool.in_use.remove(qp) else {
            return;
        };
        poolable.quarantine = quarantine_after(wanted, mask, poolable.quarantine);
        if poolable.quarantine.is_some() {
            pool.in_use.insert(qp, poolable);
        }
    });
}

/// None if the QP is not worth keeping.
fn quarantine_after(wanted: &QpAttr, mask: c_int, so_far: Option<Duration>) -> Option<Duration> {
    // For a QP that only receives, and so shows no time-out: Open MPI's, the longest in common use.
    const UNKNOWN_TIMEOUT: u8 = 20;
    const UNKNOWN_RETRIES: u8 = 7;
    if mask & abi::QP_TIMEOUT != 0 && mask & abi::QP_RETRY_CNT != 0 {
        return pool::quarantine(wanted.timeout, wanted.retry_cnt);
    }
    if wanted.qp_state != abi::QPS_RTR {
        return Some(so_far.unwrap_or(Duration::ZERO));
    }
    // Connected a second time, it would need the longer of two waits.
    if so_far.is_some() {
        return None;
    }
    pool::quarantine(UNKNOWN_TIMEOUT, UNKNOWN_RETRIES)
}

/// Acknowledges an event about a parked QP, which the program must not see, and destroys that QP.
/// Returns whether the event was such a one.
///
/// # Safety
/// `event` must have come from `ibv_get_async_event`, and not be acknowledged yet.
pub unsafe fn swallow_event(event: *mut AsyncEvent) -> bool {
    // SAFETY: the library has filled the event in.
    let Some(qp) = (unsafe { (*event).qp() }) else {
        return false;
    };
    let was_parked = with_pool(|rank, pool| {
        // If it is in use, its destroy must now wait for the acknowledgement, and so be a real one.
        pool.in_use.remove(qp);
        let acknowledge_and_destroy = |qp| {
            // SAFETY: the program never sees this event, so this is its one acknowledgement.
            unsafe { real::ibv_ack_async_event(event) };
            destroy_parked(rank, qp);
        };
        pool.evict(|parked| parked.qp == qp, acknowledge_and_destroy)
    });
    was_parked == Some(true)
}

static POLL_CQ: Original = Original::new();

/// Soft-RoCE leaves a reset QP's completions in its CQs, so there alone we watch for empty polls.
unsafe extern "C-unwind" fn poll_cq(cq: Handle, most: c_int, completions: Handle) -> c_int {
    type PollCq = unsafe extern "C-unwind" fn(Handle, c_int, Handle) -> c_int;
    let tick = current::pool().and_then(Pool::tick);
    // SAFETY: the original has this signature, and was stored before we were put in its place.
    let found = unsafe { transmute::<usize, PollCq>(POLL_CQ.address())(cq, most, completions) };
    let is_drained = (0..most).contains(&found);
    if is_drained && let Some(tick) = tick {
        with_pool(|_, pool| pool.cq_drained(cq.addr(), tick));
    }
    found
}
