//! The providers' own entry points. DEVX goes straight to mlx5's firmware, past libibverbs' commands.

use super::router::{self, Refusal, create_qp};
use super::{Call, Device, count_memory, release};
use crate::lifecycle::with_rank;
use crate::rank::Held;
use crate::real::errno;
use qpguard_node::evidence::{Firmware, Request};
use qpguard_node::ledger::Kind;
use qpguard_node::verbs::{Context, Pd, Qp, QpInitAttr};
use std::ffi::{c_int, c_void};

type Handle = *mut c_void;

/// The start of `mlx5dv_devx_umem_in`.
#[repr(C)]
pub(super) struct UmemRequest {
    _address: Handle,
    size: usize,
}

mod real {
    use super::*;
    use crate::real::real;

    real! { c"libmlx5.so.1", None;
        pub fn mlx5dv_create_qp(context: *mut Context, attributes: *mut QpInitAttr, own: Handle) -> *mut Qp;
        pub fn mlx5dv_devx_obj_create(context: *mut Context, input: *const u8, input_size: usize, output: *mut u8, output_size: usize) -> Handle;
        pub fn mlx5dv_devx_obj_destroy(object: Handle) -> c_int;
        pub fn mlx5dv_devx_umem_reg(context: *mut Context, address: Handle, size: usize, access: u32) -> Handle;
        pub fn mlx5dv_devx_umem_reg_ex(context: *mut Context, wanted: *const UmemRequest) -> Handle;
        pub fn mlx5dv_devx_umem_dereg(umem: Handle) -> c_int;
        pub fn mlx5dv_devx_alloc_uar(context: *mut Context, flags: u32) -> Handle;
    }
    real! { c"libefa.so.1", None;
        pub fn efadv_create_qp_ex(context: *mut Context, attributes: *mut QpInitAttr, own: Handle, own_size: u32) -> *mut Qp;
        pub fn efadv_create_driver_qp(pd: *mut Pd, attributes: *mut QpInitAttr, driver_type: u32) -> *mut Qp;
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_create_qp(
    context: *mut Context,
    attributes: *mut QpInitAttr,
    own: Handle,
) -> *mut Qp {
    // SAFETY: the arguments are the program's own.
    unsafe {
        create_qp(
            "mlx5dv_create_qp",
            Device::new(&context),
            attributes,
            || real::mlx5dv_create_qp(context, attributes, own),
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
    // SAFETY: the arguments are the program's own.
    unsafe {
        create_qp(
            "efadv_create_qp_ex",
            Device::new(&context),
            attributes,
            || real::efadv_create_qp_ex(context, attributes, own, own_size),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn efadv_create_driver_qp(
    pd: *mut Pd,
    attributes: *mut QpInitAttr,
    driver_type: u32,
) -> *mut Qp {
    // SAFETY: the arguments are the program's own.
    unsafe {
        create_qp(
            "efadv_create_driver_qp",
            Device::of(&pd),
            attributes,
            || real::efadv_create_driver_qp(pd, attributes, driver_type),
        )
    }
}

/// The kind of QP that a firmware command creates, if it creates one.
fn devx_kind(command: &[u8]) -> Option<Kind> {
    const CREATE_QP: u16 = 0x500;
    const CREATE_DCT: u16 = 0x710;
    const SERVICE_TYPE: usize = 25;
    match (
        u16::from_be_bytes(*command.first_chunk()?),
        command.get(SERVICE_TYPE),
    ) {
        (CREATE_QP, Some(0)) => Some(Kind::Rc),
        (CREATE_QP, Some(2)) => Some(Kind::Ud),
        (CREATE_QP, Some(3)) => Some(Kind::Xrc),
        (CREATE_QP, Some(5)) | (CREATE_DCT, _) => Some(Kind::Dc),
        (CREATE_QP, _) => Some(Kind::Other),
        _ => None,
    }
}

fn devx_refusal(reply: &[u8]) -> Option<Firmware> {
    let &[status, _, _, _, a, b, c, d] = reply.first_chunk()?;
    (status != 0).then(|| Firmware {
        status,
        syndrome: u32::from_be_bytes([a, b, c, d]),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_obj_create(
    context: *mut Context,
    input: *const u8,
    input_size: usize,
    output: *mut u8,
    output_size: usize,
) -> Handle {
    // SAFETY: the arguments are the program's own, and each buffer is null or as long as it says.
    unsafe {
        let bytes = |start: *const u8, size| {
            if start.is_null() {
                &[][..]
            } else {
                std::slice::from_raw_parts(start, size)
            }
        };
        let (device, kind) = (Device::new(&context), devx_kind(bytes(input, input_size)));
        let create =
            || real::mlx5dv_devx_obj_create(context, input, input_size, output, output_size);
        let call = |request| Call {
            verb: "mlx5dv_devx_obj_create",
            request,
            device,
        };
        // Other objects are often made as probes, so the firmware's word on those is not passed on.
        let Some((device, kind)) = device.zip(kind) else {
            return call(Request::Other).watch(create);
        };
        call(Request::Qp(None)).route(|| {
            let object = create();
            if object.is_null() {
                return Err(Refusal {
                    errno: errno(),
                    firmware: devx_refusal(bytes(output, output_size)),
                });
            }
            with_rank(|rank| {
                rank.handles.insert(
                    object as usize,
                    Held::DevxQp {
                        context: device.id(),
                        kind,
                    },
                );
                router::count(rank, device, kind);
            });
            Ok(object)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_obj_destroy(object: Handle) -> c_int {
    // SAFETY: the argument is the program's own.
    release(object as usize, || unsafe {
        real::mlx5dv_devx_obj_destroy(object)
    })
}

/// A umem is memory that is pinned for DEVX objects, such as their rings.
fn register_umem(device: Option<Device>, size: usize, register: impl Fn() -> Handle) -> Handle {
    let call = Call {
        verb: "mlx5dv_devx_umem_reg",
        request: Request::Memory { bytes: size as u64 },
        device,
    };
    let umem = call.watch(register);
    if !umem.is_null() {
        count_memory(device, umem.addr(), size, 0);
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
    // SAFETY: the arguments are the program's own.
    unsafe {
        register_umem(Device::new(&context), size, || {
            real::mlx5dv_devx_umem_reg(context, address, size, access)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_umem_reg_ex(
    context: *mut Context,
    wanted: *const UmemRequest,
) -> Handle {
    // SAFETY: the arguments are the program's own, and `wanted` is null or a whole request.
    unsafe {
        let size = wanted.as_ref().map_or(0, |wanted| wanted.size);
        register_umem(Device::new(&context), size, || {
            real::mlx5dv_devx_umem_reg_ex(context, wanted)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_umem_dereg(umem: Handle) -> c_int {
    // SAFETY: the argument is the program's own.
    release(umem.addr(), || unsafe {
        real::mlx5dv_devx_umem_dereg(umem)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_alloc_uar(context: *mut Context, flags: u32) -> Handle {
    // SAFETY: the arguments are the program's own.
    unsafe {
        Call {
            verb: "mlx5dv_devx_alloc_uar",
            request: Request::Uar,
            device: Device::new(&context),
        }
        .watch(|| real::mlx5dv_devx_alloc_uar(context, flags))
    }
}
