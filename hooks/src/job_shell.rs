//! How Grid Engine would have started a job, had its queue no starter method. Pure.

use std::ffi::{OsStr, OsString};
use std::path::Path;

/// What Grid Engine tells a starter method.
#[derive(Default)]
pub struct Job {
    pub arguments: Vec<OsString>,
    pub id: OsString,
    pub shell: OsString,
    pub is_login_shell: bool,
    /// The queue's `shell_start_mode`.
    pub start_mode: OsString,
    /// Whether it was submitted with `-shell no` or `-noshell`.
    pub refuses_shell: bool,
}

pub struct Start {
    pub program: OsString,
    /// The first is the name that the program is given. A login shell's starts with a dash.
    pub words: Vec<OsString>,
}

impl Job {
    pub fn start(&self) -> Start {
        // An interactive qrsh has no arguments.
        let Some(first) = self.arguments.first() else {
            return self.in_shell(true, &[]);
        };
        let is_script = Path::new(first).ends_with(Path::new("job_scripts").join(&self.id));
        let is_script_on_stdin = self.start_mode == "script_from_stdin" && first == "-s";
        if is_script_on_stdin || (is_script && self.start_mode != "unix_behavior") {
            return self.in_shell(self.is_login_shell, &self.arguments);
        }
        if is_script || self.refuses_shell {
            return Start {
                program: first.clone(),
                words: self.arguments.clone(),
            };
        }
        // This is a command of `qsub -b y` or of qrsh.
        let line = self.arguments.join(OsStr::new(" "));
        self.in_shell(self.is_login_shell, &["-c".into(), line])
    }

    fn in_shell(&self, is_login_shell: bool, arguments: &[OsString]) -> Start {
        let mut name = OsString::from(if is_login_shell { "-" } else { "" });
        name.push(Path::new(&self.shell).file_name().unwrap_or_default());
        Start {
            program: self.shell.clone(),
            words: [&[name], arguments].concat(),
        }
    }
}
