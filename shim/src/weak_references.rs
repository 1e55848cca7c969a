//! Hides our hooks on MPI's start from a program that only probes for MPI.
//!
//! Such a program declares `MPI_Init` weak, and calls MPI if its address is not null. The loader
//! has given it the address of our hook, so it would go on to call functions that are not there.
//! Where there is no real function, we put the null back.
//!
//! This runs in every process. It allocates nothing, and an object with no such reference costs
//! only a look at its imports.

use crate::hooks::mpi;
use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use qpguard_host::{objects, sys};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;

// The tags of a dynamic section's entries.
const DT_NULL: i64 = 0;
const DT_HASH: i64 = 4;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_GNU_HASH: i64 = 0x6fff_fef5;
const STB_WEAK: u8 = 2;

#[repr(C)]
struct DynamicEntry {
    tag: i64,
    value: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    /// The symbol's index is the upper half.
    info: u64,
    addend: i64,
}

/// A quick look, which reads no more of a name than its first letters.
#[inline(always)]
pub fn may_probe_for_mpi() -> bool {
    #[unsafe(link_section = ".text.startup")]
    unsafe extern "C" fn look_at(entry: *mut dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the entry is the loader's, and its object stays loaded during the walk.
        let Some(object) = (unsafe { Object::read(&*entry) }) else {
            return 0;
        };
        for symbol in object.imports {
            // SAFETY: a symbol's name is an offset to a string in its object's table. The second
            // letter is read only if there is a first.
            let letter = |place| unsafe {
                object
                    .names
                    .add(symbol.st_name as usize + place)
                    .cast::<u8>()
                    .read()
            };
            if is_probe(symbol)
                && (matches!(letter(0), b'M' | b'P') || (letter(0) == b'p' && letter(1) == b's'))
            {
                return 1;
            }
        }
        0
    }
    // SAFETY: the callback has the signature that the loader expects. The walk ends at its first 1.
    unsafe { libc::dl_iterate_phdr(Some(look_at), std::ptr::null_mut()) != 0 }
}

#[inline(always)]
fn is_probe(symbol: &Elf64_Sym) -> bool {
    symbol.st_info >> 4 == STB_WEAK && symbol.st_shndx == 0
}

#[inline(never)]
pub fn hide_hooks_without_mpi() {
    // The search for a real function must not run inside the loader's own walk, so this walks again
    // for each name that is probed for.
    let mut is_probed = [false; mpi::NAMES.len()];
    for_each_probe(&mut |_, _, name| {
        for (flag, hooked) in is_probed.iter_mut().zip(mpi::NAMES) {
            *flag |= *hooked == name;
        }
    });
    for (is_probed, hooked) in is_probed.into_iter().zip(mpi::NAMES) {
        if is_probed && mpi::real_function(hooked, None).is_none() {
            for_each_probe(&mut |object, symbol, name| {
                if name == *hooked {
                    object.clear_references_to(symbol);
                }
            });
        }
    }
}

/// Shows `visit` each weak import of each object, with the symbol's index and name.
fn for_each_probe(visit: &mut dyn FnMut(&Object, usize, &CStr)) {
    objects::for_each(&mut |entry| {
        // SAFETY: the entry is the loader's, and its object stays loaded during the walk.
        let Some(object) = (unsafe { Object::read(entry) }) else {
            return;
        };
        for (index, symbol) in object.imports.iter().enumerate() {
            if is_probe(symbol) {
                // SAFETY: a symbol's name is an offset to a string in its object's table.
                visit(&object, index, unsafe {
                    CStr::from_ptr(object.names.add(symbol.st_name as usize))
                });
            }
        }
    });
}

/// The tables of a loaded object.
struct Object<'a> {
    base: usize,
    segments: &'a [Elf64_Phdr],
    /// The start of its symbols, which holds all that it imports.
    imports: &'a [Elf64_Sym],
    names: *const c_char,
    relocations: &'a [Relocation],
}

impl<'a> Object<'a> {
    /// None if it has nothing to relocate.
    ///
    /// # Safety
    /// `entry` must describe an object that is loaded.
    #[inline(always)]
    unsafe fn read(entry: &'a dl_phdr_info) -> Option<Self> {
        let base = entry.dlpi_addr as usize;
        // SAFETY: the loader itself has read these tables, by these addresses and sizes.
        unsafe {
            let segments = std::slice::from_raw_parts(entry.dlpi_phdr, entry.dlpi_phnum.into());
            let dynamic = segments
                .iter()
                .find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
            let dynamic = base.wrapping_add(dynamic.p_vaddr as usize) as *const DynamicEntry;
            // glibc turns these offsets into addresses, unless the section is read-only.
            let address = |tag| {
                value_of(dynamic, tag).map(|value| if value < base { base + value } else { value })
            };

            let relocations = address(DT_RELA)? as *const Relocation;
            let relocation_count = value_of(dynamic, DT_RELASZ)? / size_of::<Relocation>();
            // The second word of the old table counts all symbols. That of GNU's counts those that
            // it leaves out, which are the imports, and come first.
            let hash_table = address(DT_GNU_HASH).or(address(DT_HASH))? as *const u32;
            let mut import_count = *hash_table.add(1) as usize;
            let relocations = std::slice::from_raw_parts(relocations, relocation_count);
            // For a program that exports nothing, GNU's linker writes 1 there whatever it imports.
            if import_count == 1 {
                for relocation in relocations {
                    import_count = import_count.max((relocation.info >> 32) as usize + 1);
                }
            }
            Some(Self {
                base,
                segments,
                imports: std::slice::from_raw_parts(address(DT_SYMTAB)? as *const _, import_count),
                names: address(DT_STRTAB)? as *const c_char,
                relocations,
            })
        }
    }

    fn clear_references_to(&self, symbol: usize) {
        for relocation in self.relocations {
            if (relocation.info >> 32) as usize == symbol && relocation.addend == 0 {
                self.clear_if_ours(relocation.offset);
            }
        }
    }

    fn clear_if_ours(&self, offset: usize) {
        let page_size = sys::page_size() as usize;
        let holds_it = |segment: &&Elf64_Phdr| {
            (segment.p_vaddr..segment.p_vaddr + segment.p_memsz).contains(&(offset as u64))
        };
        let mut around = self.segments.iter().filter(holds_it);
        if !around
            .clone()
            .any(|segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W != 0)
        {
            return;
        }
        // The loader has made the whole pages of this segment read-only.
        let is_sealed = around.any(|segment| {
            let end = (segment.p_vaddr + segment.p_memsz) as usize;
            segment.p_type == libc::PT_GNU_RELRO && offset < end - end % page_size
        });
        let slot = (self.base + offset) as *mut *mut c_void;
        let page = slot
            .map_addr(|address| address - address % page_size)
            .cast();
        // SAFETY: the slot is a pointer that the loader wrote, in a segment that was writable then.
        unsafe {
            if !NonNull::new(slot.read_unaligned()).is_some_and(objects::is_in_ours) {
                return;
            }
            if is_sealed && libc::mprotect(page, page_size, libc::PROT_READ | libc::PROT_WRITE) != 0
            {
                return;
            }
            slot.write_unaligned(std::ptr::null_mut());
            if is_sealed {
                libc::mprotect(page, page_size, libc::PROT_READ);
            }
        }
    }
}

/// # Safety
/// `entry` must be the start of a loaded dynamic section.
#[inline(always)]
unsafe fn value_of(mut entry: *const DynamicEntry, tag: i64) -> Option<usize> {
    // SAFETY: the section ends with DT_NULL.
    unsafe {
        while (*entry).tag != DT_NULL {
            if (*entry).tag == tag {
                return Some((*entry).value);
            }
            entry = entry.add(1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quick_look_knows_how_each_hooked_name_begins() {
        for name in crate::hooks::mpi::NAMES {
            assert!(
                matches!(name.to_bytes(), [b'M' | b'P', ..] | [b'p', b's', ..]),
                "{name:?}"
            );
        }
    }
}
