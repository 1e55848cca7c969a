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
    /// Dynamic symbols: for one that the file defines, where its bytes lie.
    symbols: Vec<(String, Option<(u64, u64)>)>,
    constants: Option<(u64, u64)>,
}

/// The header's magic, class, byte order and machine.
fn identity(file: &File, failures: &Failures) -> Option<[u8; 8]> {
    let mut header = [0; 20];
    failures.check(file.read_exact_at(&mut header, 0))?;
    if !header.starts_with(b"\x7fELF") {
        return None;
    }
    [&header[..6], &header[18..]].concat().try_into().ok()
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

impl<'a> Elf<'a> {
    /// None if it is no ELF file.
    pub fn read(path: &Path, failures: &'a Failures) -> Option<Self> {
        let file = failures.check(File::open(path))?;
        let theirs = identity(&file, failures)?;
        let ours = failures
            .check(File::open("/proc/self/exe"))
            .and_then(|own| identity(&own, failures));
        let is_native = Some(theirs) == ours;
        let mut elf = Self {
            file,
            failures,
            is_native,
            loader: None,
            symbols: Vec::new(),
            constants: None,
        };
        elf.read_tables();
        Some(elf)
    }

    fn read_tables(&mut self) -> Option<()> {
        let reader = CheckedReader {
            file: &self.file,
            failures: self.failures,
        };
        let (data, endian) = (&ReadCache::new(reader), NativeEndian);
        let header = FileHeader64::<NativeEndian>::parse(data).ok()?;
        let loader = header
            .program_headers(endian, data)
            .ok()?
            .iter()
            .find_map(|segment| segment.interpreter(endian, data).ok()?);
        self.loader = loader.map(|path| String::from_utf8_lossy(path).into_owned().into());

        let sections = header.sections(endian, data).ok()?;
        self.constants = sections
            .section_by_name(endian, b".rodata")
            .and_then(|(_, section)| section.file_range(endian));
        let table = sections.symbols(endian, data, SHT_DYNSYM).ok()?;
        // In one read: the table's own strings would be fetched one at a time.
        let names = sections
            .section(table.string_section())
            .ok()?
            .data(endian, data)
            .ok()?;
        let names: StringTable = StringTable::new(names);
        for (index, symbol) in table.enumerate() {
            let section = table
                .symbol_section(endian, symbol, index)
                .ok()?
                .and_then(|index| sections.section(index).ok());
            let place = section.map(|section| {
                let offset = symbol
                    .st_value(endian)
                    .wrapping_sub(section.sh_addr(endian))
                    .wrapping_add(section.sh_offset(endian));
                (offset, symbol.st_size(endian))
            });
            self.symbols.push((
                String::from_utf8_lossy(symbol.name(endian, names).ok()?).into_owned(),
                place,
            ));
        }
        Some(())
    }

    pub fn imports(&self) -> impl Iterator<Item = &str> {
        self.symbols
            .iter()
            .filter(|symbol| symbol.1.is_none())
            .map(|symbol| symbol.0.as_str())
    }

    pub fn exports(&self) -> impl Iterator<Item = &str> {
        self.symbols
            .iter()
            .filter(|symbol| symbol.1.is_some())
            .map(|symbol| symbol.0.as_str())
    }

    fn text_at(&self, (offset, size): (u64, u64)) -> Option<String> {
        const LONGEST: u64 = 4 << 20;
        let mut bytes = vec![0; size.min(LONGEST) as usize];
        self.failures
            .check(self.file.read_exact_at(&mut bytes, offset))?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The value of an exported `const char name[]`.
    pub fn string(&self, name: &str) -> Option<String> {
        let place = self.symbols.iter().find(|symbol| symbol.0 == name)?.1?;
        self.text_at(place)?.split('\0').next().map(str::to_owned)
    }

    /// The read-only data as text, with a NUL after each string.
    pub fn constants(&self) -> String {
        self.constants
            .and_then(|place| self.text_at(place))
            .unwrap_or_default()
    }
}
