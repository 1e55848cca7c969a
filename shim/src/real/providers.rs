//! The entry points of libmlx5 and libefa.

use super::lookup::real_functions;
use crate::ffi::Handle;
use qpguard_host::verbs::abi::{Context, DevxUmemIn, Pd, Qp, QpInitAttr};
use std::ffi::c_int;

real_functions! { c"libmlx5.so.1", None;
    pub fn mlx5dv_create_qp(
        context: *mut Context, attributes: *mut QpInitAttr, own: Handle,
    ) -> *mut Qp;
    pub fn mlx5dv_devx_obj_create(
        context: *mut Context,
        input: *const u8, input_size: usize, output: *mut u8, output_size: usize,
    ) -> Handle;
    pub fn mlx5dv_devx_obj_destroy(object: Handle) -> c_int;
    pub fn mlx5dv_devx_qp_modify(
        qp: *mut Qp, input: Handle, input_size: usize, output: Handle, output_size: usize,
    ) -> c_int;
    pub fn mlx5dv_devx_umem_reg(
        context: *mut Context, address: Handle, size: usize, access: u32,
    ) -> Handle;
    pub fn mlx5dv_devx_umem_reg_ex(context: *mut Context, wanted: *const DevxUmemIn) -> Handle;
    pub fn mlx5dv_devx_umem_dereg(umem: Handle) -> c_int;
    pub fn mlx5dv_devx_alloc_uar(context: *mut Context, flags: u32) -> Handle;
}

real_functions! { c"libefa.so.1", None;
    pub fn efadv_create_qp_ex(
        context: *mut Context, attributes: *mut QpInitAttr, own: Handle, own_size: u32,
    ) -> *mut Qp;
    pub fn efadv_create_driver_qp(
        pd: *mut Pd, attributes: *mut QpInitAttr, driver_type: u32,
    ) -> *mut Qp;
}
