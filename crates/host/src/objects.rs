//! The shared objects that this process has loaded. "Ours" is the one that holds this code.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

pub struct LoadedObject {
    /// Empty for the executable.
    pub path: CString,
    base: usize,
}

/// Shows `visit` each object, in the order in which they were loaded. It allocates nothing.
pub fn for_each(mut visit: &mut dyn FnMut(&libc::dl_phdr_info)) {
    type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info);
    unsafe extern "C" fn call(
        entry: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry, and the visitor that is given below.
        unsafe { (*data.cast::<Visitor>())(&*entry) };
        0
    }
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

pub fn all() -> Vec<LoadedObject> {
    let mut objects = Vec::new();
    for_each(&mut |entry| {
        // SAFETY: the loader gives each object a name, which ends in NUL.
        let path = unsafe { CStr::from_ptr(entry.dlpi_name) }.to_owned();
        objects.push(LoadedObject {
            path,
            base: entry.dlpi_addr as usize,
        });
    });
    objects
}

/// Where the object that holds this address is loaded.
pub fn base_of(address: NonNull<c_void>) -> Option<usize> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: dladdr takes any address, and all zeroes is a valid Dl_info.
    unsafe {
        if libc::dladdr(address.as_ptr(), info.as_mut_ptr()) == 0 {
            return None;
        }
        Some(info.assume_init().dli_fbase.addr())
    }
}

fn our_base() -> Option<usize> {
    base_of(NonNull::from(c"a constant of ours").cast())
}

pub fn is_in_ours(address: NonNull<c_void>) -> bool {
    base_of(address) == our_base()
}

pub fn ours() -> Option<LoadedObject> {
    let base = our_base()?;
    all().into_iter().find(|object| object.base == base)
}

/// Those before ours would call us back.
pub fn after_ours() -> Vec<LoadedObject> {
    let base = our_base();
    let from_ours = all()
        .into_iter()
        .skip_while(|object| Some(object.base) != base);
    from_ours.skip(1).collect()
}

pub fn after_ours_holding(address: NonNull<c_void>) -> Option<LoadedObject> {
    let base = base_of(address)?;
    after_ours().into_iter().find(|object| object.base == base)
}
