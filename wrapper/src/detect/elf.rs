//! Reads the little that we need of an ELF file. An MPI library can be 40 MB, so never the whole.

use super::failures::Failures;
use object::elf::{FileHeader64, SHT_DYNSYM};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{NativeEndian, ReadCache, StringTable};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub struct Elf<'a> {
    file: File,
    failures: &'a Failures,
    /// Whether it has the word size, byte order and machine of this process.
    pub is_native: bool,
    pub loader: Option<PathBuf>,
    symbols: Vec<DynamicSymbol>,
    constants: Option<Extent>,
}

struct DynamicSymbol {
    name: String,
    /// None for one that the file imports.
    definition: Option<Extent>,
}

/// Some of the file's bytes.
#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    size: u64,
}

impl<'a> Elf<'a> {
    /// None if it is no ELF file.
    pub fn read(path: &Path, failures: &'a Failures) -> Option<Self> {
        let file = failures.check(File::open(path))?;
        let theirs = Platform::of(&file, failures)?;
        let own_file = failures.check(File::open("/proc/self/exe"));
        let ours = own_file.and_then(|own| Platform::of(&own, failures));
        let mut elf = Self {
            file,
            failures,
            is_native: Some(theirs) == ours,
            loader: None,
            symbols: Vec::new(),
            constants: None,
        };
        if let Err(error) = elf.read_tables() {
            log::debug!("{} is read only in part: {error}", path.display());
        }
        Some(elf)
    }

    fn read_tables(&mut self) -> object::Result<()> {
        let data = &ReadCache::new(CheckedReader {
            file: &self.file,
            failures: self.failures,
        });
        let endian = NativeEndian;
        let header = FileHeader64::<NativeEndian>::parse(data)?;
        for segment in header.program_headers(endian, data)? {
            if let Some(path) = segment.interpreter(endian, data)? {
                self.loader = Some(String::from_utf8_lossy(path).into_owned().into());
            }
        }

        let sections = header.sections(endian, data)?;
        if let Some((_, section)) = sections.section_by_name(endian, b".rodata")
            && let Some((offset, size)) = section.file_range(endian)
        {
            self.constants = Some(Extent { offset, size });
        }

        let table = sections.symbols(endian, data, SHT_DYNSYM)?;
        if table.is_empty() {
            return Ok(());
        }
        // In one read, since the table's own strings would be fetched one at a time.
        let names = sections
            .section(table.string_section())?
            .data(endian, data)?;
        let names: StringTable = StringTable::new(names);
        for (index, symbol) in table.enumerate() {
            let mut definition = None;
            if let Some(section) = table.symbol_section(endian, symbol, index)? {
                let section = sections.section(section)?;
                let within = symbol
                    .st_value(endian)
                    .wrapping_sub(section.sh_addr(endian));
                definition = Some(Extent {
                    offset: section.sh_offset(endian).wrapping_add(within),
                    size: symbol.st_size(endian),
                });
            }
            let name = String::from_utf8_lossy(symbol.name(endian, names)?).into_owned();
            self.symbols.push(DynamicSymbol { name, definition });
        }
        Ok(())
    }

    pub fn imports(&self) -> impl Iterator<Item = &str> {
        let imported = self
            .symbols
            .iter()
            .filter(|symbol| symbol.definition.is_none());
        imported.map(|symbol| symbol.name.as_str())
    }

    pub fn exports(&self) -> impl Iterator<Item = &str> {
        let defined = self
            .symbols
            .iter()
            .filter(|symbol| symbol.definition.is_some());
        defined.map(|symbol| symbol.name.as_str())
    }

    pub fn has_export(&self, name: &str) -> bool {
        self.exports().any(|export| export == name)
    }

    /// The value of an exported `const char name[]`.
    pub fn string(&self, name: &str) -> Option<String> {
        let symbol = self.symbols.iter().find(|symbol| symbol.name == name)?;
        self.text_at(symbol.definition?)?
            .split('\0')
            .next()
            .map(str::to_owned)
    }

    /// The read-only data as text, with a NUL after each string.
    pub fn constants(&self) -> String {
        self.constants
            .and_then(|extent| self.text_at(extent))
            .unwrap_or_default()
    }

    fn text_at(&self, extent: Extent) -> Option<String> {
        const LONGEST: u64 = 4 << 20;
        let mut bytes = vec![0; extent.size.min(LONGEST) as usize];
        self.failures
            .check(self.file.read_exact_at(&mut bytes, extent.offset))?;
        Some(String::from_utf8_lossy_owned(bytes))
    }
}

/// The fields of the header that say where a file can run. They lie alike in 32-bit files.
#[derive(PartialEq)]
struct Platform {
    word_size: u8,
    byte_order: u8,
    machine: [u8; 2],
}

impl Platform {
    fn of(file: &File, failures: &Failures) -> Option<Self> {
        let mut header = [0; 20];
        failures.check(file.read_exact_at(&mut header, 0))?;
        if !header.starts_with(b"\x7fELF") {
            return None;
        }
        Some(Self {
            word_size: header[4],
            byte_order: header[5],
            machine: [header[18], header[19]],
        })
    }
}

/// The parser reports a failed read as a malformed file, so its reads pass through this.
struct CheckedReader<'a> {
    file: &'a File,
    failures: &'a Failures,
}

impl Read for CheckedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file
            .read(buffer)
            .inspect_err(|error| self.failures.add(error))
    }
}

impl Seek for CheckedReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file
            .seek(to)
            .inspect_err(|error| self.failures.add(error))
    }
}
