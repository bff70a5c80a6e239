//! Shell completion.

use std::fs;
use std::path::PathBuf;

use clap::Subcommand;
use clap_complete::Shell;
use praetor_core::{Environment, Error, ErrorKind, Result};

use crate::exit::Exit;
use crate::terminal::{self, say};

#[derive(Subcommand)]
pub(crate) enum Completion {
    /// Print the script that completes praetor's commands in a shell
    #[command(name = "show-completion", long_flag = "show-completion")]
    Show {
        /// The shell, if not the one in $SHELL
        shell: Option<Shell>,
    },
    /// Install the completion script for bash, fish or zsh
    #[command(name = "install-completion", long_flag = "install-completion")]
    Install {
        /// The shell, if not the one in $SHELL
        shell: Option<Shell>,
    },
}

/// `grammar` is the whole command line of the program that is called `program`.
pub(crate) fn execute(
    environment: &Environment,
    mut grammar: clap::Command,
    program: &str,
    command: Completion,
) -> Result<Exit> {
    let (Completion::Show { shell } | Completion::Install { shell }) = command;
    let shell = shell.or_else(|| Shell::from_shell_path(environment.var("SHELL")?));
    let shell = shell.ok_or_else(|| {
        Error::new(ErrorKind::Usage, "SHELL names no shell that praetor can complete in")
            .with_hint("name one, as in `praetor --show-completion bash`")
    })?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, program, &mut script);
    if let Completion::Show { .. } = command {
        return terminal::print_raw(&script).map(|_| Exit::SUCCESS);
    }
    let (path, next) = install_path(environment, shell, program)?;
    let written = path.parent().map_or(Ok(()), fs::create_dir_all);
    written.and_then(|()| fs::write(&path, script)).map_err(|why| {
        Error::new(ErrorKind::Host, format!("cannot write {}: {why}", path.display()))
    })?;
    say(format!("Wrote {}\n{next}", path.display())).map(|()| Exit::SUCCESS)
}

/// Where the script goes, and what is left to do. The user's start-up files are not touched.
fn install_path(
    environment: &Environment,
    shell: Shell,
    program: &str,
) -> Result<(PathBuf, &'static str)> {
    let folder = |variable, usual: &str| {
        let home = environment.var("HOME").map(|home| PathBuf::from(home).join(usual));
        let chosen = environment.var(variable).map(PathBuf::from).or(home);
        chosen.ok_or_else(|| Error::new(ErrorKind::Unavailable, "HOME is not set"))
    };
    match shell {
        Shell::Bash => Ok((
            folder("XDG_DATA_HOME", ".local/share")?
                .join(format!("bash-completion/completions/{program}")),
            "New shells load it, if the bash-completion package is installed",
        )),
        Shell::Fish => Ok((
            folder("XDG_CONFIG_HOME", ".config")?.join(format!("fish/completions/{program}.fish")),
            "New shells load it",
        )),
        Shell::Zsh => Ok((
            folder("HOME", "")?.join(format!(".zfunc/_{program}")),
            "Your .zshrc must have: fpath+=~/.zfunc; autoload -Uz compinit; compinit",
        )),
        _ => Err(Error::new(ErrorKind::Usage, format!("{shell} has no folder for completions"))
            .with_hint(format!("load `{program} --show-completion {shell}` from your profile"))),
    }
}
