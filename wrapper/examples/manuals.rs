//! Writes the man pages and shell completions under the `share` folder given. Kept out of the
//! executable.

use clap::CommandFactory;
use clap_complete::Shell;
use qpguard_wrapper::cli::Cli;
use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    let share = PathBuf::from(std::env::args_os().nth(1).expect("usage: manuals FOLDER"));
    let folder = |name| std::fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(Cli::command(), folder("man/man1")?)?;
    for (shell, place, name) in [
        (Shell::Bash, "bash-completion/completions", "qpguard"),
        (Shell::Zsh, "zsh/site-functions", "_qpguard"),
        (Shell::Fish, "fish/vendor_completions.d", "qpguard.fish"),
    ] {
        clap_complete::generate(
            shell,
            &mut Cli::command(),
            "qpguard",
            &mut std::fs::File::create(folder(place)?.join(name))?,
        );
    }
    Ok(())
}
