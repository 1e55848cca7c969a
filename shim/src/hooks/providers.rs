//! The providers' own entry points. DEVX goes straight to mlx5's firmware, past libibverbs'
//! commands.

use crate::device::OpenDevice;
use crate::ffi::{Handle, errno, ffi_guard};
use crate::real::providers as real;
use crate::router::call::{Call, VerbError};
use crate::router::counting;
use crate::router::create::{self, create_qp};
use qpguard_diagnosis::failure::{Attempt, Depth, FirmwareError};
use qpguard_host::ledger::QpKind;
use qpguard_host::symbol::{Address, Symbol};
use qpguard_host::verbs::abi::{Context, DevxUmemIn, Pd, Qp, QpInitAttr};
use std::ffi::c_int;

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_create_qp(
    context: *mut Context,
    attributes: *mut QpInitAttr,
    own: Handle,
) -> *mut Qp {
    // SAFETY: the program passes an open context and valid attributes.
    unsafe {
        let create = || real::mlx5dv_create_qp(context, attributes, own);
        create_qp(
            "mlx5dv_create_qp",
            OpenDevice::new(&context),
            attributes,
            create,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn efadv_create_qp_ex(
    context: *mut Context,
    attributes: *mut QpInitAttr,
    own: Handle,
    own_size: u32,
) -> *mut Qp {
    // SAFETY: the program passes an open context and valid attributes.
    unsafe {
        let create = || real::efadv_create_qp_ex(context, attributes, own, own_size);
        create_qp(
            "efadv_create_qp_ex",
            OpenDevice::new(&context),
            attributes,
            create,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn efadv_create_driver_qp(
    pd: *mut Pd,
    attributes: *mut QpInitAttr,
    driver_type: u32,
) -> *mut Qp {
    // SAFETY: the program passes a live PD and valid attributes.
    unsafe {
        let create = || real::efadv_create_driver_qp(pd, attributes, driver_type);
        create_qp(
            "efadv_create_driver_qp",
            OpenDevice::of(&pd),
            attributes,
            create,
        )
    }
}

fn opcode_of(command: &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(*command.first_chunk()?))
}

/// For a firmware command that creates no QP.
fn attempt_of(command: &[u8]) -> Attempt {
    const CREATE_MKEY: u16 = 0x200;
    const CREATE_CQ: u16 = 0x400;
    /// The firmware has four kinds: SRQ, XRC_SRQ, XRQ and RMP.
    const CREATE_SHARED_QUEUE: [u16; 4] = [0x700, 0x705, 0x717, 0x90c];
    match opcode_of(command) {
        Some(CREATE_MKEY) => Attempt::MemoryKey,
        Some(CREATE_CQ) => Attempt::Cq { entries: None },
        Some(opcode) if CREATE_SHARED_QUEUE.contains(&opcode) => Attempt::Srq(None),
        _ => Attempt::Other,
    }
}

/// The kind of QP that a firmware command creates, if it creates one.
fn kind_created_by(command: &[u8]) -> Option<QpKind> {
    const CREATE_QP: u16 = 0x500;
    const CREATE_DCT: u16 = 0x710;
    const SERVICE_TYPE_AT: usize = 25;
    let opcode = opcode_of(command)?;
    if opcode == CREATE_DCT {
        return Some(QpKind::Dc);
    }
    if opcode != CREATE_QP {
        return None;
    }
    Some(match command.get(SERVICE_TYPE_AT) {
        Some(0) => QpKind::Rc,
        Some(2) => QpKind::Ud,
        Some(3) => QpKind::Xrc,
        Some(5) => QpKind::Dc,
        _ => QpKind::Other,
    })
}

fn firmware_error(reply: &[u8]) -> Option<FirmwareError> {
    const SYNDROME_AT: usize = 4;
    let status = *reply.first()?;
    if status == 0 {
        return None;
    }
    let syndrome = u32::from_be_bytes(*reply.get(SYNDROME_AT..)?.first_chunk()?);
    Some(FirmwareError { status, syndrome })
}

/// # Safety
/// `start` must be null, or point to `size` bytes that do not change while the slice is in use.
unsafe fn bytes_at<'a>(start: *const u8, size: usize) -> &'a [u8] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: there are `size` bytes at `start`.
    unsafe { std::slice::from_raw_parts(start, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_obj_create(
    context: *mut Context,
    input: *const u8,
    input_size: usize,
    output: *mut u8,
    output_size: usize,
) -> Handle {
    const VERB: &str = "mlx5dv_devx_obj_create";
    // SAFETY: the program passes an open context, and a command that is as long as it says.
    let (device, command) = unsafe { (OpenDevice::new(&context), bytes_at(input, input_size)) };
    // SAFETY: the real function gets the program's arguments unchanged.
    let real_create =
        || unsafe { real::mlx5dv_devx_obj_create(context, input, input_size, output, output_size) };
    let refusal = || VerbError {
        errno: errno(),
        depth: Depth::Firmware,
        // SAFETY: the reply is as long as the program says, and the library is done with it.
        firmware: firmware_error(unsafe { bytes_at(output, output_size) }),
    };

    let (Some(device), Some(kind)) = (device, kind_created_by(command)) else {
        let call = Call::new(VERB, attempt_of(command), device);
        return call.make_or(real_create, |_| refusal()).result;
    };
    create::with_retries(Call::new(VERB, Attempt::Qp(None), Some(device)), || {
        let object = real_create();
        if object.is_null() {
            return Err(refusal());
        }
        counting::count_devx_qp(device, object.addr(), kind);
        Ok(object)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_obj_destroy(object: Handle) -> c_int {
    // SAFETY: the real function gets the program's argument unchanged.
    counting::release(object.addr(), || unsafe {
        real::mlx5dv_devx_obj_destroy(object)
    })
}

/// A umem is memory that is pinned for DEVX objects, such as their rings.
fn register_umem(
    device: Option<OpenDevice>,
    size: usize,
    real_register: impl Fn() -> Handle,
) -> Handle {
    let attempt = Attempt::Memory { bytes: size as u64 };
    let umem = Call::new("mlx5dv_devx_umem_reg", attempt, device)
        .make(real_register)
        .result;
    if !umem.is_null() {
        counting::count_memory(device, umem.addr(), size, 0);
    }
    umem
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_umem_reg(
    context: *mut Context,
    address: Handle,
    size: usize,
    access: u32,
) -> Handle {
    // SAFETY: the program passes an open context, and the real function gets its arguments
    // unchanged.
    unsafe {
        register_umem(OpenDevice::new(&context), size, || {
            real::mlx5dv_devx_umem_reg(context, address, size, access)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_umem_reg_ex(
    context: *mut Context,
    wanted: *const DevxUmemIn,
) -> Handle {
    // SAFETY: the program passes an open context, and null or a whole request.
    unsafe {
        let size = wanted.as_ref().map_or(0, |wanted| wanted.size);
        register_umem(OpenDevice::new(&context), size, || {
            real::mlx5dv_devx_umem_reg_ex(context, wanted)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_umem_dereg(umem: Handle) -> c_int {
    // SAFETY: the real function gets the program's argument unchanged.
    counting::release(umem.addr(), || unsafe {
        real::mlx5dv_devx_umem_dereg(umem)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_alloc_uar(context: *mut Context, flags: u32) -> Handle {
    const FOR_BLUEFLAME: u32 = 0;
    // SAFETY: the program passes an open context.
    let (device, page) = unsafe {
        (
            OpenDevice::new(&context),
            real::mlx5dv_devx_alloc_uar(context, flags),
        )
    };
    if !page.is_null() {
        return page;
    }
    // Libraries ask for this kind first, and the platform may have none.
    let is_expected = flags == FOR_BLUEFLAME && (errno() != libc::ENOMEM || ucx_falls_back());
    if !is_expected {
        Call::new("mlx5dv_devx_alloc_uar", Attempt::Uar, device).failed(VerbError::new(errno()));
    }
    page
}

/// Before 1.18, a UCX that gets no page of its own goes on with the one that its open took.
fn ucx_falls_back() -> bool {
    type GetVersion = unsafe extern "C" fn(*mut u32, *mut u32, *mut u32);
    let symbol = Symbol {
        name: c"ucp_get_version",
        version: None,
        library: Some(c"libucp.so.0"),
    };
    let Some(address) = ffi_guard(|| symbol.find()).flatten() else {
        return false;
    };
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: that is the function's signature, and it only writes the three numbers.
    unsafe {
        std::mem::transmute::<Address, GetVersion>(address)(&mut major, &mut minor, &mut patch)
    };
    (major, minor) < (1, 18)
}
