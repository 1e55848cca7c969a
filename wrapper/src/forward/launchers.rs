//! Tells which launcher a command runs, and has its command line rewritten.

use super::command::{Forwarded, LauncherCommand, Rewritten};
use super::open_mpi::{self, Generation};
use super::{hydra, srun};
use crate::detect::{self, Subject};
use qpguard_host::preloads;
use qpguard_host::sys::file;
use qpguard_planner::env::{Env, Variable};
use qpguard_planner::program::Mpi;
use qpguard_planner::user_settings::UserSettings;
use std::ffi::{OsStr, OsString};
use std::path::Path;

const NAMES: [&str; 6] = ["mpirun", "mpiexec", "srun", "orterun", "prterun", "oshrun"];

/// Also for a name such as `mpirun.openmpi`.
pub fn is_launcher(program: &OsStr) -> bool {
    let name = Path::new(program)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    NAMES.contains(&name.split('.').next().unwrap_or_default())
}

/// `command` starts with a name that `is_launcher`.
pub fn rewrite(command: &[OsString], forwarded: Forwarded, env: &Env) -> Rewritten {
    let name = &command[0];
    let mut parsed = LauncherCommand::parse(command);
    let environment = if Path::new(name).ends_with("srun") {
        srun::forward(&mut parsed, &forwarded, env, |word| is_program(word, env))
    } else {
        rewrite_mpirun(name, &mut parsed, forwarded, env)
    };
    Rewritten {
        command: parsed.into_words(),
        environment,
    }
}

/// srun also looks in the working folder.
fn is_program(word: &OsStr, env: &Env) -> bool {
    let here = Path::new(".").join(word);
    detect::find_executable(word, env).is_some()
        || detect::find_executable(here.as_os_str(), env).is_some()
}

/// Returns the variables that mpirun itself needs.
fn rewrite_mpirun(
    name: &OsStr,
    command: &mut LauncherCommand,
    mut forwarded: Forwarded,
    env: &Env,
) -> Vec<Variable> {
    let mpirun = detect::program(Subject::Named(name), env);
    let Some(generation) = open_mpi_generation(name, mpirun.mpi, env) else {
        // This changes only options that no other launcher has.
        hydra::forward(command, &forwarded);
        return Vec::new();
    };
    if tuning_sets_preloads(command) {
        log::debug!("the shim is not sent to other nodes, since a tuning file sets LD_PRELOAD");
        forwarded
            .variables
            .retain(|variable| variable.name != preloads::VARIABLE);
    }
    let settings = UserSettings::new(env, &mpirun.file_settings);
    open_mpi::forward(command, &forwarded, generation, settings)
}

/// None if the launcher is not Open MPI's.
fn open_mpi_generation(name: &OsStr, linked_to: Mpi, env: &Env) -> Option<Generation> {
    let path = detect::find_executable(name, env)?.canonicalize().ok()?;
    // Version 5's mpirun may be linked to nothing of Open MPI's. It starts prterun, which is prte.
    if path.ends_with("prte")
        || file::read(&path).is_some_and(|bytes| bytes.contains("OMPI_PRTERUN"))
    {
        return Some(Generation::Five);
    }
    if linked_to == Mpi::OpenMpi {
        Some(Generation::UpToFour)
    } else {
        None
    }
}

/// Ours would replace the user's own.
fn tuning_sets_preloads(command: &LauncherCommand) -> bool {
    let lists = command.values_after(&open_mpi::TUNING);
    let mut contents = lists
        .iter()
        .flat_map(|list| list.split([',', ':']))
        .filter_map(file::read);
    contents.any(|content| content.contains(preloads::VARIABLE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forwarded() -> Forwarded {
        let variables = vec![Variable::new("LD_PRELOAD", "/q.so"), Variable::new("Q", 1)];
        Forwarded {
            variables,
            shim: Some("/q.so".into()),
        }
    }

    fn after(line: &str, change: impl FnOnce(&mut LauncherCommand)) -> String {
        let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        let mut command = LauncherCommand::parse(&words);
        change(&mut command);
        command
            .into_words()
            .join(" ".as_ref())
            .into_string()
            .unwrap()
    }

    fn by_open_mpi_4(line: &str) -> String {
        let env = Env::default();
        let settings = UserSettings::new(&env, &[]);
        after(line, |command| {
            drop(open_mpi::forward(
                command,
                &forwarded(),
                Generation::UpToFour,
                settings,
            ))
        })
    }

    #[test]
    fn open_mpi_4_is_told_for_each_program_or_in_the_users_own_list() {
        assert_eq!(
            by_open_mpi_4("mpirun -n 1 app : -x LD_PRELOAD=a.so app"),
            "mpirun -x LD_PRELOAD -x Q -n 1 app : -x Q -x LD_PRELOAD=/q.so:a.so app"
        );
        assert_eq!(
            by_open_mpi_4("mpirun --mca mca_base_env_list A;B=2 app"),
            "mpirun --mca mca_base_env_list A;B=2;LD_PRELOAD;Q app"
        );
    }

    #[test]
    fn hydra_is_told_only_if_it_would_withhold_its_environment() {
        let by_hydra = |line| after(line, |command| hydra::forward(command, &forwarded()));
        assert_eq!(
            by_hydra("mpirun -genv LD_PRELOAD a.so app"),
            "mpirun -genv LD_PRELOAD /q.so:a.so app"
        );
        assert_eq!(
            by_hydra("mpirun -envnone app"),
            "mpirun -genv LD_PRELOAD /q.so -genv Q 1 -envnone app"
        );
    }

    #[test]
    fn a_programs_own_arguments_are_left_alone() {
        let by_srun = |line| {
            after(line, |command| {
                drop(srun::forward(
                    command,
                    &forwarded(),
                    &Env::default(),
                    |word| word == "app",
                ))
            })
        };
        assert_eq!(
            by_srun("srun --export NONE -l app --export=csv"),
            "srun --export LD_PRELOAD,Q -l app --export=csv"
        );
        let on_other_nodes_only = "srun --ntasks=2 /local/app --export=csv";
        assert_eq!(by_srun(on_other_nodes_only), on_other_nodes_only);
    }
}
