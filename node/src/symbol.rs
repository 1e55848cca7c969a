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
    /// The next definition after the calling object: another preload's, else the library's.
    pub fn find(&self) -> Option<NonNull<c_void>> {
        let found = self.find_in(libc::RTLD_NEXT).or_else(|| self.find_in(open(self.library)?.as_ptr()));
        // SAFETY: takes no argument. A failed look-up of ours must not show in the program's next dlerror.
        unsafe { libc::dlerror() };
        found
    }

    /// `dlvsym` skips a preload's unversioned definition, and `dlsym` picks the IBVERBS_1.0 ABI on old
    /// glibc. So `dlsym` chooses the object, and `dlvsym` the version within it.
    fn find_in(&self, scope: *mut c_void) -> Option<NonNull<c_void>> {
        // SAFETY: the scope is RTLD_NEXT or an open handle, and the strings end in NUL.
        unsafe {
            let first = NonNull::new(libc::dlsym(scope, self.name.as_ptr()))?;
            let exact = self
                .version
                .and_then(|version| NonNull::new(libc::dlvsym(scope, self.name.as_ptr(), version.as_ptr())));
            Some(exact.filter(|exact| object_of(*exact) == object_of(first)).unwrap_or(first))
        }
    }
}

fn object_of(address: NonNull<c_void>) -> Option<*mut c_void> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: dladdr takes any address, and all zeroes is a valid Dl_info.
    unsafe { (libc::dladdr(address.as_ptr(), info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase) }
}

/// RTLD_NEXT cannot see what a plugin loaded with RTLD_LOCAL, so this goes by handle. The handle is never
/// closed: unloading the plugin must not unmap a function that we remember.
fn open(library: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name ends in NUL.
    let open = |name: &CStr, flags| NonNull::new(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags) });
    open(library, libc::RTLD_NOLOAD)
        .or_else(|| open(&renamed_copy(library)?, libc::RTLD_NOLOAD))
        .or_else(|| open(library, libc::RTLD_LOCAL))
}

/// A loaded copy under a name such as `libibverbs-1a2b3c4d.so.1`, as Python wheels carry it.
fn renamed_copy(library: &CStr) -> Option<CString> {
    struct Search {
        prefix: String,
        found: Option<CString>,
    }
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry with a name, and the `Search` given below.
        let (path, search) = unsafe { (CStr::from_ptr((*object).dlpi_name), &mut *search.cast::<Search>()) };
        let name = path.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        if name.starts_with(search.prefix.as_bytes()) {
            search.found = Some(path.to_owned());
        }
        search.found.is_some().into()
    }
    let mut search = Search { prefix: format!("{}-", library.to_str().ok()?.split('.').next()?), found: None };
    // SAFETY: `search` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.found
}
