//! Learns which MPI a program uses, and what its configuration files say, without running it.

mod config;
mod elf;
mod failures;
mod mpich;
mod open_mpi;
mod ucx;

use crate::cache::{self, Answer, Source};
use crate::settings::FileSetting;
use crate::version::Version;
use crate::{helper, preload};
use elf::Elf;
use failures::Failures;
use qpguard_node::env::Env;
use rustix::fs::Access;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Mpi {
    OpenMpi,
    /// Also MVAPICH 3 and 4.
    Mpich,
    Intel,
    Mvapich1,
    Mvapich2,
    /// A script, Python, a static executable, or no MPI program at all.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Program {
    pub mpi: Mpi,
    pub version: Option<Version>,
    /// What the MPI was built with: Open MPI's components such as `btl_openib`, or a network library such as `ucx`.
    pub parts: BTreeSet<String>,
    /// Strongest first.
    pub settings: Vec<FileSetting>,
    /// Whether it can start or join other jobs, which a wrapper on the command line does not reach.
    pub spawns: bool,
    /// Whether the shim could stop it from starting.
    pub refuses_preload: bool,
}

impl Program {
    /// Whether it calls PSM or PSM2 itself.
    pub fn links_psm(&self) -> bool {
        self.parts.contains("psm") || self.parts.contains("psm2")
    }
}

/// The variables that steer the search, and so are part of the cache's key.
const STEERING: [&str; 15] = [
    "PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "OPAL_PREFIX",
    "OPAL_SYSCONFDIR",
    "OMPI_MCA_mca_base_param_files",
    "OMPI_MCA_mca_param_files",
    "OMPI_MCA_mca_base_param_file_prefix",
    "OMPI_MCA_mca_base_envar_file_prefix",
    "OMPI_MCA_mca_base_component_path",
    "UCX_CONFIG_DIR",
    "MV2_USER_CONFIG",
    "MV2_IGNORE_USER_CONFIG",
    "MV2_IGNORE_SYSTEM_CONFIG",
];

/// Once for each node, until a file that the answer rests on changes. `None` finds only the configuration files.
pub fn program(name: Option<&OsStr>, env: &Env) -> Program {
    let path = name.and_then(|name| find_executable(name, env));
    let key = format!(
        "{path:?} {:?} {:?}",
        std::env::current_dir().ok(),
        STEERING.map(|name| env.get(name))
    );
    let found = cache::get("program", &key, || {
        log::debug!("detecting the stack of {path:?}");
        let failures = &Failures::default();
        let mut survey = Survey {
            env,
            failures,
            sources: BTreeMap::new(),
            program: Program::default(),
        };
        survey.examine(path.as_deref());
        if failures.any() {
            return Err(survey.program);
        }
        Ok(Answer {
            value: survey.program,
            sources: survey.sources.into_values().collect(),
        })
    });
    found.unwrap_or_else(|incomplete| incomplete)
}

/// Where `execvp` would find it.
pub fn find_executable(name: &OsStr, env: &Env) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into()).filter(is_executable);
    }
    env.get("PATH")
        .unwrap_or("/bin:/usr/bin")
        .split(':')
        .map(|folder| Path::new(".").join(folder).join(name))
        .find(is_executable)
}

/// Reads files, and remembers each so that the cache can tell when the answer is stale.
struct Survey<'a> {
    env: &'a Env,
    failures: &'a Failures,
    sources: BTreeMap<PathBuf, Source>,
    program: Program,
}

/// The files that the loader would map for an executable.
#[derive(Default)]
struct Libraries(Vec<PathBuf>);

impl Libraries {
    fn named(&self, prefix: &str) -> Option<&Path> {
        self.0
            .iter()
            .map(PathBuf::as_path)
            .find(|path| file_name(path).starts_with(prefix))
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

impl<'a> Survey<'a> {
    fn examine(&mut self, path: Option<&Path>) {
        let libraries = path
            .and_then(|path| self.executable(path))
            .unwrap_or_default();
        let mut ucx = libraries.named("libucs.").map(Path::to_owned);
        for (library, part) in [("libpsm_infinipath.", "psm"), ("libpsm2.", "psm2")] {
            // libfabric and Open MPI load these whether or not they will use them.
            let is_direct =
                libraries.named("libfabric.").is_none() && !open_mpi::is_among(&libraries);
            self.program.parts.extend(
                libraries
                    .named(library)
                    .filter(|_| is_direct)
                    .map(|_| part.to_owned()),
            );
        }
        if libraries
            .named("libnccl.")
            .or(libraries.named("librccl."))
            .is_some()
        {
            self.program.parts.insert("nccl".into());
        }
        if open_mpi::is_among(&libraries) {
            self.program.mpi = Mpi::OpenMpi;
            ucx = ucx.or(open_mpi::examine(self, &libraries));
            open_mpi::read_settings(self, &libraries);
        } else if !mpich::examine(self, &libraries, path) {
            // A script most likely uses the installation whose tools are on the PATH.
            let open_mpi = self.libraries_of_tool("ompi_info");
            open_mpi::read_settings(self, &open_mpi);
            ucx = ucx.or_else(|| {
                self.libraries_of_tool("ucx_info")
                    .named("libucs.")
                    .map(Path::to_owned)
            });
        }
        mpich::read_settings(self, &libraries);
        ucx::examine(self, ucx.as_deref());
    }

    fn executable(&mut self, path: &Path) -> Option<Libraries> {
        let elf = self.elf(path)?;
        let libraries = if elf.loader.is_some() {
            self.libraries(path)
        } else {
            Libraries::default()
        };
        let joins_others = [
            "mpi_comm_spawn",
            "mpi_comm_connect",
            "mpi_comm_accept",
            "mpi_comm_join",
        ];
        self.program.spawns = elf.imports().any(|name| {
            joins_others
                .iter()
                .any(|call| name.to_ascii_lowercase().starts_with(call))
        });
        // Another loader means another C library, against which the shim may not link.
        let real = |loader: &Path| self.failures.check(loader.canonicalize());
        let is_foreign = !elf.is_native
            || elf
                .loader
                .as_deref()
                .is_some_and(|loader| real(loader) != self.own_loader().as_deref().and_then(real));
        self.program.refuses_preload = is_foreign
            || libraries
                .0
                .iter()
                .any(|path| preload::is_address_sanitizer(file_name(path).as_bytes()));
        Some(libraries)
    }

    fn watch(&mut self, path: &Path) {
        self.sources
            .entry(path.to_owned())
            .or_insert_with(|| Source::watch(path));
    }

    fn elf(&mut self, path: &Path) -> Option<Elf<'a>> {
        self.watch(path);
        Elf::read(path, self.failures)
    }

    fn own_loader(&self) -> Option<PathBuf> {
        Elf::read(Path::new("/proc/self/exe"), self.failures)?.loader
    }

    /// Asks the loader itself, which runs none of the program's code for this. The variable makes it go on past
    /// a library that it cannot find.
    fn libraries(&mut self, path: &Path) -> Libraries {
        let (Some(loader), Some(path)) =
            (self.own_loader(), self.failures.check(path.canonicalize()))
        else {
            return Libraries::default();
        };
        for folder in self
            .env
            .get("LD_LIBRARY_PATH")
            .into_iter()
            .flat_map(|list| list.split(':'))
            .chain(["/etc/ld.so.cache"])
        {
            self.watch(Path::new(folder));
        }
        let mut command = std::process::Command::new(loader);
        command
            .arg("--list")
            .arg(&path)
            .env("LD_TRACE_LOADED_OBJECTS", "1");
        let listing = helper::output(&mut command).unwrap_or_default();
        // A library may be missing only because its file system is, for now.
        if listing.is_empty() || listing.contains("=> not found") {
            self.failures.add(format_args!(
                "the loader did not find all libraries of {path:?}"
            ));
        }
        let file = |line: &str| {
            Some(PathBuf::from(
                line.rsplit("=> ").next()?.trim().rsplit_once(" (0x")?.0,
            ))
        };
        Libraries(listing.lines().filter_map(file).collect())
    }

    fn libraries_of_tool(&mut self, name: &str) -> Libraries {
        let Some(tool) = find_executable(name.as_ref(), self.env) else {
            return Libraries::default();
        };
        // The loader cannot list a script or a static program.
        match self.elf(&tool) {
            Some(elf) if elf.loader.is_some() => self.libraries(&tool),
            _ => Libraries::default(),
        }
    }

    /// Adds a configuration file, weaker than those added before it.
    fn add_settings(
        &mut self,
        path: &Path,
        parse: fn(&str) -> Vec<(String, String)>,
        forced: bool,
    ) {
        self.watch(path);
        let content = self
            .failures
            .check(qpguard_node::text::try_read(path))
            .unwrap_or_default();
        // Within a file the last line wins.
        for (name, value) in parse(content.trim_start_matches('\u{feff}'))
            .into_iter()
            .rev()
        {
            self.program.settings.push(FileSetting {
                name,
                value,
                file: path.to_string_lossy().into_owned(),
                forced,
            });
        }
    }

    fn in_home(&self, name: &str) -> Option<PathBuf> {
        Some(Path::new(self.env.get("HOME")?).join(name))
    }
}
