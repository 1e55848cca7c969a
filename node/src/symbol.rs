//! Finds the real function behind a name that a preload may also define.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

pub struct Symbol {
    pub name: &'static CStr,
    /// None for rdma-core's private symbols, whose version changes with each release.
    pub version: Option<&'static CStr>,
    pub library: &'static CStr,
}

pub const LIBIBVERBS: &CStr = c"libibverbs.so.1";

impl Symbol {
    /// The next definition after the calling object: another preload's, else the library's. It loads nothing, since
    /// a program that has no such library may only be probing for one.
    pub fn find(&self) -> Option<NonNull<c_void>> {
        let found = self
            .find_in(libc::RTLD_NEXT)
            .or_else(|| self.find_in_loaded(self.library))
            .or_else(|| {
                objects_after_ours()
                    .iter()
                    .find_map(|object| self.find_in_loaded(object))
            });
        // SAFETY: takes no argument. A failed look-up of ours must not show in the program's next dlerror.
        unsafe { libc::dlerror() };
        found
    }

    /// RTLD_NEXT cannot see what a plugin loaded with RTLD_LOCAL, so this goes by handle. A handle that serves is
    /// never closed: unloading the plugin must not unmap a function that we remember.
    fn find_in_loaded(&self, object: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the name ends in NUL.
        let handle = NonNull::new(unsafe {
            libc::dlopen(object.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
        })?;
        let found = self.find_in(handle.as_ptr());
        if found.is_none() {
            // SAFETY: this gives back the reference that was taken above, and nothing from it is kept.
            unsafe { libc::dlclose(handle.as_ptr()) };
        }
        found
    }

    /// `dlvsym` skips a preload's unversioned definition, and `dlsym` picks the IBVERBS_1.0 ABI on old
    /// glibc. So `dlsym` chooses the object, and `dlvsym` the version within it.
    fn find_in(&self, scope: *mut c_void) -> Option<NonNull<c_void>> {
        // SAFETY: the scope is RTLD_NEXT or an open handle, and the strings end in NUL.
        unsafe {
            let first = NonNull::new(libc::dlsym(scope, self.name.as_ptr()))?;
            let exact = self.version.and_then(|version| {
                NonNull::new(libc::dlvsym(scope, self.name.as_ptr(), version.as_ptr()))
            });
            Some(
                exact
                    .filter(|exact| object_of(*exact) == object_of(first))
                    .unwrap_or(first),
            )
        }
    }
}

fn object_of(address: NonNull<c_void>) -> Option<*mut c_void> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: dladdr takes any address, and all zeroes is a valid Dl_info.
    unsafe {
        (libc::dladdr(address.as_ptr(), info.as_mut_ptr()) != 0)
            .then(|| info.assume_init().dli_fbase)
    }
}

/// Loads a library for good. Returns whether it could.
pub fn load(library: &CStr) -> bool {
    // SAFETY: the name ends in NUL.
    unsafe { !libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL).is_null() }
}

/// One of these may be the library under another name, as Python wheels carry it, or a plugin with verbs of its own
/// that load the library when they are first called. Those before ours would call us back.
fn objects_after_ours() -> Vec<CString> {
    struct Search {
        ours: usize,
        is_past_ours: bool,
        paths: Vec<CString>,
    }
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry with a name, and the `Search` given below.
        let (path, base, search) = unsafe {
            (
                CStr::from_ptr((*object).dlpi_name),
                (*object).dlpi_addr,
                &mut *search.cast::<Search>(),
            )
        };
        if search.is_past_ours {
            search.paths.push(path.to_owned());
        }
        search.is_past_ours |= base as usize == search.ours;
        0
    }
    let Some(ours) = object_of(NonNull::from(LIBIBVERBS).cast()) else {
        return Vec::new();
    };
    let mut search = Search {
        ours: ours.addr(),
        is_past_ours: false,
        paths: Vec::new(),
    };
    // SAFETY: `search` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.paths
}
