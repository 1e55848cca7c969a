//! `--route spread` for a plain verbs program, which takes the first device in the list.

use crate::lifecycle::with_rank;
use crate::real::quietly;
use qpguard_node::verbs::Device;
use std::ffi::c_int;

mod real {
    use super::*;
    crate::real::real! { qpguard_node::symbol::LIBIBVERBS, Some(c"IBVERBS_1.1");
        pub fn ibv_get_device_list(count: *mut c_int) -> *mut *const Device;
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_get_device_list(count: *mut c_int) -> *mut *const Device {
    // SAFETY: the argument is the program's own.
    let list = unsafe { real::ibv_get_device_list(count) };
    if !list.is_null() && quietly(|| std::env::var_os("QPGUARD_ROUTE").is_some()) == Some(true) {
        with_rank(|rank| {
            let wanted = rank.routed_adapter()?;
            // SAFETY: the list is ours until we return it, holds valid devices, and ends in null.
            unsafe {
                let position =
                    (0..).map_while(|index| (*list.add(index)).as_ref()).position(|device| device.name() == wanted)?;
                std::slice::from_raw_parts_mut(list, position + 1).rotate_right(1);
            }
            Some(())
        });
    }
    list
}
