//! Reads the files of a program and its libraries. It remembers each, so that the cache can tell
//! when the answer is stale.

use super::elf::Elf;
use super::failures::Failures;
use super::libraries::Libraries;
use super::search::find_executable;
use crate::node::cache::Source;
use crate::node::child;
use qpguard_host::sys::file;
use qpguard_planner::env::{Env, Variable};
use qpguard_planner::program::{Feature, Program};
use qpguard_planner::user_settings::FileSetting;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Survey<'a> {
    pub env: &'a Env,
    pub failures: &'a Failures,
    pub sources: BTreeMap<PathBuf, Source>,
    /// What has been learned so far.
    pub program: Program,
}

/// Whether a configuration file outranks the environment.
#[derive(Clone, Copy, PartialEq)]
pub enum Strength {
    Ordinary,
    Forced,
}

impl<'a> Survey<'a> {
    pub fn new(env: &'a Env, failures: &'a Failures) -> Self {
        Self {
            env,
            failures,
            sources: BTreeMap::new(),
            program: Program::default(),
        }
    }

    pub fn add_feature(&mut self, feature: Feature) {
        self.program.features.insert(feature);
    }

    pub fn watch(&mut self, path: &Path) {
        self.sources
            .entry(path.to_owned())
            .or_insert_with(|| Source::watch(path));
    }

    pub fn elf(&mut self, path: &Path) -> Option<Elf<'a>> {
        self.watch(path);
        Elf::read(path, self.failures)
    }

    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.failures.check(path.canonicalize())
    }

    pub fn in_home(&self, name: &str) -> Option<PathBuf> {
        Some(Path::new(self.env.get("HOME")?).join(name))
    }

    /// The paths in a variable that lists them.
    pub fn paths_in(&self, variable: &str, separators: &[char]) -> Vec<PathBuf> {
        match self.env.get(variable) {
            Some(list) => list.split(separators).map(PathBuf::from).collect(),
            None => Vec::new(),
        }
    }

    pub fn own_loader(&self) -> Option<PathBuf> {
        Elf::read(Path::new("/proc/self/exe"), self.failures)?.loader
    }

    /// Asks the loader itself, which runs none of the program's code for this.
    pub fn libraries_of(&mut self, path: &Path) -> Libraries {
        let (Some(loader), Some(path)) = (self.own_loader(), self.real_path(path)) else {
            return Libraries::default();
        };
        for folder in self.paths_in("LD_LIBRARY_PATH", &[':']) {
            self.watch(&folder);
        }
        self.watch(Path::new("/etc/ld.so.cache"));

        let mut command = Command::new(loader);
        // The variable makes it go on past a library that it cannot find.
        command
            .arg("--list")
            .arg(&path)
            .env("LD_TRACE_LOADED_OBJECTS", "1");
        let listing = child::output(&mut command).unwrap_or_else(|error| {
            self.failures.add(error);
            String::new()
        });
        // A library may be missing only because its file system is, for now.
        if listing.is_empty() || listing.contains("=> not found") {
            self.failures
                .add(format!("the loader did not find all libraries of {path:?}"));
        }
        Libraries::from_listing(&listing)
    }

    /// The libraries of a tool on the PATH, such as `ompi_info`.
    pub fn libraries_of_tool(&mut self, name: &str) -> Libraries {
        // The loader cannot list a script or a static program.
        if let Some(tool) = find_executable(name.as_ref(), self.env)
            && self.elf(&tool).is_some_and(|elf| elf.loader.is_some())
        {
            return self.libraries_of(&tool);
        }
        Libraries::default()
    }

    /// Adds a configuration file, weaker than those added before it.
    pub fn add_settings(
        &mut self,
        path: &Path,
        parse: fn(&str) -> Vec<Variable>,
        strength: Strength,
    ) {
        self.watch(path);
        let Some(content) = self.failures.check(file::try_read(path)) else {
            return;
        };
        // Within a file the last line wins.
        for variable in parse(content.trim_start_matches('\u{feff}'))
            .into_iter()
            .rev()
        {
            self.program.file_settings.push(FileSetting {
                name: variable.name,
                value: variable.value,
                file: path.to_string_lossy().into_owned(),
                is_forced: strength == Strength::Forced,
            });
        }
    }
}
