//! The verbs behind the pool, and the hooks that keep a parked QP from being noticed. Without `--pool` each of
//! them only passes its call on.

use super::Device;
use super::router::patch;
use crate::lifecycle::with_pool;
use crate::pool::{self, Key, Lent, Parked, Pool};
use crate::rank::Rank;
use crate::real::quietly;
use qpguard_node::verbs::{self as abi, AsyncEvent, Context, Pd, Qp, QpAttr, QpInitAttr};
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

type Handle = *mut c_void;

/// The bit for the state, in the mask of a modify or a query.
const STATE: c_int = 1;

mod real {
    use super::*;
    use crate::real::real;
    use qpguard_node::symbol::LIBIBVERBS;

    real! { LIBIBVERBS, Some(c"IBVERBS_1.1");
        pub fn ibv_modify_qp(qp: *mut Qp, attributes: *const QpAttr, mask: c_int) -> c_int;
        pub fn ibv_query_qp(qp: *mut Qp, found: *mut QpAttr, mask: c_int, created_with: *mut QpInitAttr) -> c_int;
        pub fn ibv_get_async_event(context: *mut Context, event: *mut AsyncEvent) -> c_int;
        pub fn ibv_ack_async_event(event: *mut AsyncEvent) -> c_int;
        pub fn ibv_destroy_cq(cq: Handle) -> c_int;
        pub fn ibv_destroy_srq(srq: Handle) -> c_int;
        pub fn ibv_dealloc_pd(pd: Handle) -> c_int;
    }
    real! { LIBIBVERBS, None;
        pub fn ibv_set_ece(qp: *mut Qp, options: Handle) -> c_int;
    }
    real! { c"libmlx5.so.1", None;
        pub fn mlx5dv_devx_qp_modify(qp: *mut Qp, input: Handle, input_size: usize, output: Handle, output_size: usize) -> c_int;
    }
}

/// Whether the provider purges completions at a reset. None for one whose reset is not known to be safe.
fn purges(vendor: u32) -> Option<bool> {
    const SOFT_ROCE: u32 = 0xff_ffff;
    if abi::MELLANOX.contains(&vendor) {
        Some(true)
    } else {
        (vendor == SOFT_ROCE).then_some(false)
    }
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
    // SAFETY: as the caller promises. A parked QP is live, and nobody else's.
    unsafe {
        let poolable = with_pool(|rank, pool| {
            let device = Device::of(&pd)?;
            let wanted = attributes
                .as_ref()
                .filter(|wanted| wanted.qp_type == abi::QPT_RC)?;
            if !pool.locked_cqs.contains(wanted.send_cq.addr())
                || !pool.locked_cqs.contains(wanted.recv_cq.addr())
            {
                return None;
            }
            let uses = [
                device.id(),
                pd as usize,
                wanted.send_cq as usize,
                wanted.recv_cq as usize,
                wanted.srq as usize,
            ];
            let (key, purges) = (
                Key {
                    uses,
                    signals_all: wanted.sq_sig_all != 0,
                    asked: wanted.cap,
                },
                purges(rank.open_device(device)?.vendor())?,
            );
            let taken = pool.take(key);
            rank.account()
                .inspect(|account| account.count_pool_request(taken.is_some()));
            if rank.parking_places(device) == 0 {
                give_back(|_| true);
            }
            Some((
                pool,
                Lent {
                    key,
                    purges,
                    ..Lent::default()
                },
                taken,
            ))
        });
        let Some((pool, lent, taken)) = poolable.flatten() else {
            return create();
        };
        let qp = taken.map_or_else(create, |parked| {
            let qp = parked.qp as *mut Qp;
            ((*qp).qp_context, (*attributes).cap) = ((*attributes).qp_context, parked.lent.granted);
            qp
        });
        if !qp.is_null() {
            quietly(|| {
                pool.lent.insert(
                    qp as usize,
                    Lent {
                        granted: (*attributes).cap,
                        ..lent
                    },
                )
            });
        }
        qp
    }
}

/// Lets the QPs of a new CQ from `ibv_create_cq` be pooled.
pub fn allow_cq(cq: Handle) {
    if !cq.is_null() {
        with_pool(|_, pool| pool.locked_cqs.insert(cq.addr(), ()));
    }
}

/// Makes sure that this QP is never parked.
pub fn disown(qp: *mut Qp) {
    with_pool(|_, pool| pool.lent.remove(qp.addr()));
}

/// Returns whether the QP is now parked, in place of being destroyed.
///
/// # Safety
/// `qp` must be null or live.
pub unsafe fn park(qp: *mut Qp) -> bool {
    let parked = with_pool(|rank, pool| {
        let lent = pool.lent.remove(qp as usize)?;
        // SAFETY: a lent QP is live.
        let device = unsafe { Device::of(&qp) }?;
        let (account, places) = (rank.account()?, rank.parking_places(device));
        if places == 0 {
            give_back(|_| true);
        } else if pool.is_full() || account.job_parked() >= places {
            pool.evict_idle(|idle| destroy_parked(rank, idle));
        }
        // SAFETY: as above.
        let is_clean =
            !pool.is_full() && account.job_parked() < places && unsafe { reset(qp, device, lent) };
        (is_clean && pool.park(qp as usize, lent)).then(|| account.add_parked())
    });
    parked.flatten().is_some()
}

/// A caller that goes by dlvsym can connect a QP without our hooks, and through DEVX without libibverbs knowing.
///
/// # Safety
/// `qp` must be live.
unsafe fn has_unseen_connection(qp: *mut Qp, lent: Lent) -> bool {
    let (mut found, mut created_with) = (QpAttr::default(), MaybeUninit::<QpInitAttr>::uninit());
    // SAFETY: the QP is live, and both buffers have the size of what the query writes.
    unsafe {
        let believed = (*qp).state;
        if believed > abi::QPS_INIT {
            return lent.quarantine.is_none();
        }
        real::ibv_query_qp(qp, &mut found, STATE, created_with.as_mut_ptr()) != 0
            || found.qp_state != believed
    }
}

/// Returns whether nothing of the QP's past can reach its next owner.
unsafe fn reset(qp: *mut Qp, device: Device, lent: Lent) -> bool {
    // SAFETY: the QP is live, and so is its context.
    unsafe {
        if has_unseen_connection(qp, lent) {
            return false;
        }
        let is_reset = (*qp).state == abi::QPS_RESET
            || real::ibv_modify_qp(qp, &QpAttr::default(), STATE) == 0;
        let watches_polls = || {
            patch(
                Context::poll_cq_slot((*qp).context),
                poll_cq as *const () as usize,
                &POLL_CQ,
            )
        };
        // A real destroy would withdraw the QP's unread events.
        is_reset
            && (lent.quarantine.is_none()
                || (!device.has_unread_event() && (lent.purges || watches_polls())))
    }
}

fn destroy_parked(rank: &Rank, qp: usize) {
    rank.account().inspect(|account| account.remove_parked());
    // SAFETY: a parked QP is live, and nobody else's.
    unsafe { super::verbs::destroy_for_good(qp as _) };
}

/// Really destroys the parked QPs that `is_chosen`. Returns whether there were any.
pub fn give_back(is_chosen: impl Fn(&Parked) -> bool) -> bool {
    let drain = |rank: &Rank, pool: &Pool| {
        let count = std::iter::from_fn(|| {
            pool.evict(&is_chosen, |qp| destroy_parked(rank, qp))
                .then_some(())
        })
        .count();
        pool.wait_for_leavers();
        count > 0
    };
    with_pool(drain) == Some(true)
}

/// A parked QP would make the teardown of anything that it uses fail.
pub fn unpin(object: usize) {
    give_back(|parked| object != 0 && parked.lent.key.uses.contains(&object));
}

static POLL_CQ: AtomicUsize = AtomicUsize::new(0);

/// Soft-RoCE leaves a reset QP's completions in its CQs, so there, and only there, we watch for empty polls.
unsafe extern "C-unwind" fn poll_cq(cq: Handle, most: c_int, completions: Handle) -> c_int {
    let tick = with_pool(|_, pool| pool.tick());
    // SAFETY: `patch` stored the original, which has this signature, before it put us in place.
    let found = unsafe {
        std::mem::transmute::<usize, unsafe extern "C-unwind" fn(Handle, c_int, Handle) -> c_int>(
            POLL_CQ.load(Relaxed),
        )(cq, most, completions)
    };
    if let Some(tick) = tick.filter(|_| (0..most).contains(&found)) {
        with_pool(|_, pool| pool.swept(cq as usize, tick));
    }
    found
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_modify_qp(
    qp: *mut Qp,
    attributes: *const QpAttr,
    mask: c_int,
) -> c_int {
    const TIMEOUT_AND_RETRIES: c_int = 1 << 9 | 1 << 10;
    /// For a QP that only receives, and so never shows us a time-out: Open MPI's, the longest in common use.
    const UNKNOWN_PEER: (u8, u8) = (20, 7);
    with_pool(|_, pool| {
        // SAFETY: the program passes valid attributes.
        let wanted = unsafe { attributes.as_ref() }
            .filter(|wanted| mask & STATE != 0 && wanted.qp_state > abi::QPS_INIT)?;
        let lent = pool.lent.remove(qp as usize)?;
        let quarantine = match wanted.qp_state {
            _ if mask & TIMEOUT_AND_RETRIES == TIMEOUT_AND_RETRIES => {
                pool::quarantine(wanted.timeout, wanted.retry_cnt)?
            }
            // Connected a second time, it would need the longer of two waits; it is not worth keeping.
            abi::QPS_RTR => pool::quarantine(UNKNOWN_PEER.0, UNKNOWN_PEER.1)
                .filter(|_| lent.quarantine.is_none())?,
            _ => lent.quarantine.unwrap_or(Duration::ZERO),
        };
        pool.lent.insert(
            qp as usize,
            Lent {
                quarantine: Some(quarantine),
                ..lent
            },
        );
        Some(())
    });
    // SAFETY: the arguments are the program's own.
    unsafe { real::ibv_modify_qp(qp, attributes, mask) }
}

/// Nobody promises that a reset undoes these options.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_set_ece(qp: *mut Qp, options: Handle) -> c_int {
    disown(qp);
    // SAFETY: the arguments are the program's own.
    unsafe { real::ibv_set_ece(qp, options) }
}

/// This goes straight to the firmware, so neither libibverbs nor the kernel knows what a reset must undo.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_qp_modify(
    qp: *mut Qp,
    input: Handle,
    input_size: usize,
    output: Handle,
    output_size: usize,
) -> c_int {
    disown(qp);
    // SAFETY: the arguments are the program's own.
    unsafe { real::mlx5dv_devx_qp_modify(qp, input, input_size, output, output_size) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_get_async_event(
    context: *mut Context,
    event: *mut AsyncEvent,
) -> c_int {
    loop {
        // SAFETY: the arguments are the program's own, and the event is filled in on success.
        unsafe {
            let status = real::ibv_get_async_event(context, event);
            let was_parked = (status == 0)
                .then(|| (*event).qp())
                .flatten()
                .and_then(|qp| {
                    with_pool(|rank, pool| {
                        // Its destroy must now wait for the program's acknowledgement, so it has to be a real one.
                        pool.lent.remove(qp);
                        pool.evict(
                            |parked| parked.qp == qp,
                            |qp| {
                                real::ibv_ack_async_event(event);
                                destroy_parked(rank, qp);
                            },
                        )
                    })
                });
            if was_parked != Some(true) {
                return status;
            }
        }
    }
}

macro_rules! teardown {
    ($($name:ident),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(object: Handle) -> c_int {
            unpin(object as usize);
            with_pool(|_, pool| pool.locked_cqs.remove(object.addr()));
            // SAFETY: the argument is the program's own.
            unsafe { real::$name(object) }
        }
    )+};
}
teardown!(ibv_destroy_cq, ibv_destroy_srq, ibv_dealloc_pd);
