//! Finds the real function behind a name that a preload may also define.

use crate::objects;
use crate::sys::c_library;
use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

pub type Address = NonNull<c_void>;

#[derive(Clone, Copy)]
pub struct Symbol {
    pub name: &'static CStr,
    /// None for rdma-core's private symbols, whose version changes with each release.
    pub version: Option<&'static CStr>,
    /// The library that usually holds it, if there is one.
    pub library: Option<&'static CStr>,
}

impl Symbol {
    /// The next definition after the calling object: another preload's, else the library's. It
    /// loads nothing, since a program that has no such library may only be probing for one.
    pub fn find(&self) -> Option<Address> {
        self.find_for(None)
    }

    /// The definition that the code at `caller` would have been given without us. That matters
    /// where plugins have each brought a library of their own with this name in it.
    pub fn find_for(&self, caller: Option<Address>) -> Option<Address> {
        let found = self.search(caller);
        // SAFETY: takes no argument. Our failed look-ups must not show in the program's dlerror.
        unsafe { libc::dlerror() };
        found
    }

    fn search(&self, caller: Option<Address>) -> Option<Address> {
        if let Some(address) = self.find_in(libc::RTLD_NEXT) {
            return Some(address);
        }
        if let Some(plugin) = caller.and_then(objects::after_ours_holding)
            && let Some(address) = self.find_in_loaded(&plugin.path)
        {
            return Some(address);
        }
        if let Some(address) = self
            .library
            .and_then(|library| self.find_in_loaded(library))
        {
            return Some(address);
        }
        // One of these may be the library under another name, as Python wheels carry it, or a
        // plugin with verbs of its own that load the library when first called.
        objects::after_ours()
            .iter()
            .find_map(|object| self.find_in_loaded(&object.path))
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
        // musl has no versions, and no `dlvsym`.
        if !c_library::is_glibc() {
            return Some(first);
        }
        // SAFETY: the same scope and name, and the version ends in NUL.
        let exact = unsafe { libc::dlvsym(scope, self.name.as_ptr(), version.as_ptr()) };
        match NonNull::new(exact) {
            Some(exact) if is_same_object(exact, first) => Some(exact),
            _ => Some(first),
        }
    }
}

fn is_same_object(one: Address, other: Address) -> bool {
    objects::base_of(one) == objects::base_of(other)
}

/// Loads a library for good. Returns whether it could.
pub fn load(library: &CStr) -> bool {
    // SAFETY: the name ends in NUL.
    let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) };
    !handle.is_null()
}
