//! Every create of a QP passes through here: first the quota, then the adapter. On a refusal the
//! pool's QPs are given back, then we wait, and only then comes the diagnosis. With no option set,
//! the real call is made once, as the program made it.

use super::call::{Call, VerbError};
use super::patch::Original;
use super::quota::{self, OverQuota};
use super::{counting, nesting, pooling};
use crate::current::with_rank;
use crate::device::OpenDevice;
use crate::ffi::{errno, ffi_guard, set_errno};
use crate::state::waiting::Wait;
use qpguard_diagnosis::failure::Depth;
use qpguard_host::verbs::abi::{Context, Qp, QpInitAttr};
use qpguard_planner::driver::Driver;
use std::ffi::c_int;
use std::time::Duration;

#[derive(Clone, Copy)]
enum CreateError {
    OverQuota,
    Refused(VerbError),
}

fn try_once<T>(create: impl FnOnce() -> Result<T, VerbError>) -> Result<T, CreateError> {
    match quota::within(create) {
        Ok(result) => result.map_err(CreateError::Refused),
        Err(OverQuota) => Err(CreateError::OverQuota),
    }
}

/// Reports the error, and returns the errno that the program gets.
fn give_up(call: Call, error: CreateError) -> c_int {
    if let CreateError::Refused(error) = error {
        call.failed(error);
        return error.errno;
    }
    // The quota fails as a full adapter would.
    with_rank(|rank| {
        if let (Some(failure), Some(quota)) = (
            call.failure(VerbError::new(libc::ENOMEM)),
            rank.options.quota,
        ) {
            rank.reporter
                .over_quota(&rank.member, &rank.holdings, &failure, quota);
        }
    });
    set_errno(libc::ENOMEM);
    libc::ENOMEM
}

/// For a command, which may run under a provider's lock, and so gets one try. Returns its status.
pub fn through_command(call: Call, create: impl FnOnce() -> Result<(), VerbError>) -> c_int {
    match try_once(create) {
        Ok(()) => 0,
        Err(error) => give_up(call, error),
    }
}

/// For a public function. No provider's lock is held, so we may destroy and sleep between tries.
pub fn with_retries<T>(
    call: Call,
    mut create: impl FnMut() -> Result<*mut T, VerbError>,
) -> *mut T {
    let errno_before = errno();
    let mut wait = None;
    loop {
        let error = match try_once(&mut create) {
            Ok(created) => return created,
            Err(error) => error,
        };
        if !nesting::is_outermost() || !make_room(call, error, &mut wait) {
            give_up(call, error);
            return std::ptr::null_mut();
        }
        set_errno(errno_before);
    }
}

/// Returns whether another try may succeed.
fn make_room(call: Call, error: CreateError, wait: &mut Option<Wait>) -> bool {
    let CreateError::Refused(error) = error else {
        return pooling::give_back_all();
    };
    // mlx5 may refuse one QP too many with EINVAL, which a provider's own checks never reach.
    let is_mlx5 = || {
        with_rank(|rank| rank.holdings.known_driver_of(call.device?)) == Some(Some(Driver::Mlx5))
    };
    let is_own_fault =
        error.errno == libc::EINVAL && (error.depth == Depth::Provider || !is_mlx5());
    if !is_own_fault && pooling::give_back_all() {
        return true;
    }
    let Some(pause) = next_pause(call, error, wait) else {
        return false;
    };
    ffi_guard(|| std::thread::sleep(pause));
    true
}

fn next_pause(call: Call, error: VerbError, wait: &mut Option<Wait>) -> Option<Duration> {
    let pause = with_rank(|rank| {
        if !rank.waiter.is_willing() {
            return None;
        }
        if wait.is_none() {
            *wait = rank
                .waiter
                .begin(&rank.member, rank.holdings.account(), &call.failure(error)?);
        }
        rank.waiter.next_pause(wait.as_mut()?)
    });
    pause.flatten()
}

/// A public function that creates an `ibv_qp`.
///
/// # Safety
/// `attributes` must be null or valid, and `create` must return null or a live QP.
pub unsafe fn create_qp(
    verb: &'static str,
    device: Option<OpenDevice>,
    attributes: *mut QpInitAttr,
    create: impl Fn() -> *mut Qp,
) -> *mut Qp {
    // SAFETY: the attributes are null or valid.
    let wanted = unsafe { attributes.as_ref() };
    let asked = wanted.map(|wanted| wanted.cap);
    let mut is_retry = false;
    with_retries(Call::for_qp(verb, wanted, device), || {
        // A provider may round the capacities up before it fails.
        if is_retry && let Some(asked) = asked {
            // SAFETY: the attributes are valid, since `asked` came from them.
            unsafe { (*attributes).cap = asked };
        }
        is_retry = true;
        let made = nesting::call_nested(&create);
        // SAFETY: `create` returns null or a live QP.
        let Some(qp) = (unsafe { made.result.as_ref() }) else {
            return Err(VerbError::after(&made));
        };
        if !made.is_counted {
            counting::count_qp(device, qp.qp_type);
        }
        Ok(made.result)
    })
}

static CREATE_QP_EX: Original = Original::new();

/// The header's inline `ibv_create_qp_ex` calls through the context, so no export sees it before
/// the provider has taken its locks. To give QPs back or to wait, we must stand in front.
///
/// # Safety
/// `context` must be open.
pub unsafe fn route_extended_creates(context: *mut Context) {
    // SAFETY: the context is open, and `create_qp_ex` has the slot's signature.
    unsafe {
        if let Some(slot) = Context::create_qp_ex_slot(context) {
            CREATE_QP_EX.replace(slot, create_qp_ex as *const ());
        }
    }
}

unsafe extern "C-unwind" fn create_qp_ex(
    context: *mut Context,
    attributes: *mut QpInitAttr,
) -> *mut Qp {
    type CreateQpEx = unsafe extern "C-unwind" fn(*mut Context, *mut QpInitAttr) -> *mut Qp;
    // SAFETY: the original has this signature, and was stored before we were put in its place. The
    // program passes an open context and valid attributes.
    unsafe {
        let original = std::mem::transmute::<usize, CreateQpEx>(CREATE_QP_EX.address());
        create_qp(
            "ibv_create_qp_ex",
            OpenDevice::new(&context),
            attributes,
            || original(context, attributes),
        )
    }
}
