//! Every create of a QP passes through here: the quota, the adapter, and on a refusal the pool's QPs back, a wait,
//! and only then the diagnosis. With no option set, the real call is made once, as the program made it.

use super::{Call, Device, LAYER, Layer, count_qp, pooling, through_public};
use crate::lifecycle::{with_quota, with_rank};
use crate::rank::Rank;
use crate::real::{errno, quietly, set_errno};
use crate::wait::Wait;
use qpguard_node::evidence::{Firmware, Request};
use qpguard_node::ledger::Kind;
use qpguard_node::verbs::{Context, Qp, QpInitAttr};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub struct Refusal {
    pub errno: c_int,
    pub firmware: Option<Firmware>,
}

thread_local! {
    /// Whether this thread has claimed a place in the quota that no QP has taken yet.
    static HOLDS_FREE_CLAIM: Cell<bool> = const { Cell::new(false) };
}

/// Counts a new QP. It holds exactly one claim from now until it is destroyed, which a provider that cannot finish
/// the create does before it returns.
pub(super) fn count(rank: &Rank, device: Device, kind: Kind) {
    let is_counted = rank.qp_created(device, kind);
    if !is_counted || rank.options.quota.is_none() {
        return;
    }
    let was_claimed = HOLDS_FREE_CLAIM.replace(false);
    if !was_claimed && let Some(account) = rank.account() {
        account.add_claim();
    }
}

impl Call<'_> {
    /// One try within the quota. None if the quota refuses. The outermost hook makes the claim.
    pub(super) fn within_quota<T>(
        self,
        attempt: impl FnOnce() -> Result<T, Refusal>,
    ) -> Option<Result<T, Refusal>> {
        let is_claimed = if LAYER.get() == Layer::None {
            with_quota(|rank| rank.claim_qp()).flatten()
        } else {
            None
        };
        match is_claimed {
            None => Some(attempt()),
            Some(false) => None,
            Some(true) => {
                HOLDS_FREE_CLAIM.set(true);
                let result = attempt();
                if HOLDS_FREE_CLAIM.replace(false) {
                    with_rank(|rank| rank.account().map(|account| account.release_claims(1)));
                }
                Some(result)
            }
        }
    }

    /// Fails as a full adapter would.
    pub(super) fn over_quota(self) -> c_int {
        with_rank(|rank| {
            self.device.map(|device| {
                crate::diagnose::over_quota(rank, &self.failure(device, libc::ENOMEM, None))
            })
        });
        set_errno(libc::ENOMEM);
        libc::ENOMEM
    }

    /// For a public function: no provider's lock is held, so we may destroy and sleep.
    pub(super) fn route<T>(self, mut attempt: impl FnMut() -> Result<*mut T, Refusal>) -> *mut T {
        let (mut wait, errno_before) = (Wait::default(), errno());
        loop {
            let refusal = match self.within_quota(&mut attempt) {
                Some(Ok(created)) => return created,
                Some(Err(refusal)) => Some(refusal),
                None => None,
            };
            if LAYER.get() != Layer::None || !self.makes_room(refusal, &mut wait) {
                match refusal {
                    Some(Refusal { errno, firmware }) => self.failed(errno, firmware),
                    None => _ = self.over_quota(),
                }
                return std::ptr::null_mut();
            }
            set_errno(errno_before);
        }
    }

    /// Returns whether another try may succeed. `refusal` is None for the quota's.
    fn makes_room(self, refusal: Option<Refusal>, wait: &mut Wait) -> bool {
        if refusal.is_none_or(|refusal| refusal.errno != libc::EINVAL)
            && pooling::give_back(|_| true)
        {
            return true;
        }
        let pause = refusal.zip(self.device).and_then(|(refusal, device)| {
            with_rank(|rank| {
                wait.next_pause(rank, || {
                    self.failure(device, refusal.errno, refusal.firmware)
                })
            })?
        });
        pause
            .and_then(|pause| quietly(|| std::thread::sleep(pause)))
            .is_some()
    }
}

/// A public function that creates a QP.
///
/// # Safety
/// `attributes` must be null or valid, and `call` must return null or a live QP.
pub unsafe fn create_qp(
    verb: &'static str,
    device: Option<Device>,
    attributes: *mut QpInitAttr,
    call: impl Fn() -> *mut Qp,
) -> *mut Qp {
    // SAFETY: as the caller promises.
    unsafe {
        let asked = attributes.as_ref().map(|attributes| attributes.cap);
        let mut is_retry = false;
        Call {
            verb,
            request: Request::Qp(asked),
            device,
        }
        .route(|| {
            // A provider may round the capacities up before it fails.
            if let Some(asked) = asked.filter(|_| std::mem::replace(&mut is_retry, true)) {
                (*attributes).cap = asked;
            }
            let (qp, counted) = through_public(&call);
            let qp_type = qp
                .as_ref()
                .ok_or(Refusal {
                    errno: errno(),
                    firmware: None,
                })?
                .qp_type;
            if !counted {
                count_qp(device, qp_type);
            }
            Ok(qp)
        })
    }
}

/// Replaces a function pointer in a context with `ours`, which calls `original`. Returns whether it is in place:
/// we keep one original, so a context with another is left alone.
///
/// # Safety
/// `slot` must point to a function pointer with the signature of `ours`.
pub unsafe fn patch(slot: *mut usize, ours: usize, original: &AtomicUsize) -> bool {
    // SAFETY: as the caller promises. Other threads read the pointer whole.
    let slot = unsafe { AtomicUsize::from_ptr(slot) };
    let found = slot.load(Relaxed);
    let is_known = || {
        original
            .compare_exchange(0, found, Relaxed, Relaxed)
            .err()
            .is_none_or(|known| known == found)
    };
    if found != 0 && found != ours && is_known() {
        slot.store(ours, std::sync::atomic::Ordering::Release);
    }
    slot.load(Relaxed) == ours
}

static CREATE_QP_EX: AtomicUsize = AtomicUsize::new(0);

/// The header's inline `ibv_create_qp_ex` calls through the context, so no export sees it before the provider has
/// taken its locks. To give QPs back or to wait, we must stand in front.
///
/// # Safety
/// `context` must be open.
pub unsafe fn route_extended_creates(context: *mut Context) {
    // SAFETY: as the caller promises; `create_qp_ex_slot` checks that the context has the slot.
    unsafe {
        Context::create_qp_ex_slot(context)
            .map(|slot| patch(slot, create_qp_ex as *const () as usize, &CREATE_QP_EX))
    };
}

unsafe extern "C-unwind" fn create_qp_ex(
    context: *mut Context,
    attributes: *mut QpInitAttr,
) -> *mut Qp {
    // SAFETY: `patch` stored the original, which has this signature, before it put us in place.
    unsafe {
        let original = std::mem::transmute::<
            usize,
            unsafe extern "C-unwind" fn(*mut Context, *mut QpInitAttr) -> *mut Qp,
        >(CREATE_QP_EX.load(Relaxed));
        create_qp(
            "ibv_create_qp_ex",
            Device::new(&context),
            attributes,
            || original(context, attributes),
        )
    }
}
