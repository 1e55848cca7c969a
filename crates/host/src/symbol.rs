//! Finds the real function behind a name that a preload may also define.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

pub type Address = NonNull<c_void>;

pub struct Symbol {
    pub name: &'static CStr,
    /// None for rdma-core's private symbols, whose version changes with each release.
    pub version: Option<&'static CStr>,
    pub library: &'static CStr,
}

impl Symbol {
    /// The next definition after the calling object: another preload's, else the library's. It
    /// loads nothing, since a program that has no such library may only be probing for one.
    pub fn find(&self) -> Option<Address> {
        let found = self.search();
        // SAFETY: takes no argument. Our failed look-ups must not show in the program's dlerror.
        unsafe { libc::dlerror() };
        found
    }

    fn search(&self) -> Option<Address> {
        if let Some(address) = self.find_in(libc::RTLD_NEXT) {
            return Some(address);
        }
        if let Some(address) = self.find_in_loaded(self.library) {
            return Some(address);
        }
        objects_after_ours()
            .iter()
            .find_map(|object| self.find_in_loaded(object))
    }

    /// RTLD_NEXT cannot see what a plugin loaded with RTLD_LOCAL, so this goes by handle. A handle
    /// that serves is never closed: unloading the plugin must not unmap a function that we keep.
    fn find_in_loaded(&self, object: &CStr) -> Option<Address> {
        // SAFETY: the name ends in NUL.
        let handle = unsafe { libc::dlopen(object.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if handle.is_null() {
            return None;
        }
        let found = self.find_in(handle);
        if found.is_none() {
            // SAFETY: this gives back the reference taken above, and nothing from it is kept.
            unsafe { libc::dlclose(handle) };
        }
        found
    }

    /// `dlvsym` skips a preload's unversioned definition, and `dlsym` picks the IBVERBS_1.0 ABI on
    /// old glibc. So `dlsym` chooses the object, and `dlvsym` the version within it.
    fn find_in(&self, scope: *mut c_void) -> Option<Address> {
        // SAFETY: the scope is RTLD_NEXT or an open handle, and the name ends in NUL.
        let first = NonNull::new(unsafe { libc::dlsym(scope, self.name.as_ptr()) })?;
        let Some(version) = self.version else {
            return Some(first);
        };
        // SAFETY: the same scope and name, and the version ends in NUL.
        let exact = unsafe { libc::dlvsym(scope, self.name.as_ptr(), version.as_ptr()) };
        match NonNull::new(exact) {
            Some(exact) if base_of(exact) == base_of(first) => Some(exact),
            _ => Some(first),
        }
    }
}

/// Where the object that holds this address is loaded.
fn base_of(address: Address) -> Option<usize> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: dladdr takes any address, and all zeroes is a valid Dl_info.
    unsafe {
        if libc::dladdr(address.as_ptr(), info.as_mut_ptr()) == 0 {
            return None;
        }
        Some(info.assume_init().dli_fbase.addr())
    }
}

/// Loads a library for good. Returns whether it could.
pub fn load(library: &CStr) -> bool {
    // SAFETY: the name ends in NUL.
    let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) };
    !handle.is_null()
}

/// One of these may be the library under another name, as Python wheels carry it, or a plugin with
/// verbs of its own that load the library when first called. Those before ours would call us back.
fn objects_after_ours() -> Vec<CString> {
    let our_base = base_of(NonNull::from(c"a constant of ours").cast());
    let from_ours = loaded_objects()
        .into_iter()
        .skip_while(|object| Some(object.base) != our_base);
    from_ours.skip(1).map(|object| object.path).collect()
}

struct LoadedObject {
    path: CString,
    base: usize,
}

/// In the order in which they were loaded.
fn loaded_objects() -> Vec<LoadedObject> {
    unsafe extern "C" fn add(entry: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry with a name, and the list that is given below.
        unsafe {
            let path = CStr::from_ptr((*entry).dlpi_name).to_owned();
            let base = (*entry).dlpi_addr as usize;
            (*list.cast::<Vec<LoadedObject>>()).push(LoadedObject { path, base });
        }
        0
    }
    let mut objects: Vec<LoadedObject> = Vec::new();
    // SAFETY: `objects` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut objects).cast()) };
    objects
}
