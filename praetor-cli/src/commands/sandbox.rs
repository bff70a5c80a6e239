//! `praetor sandbox`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use clap::Subcommand;
use praetor_core::sandbox::{self, Cap, Level, Policy};
use praetor_core::turn::{Command, Process};
use praetor_core::{Allowance, Environment, Error, Result, Runtime};
use tokio::io;

use super::sandbox_setup;
use crate::exit::Exit;
use crate::flags::{self, Flags};
use crate::locate::nearest;
use crate::relay;
use crate::terminal::{self, BAD, GOOD, Text, WARNING, say};
use crate::wiring::{self, Wiring};

#[derive(Subcommand)]
pub(crate) enum Sandbox {
    /// Try forbidden acts on decoy files, to test the sandbox on this machine
    Check {
        #[command(flatten)]
        flags: Flags<flags::Level>,
    },
    /// Run a command as a task would; what it changes is thrown away
    Run {
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        flags: Flags<flags::Confinement>,
    },
    /// Let this project's tasks reach hosts and read paths, from now on
    Allow {
        /// A registry (npm, pypi, crates, go, maven); a host, as NAME, *.NAME or NAME:PORT; or a
        /// path that starts with /, ~/ or ../
        #[arg(value_name = "WHAT", required = true)]
        wanted: Vec<String>,
        /// Let tasks change the paths too
        #[arg(long)]
        write: bool,
    },
    /// Show the AppArmor profile that the sandbox needs on Ubuntu; as root, install it
    Setup {
        /// The profile for containers in which praetor runs, in place of this program's own
        #[arg(long)]
        container: bool,
    },
}

pub(crate) async fn execute(
    wiring: &Wiring,
    environment: Environment,
    command: Sandbox,
) -> Result<Exit> {
    let project = || nearest(environment.clone());
    match command {
        Sandbox::Check { flags } => {
            check(wiring::settings(&project()?, &flags.0)?.sandbox()?).await
        }
        Sandbox::Run { command, flags } => {
            run(&wiring.runtime(project()?, &flags.0)?, &command).await
        }
        // Root runs this, and must not open a user's project.
        Sandbox::Setup { container } => {
            sandbox_setup::execute(&environment, container).await.map(|()| Exit::SUCCESS)
        }
        Sandbox::Allow { wanted, write } => {
            let project = project()?;
            let parsed = wanted.iter().map(|typed| Allowance::parse(&project, typed, write));
            for allowance in parsed.collect::<Result<Vec<_>>>()? {
                say(allowance.store(&project)?)?;
            }
            Ok(Exit::SUCCESS)
        }
    }
}

async fn check(level: Level) -> Result<Exit> {
    let scratch = tempfile::tempdir()?;
    let findings = sandbox::self_test(level, scratch.path()).await?;
    let mut text = Text::new()
        .line(format!("Each act was tried at level {level}, and succeeded with no sandbox.\n"));
    for finding in &findings {
        let (style, word) = match (finding.denied, finding.known_gap) {
            (true, _) => (GOOD, "denied"),
            (false, true) => (WARNING, "open"),
            (false, false) => (BAD.bold(), "BREACH"),
        };
        text = text.styled(style, format!("  {word:<8}")).line(finding.name);
    }
    let gaps = level.gaps();
    if !gaps.is_empty() {
        text = text.line("\nWhat this level leaves open on this kernel:");
        text = gaps.iter().fold(text, |text, gap| text.line(format!("  - {gap}")));
    }
    let denied = findings.iter().filter(|finding| finding.denied).count();
    let breaches = findings.iter().filter(|finding| finding.is_breach()).count();
    text = text.line("");
    // After a breach, a level that requires a passing self-test would refuse to start.
    if breaches == 0 {
        text = text.line(caps(level).await?);
    }
    text = text.line(format!("{denied} of {} acts denied.", findings.len()));
    if breaches > 0 {
        text = text.styled(BAD.bold(), format!("{breaches} got through that should not.")).line("");
    }
    text.print().map(|()| if breaches == 0 { Exit::SUCCESS } else { Exit::ERROR })
}

/// Which caps this host can enforce.
async fn caps(level: Level) -> Result<String> {
    let policy = Policy::new(level).max_processes(1 << 12).max_memory(1 << 36);
    let trial = sandbox::Sandbox::start(policy).await?;
    let caps = trial.caps();
    trial.stop(Duration::ZERO).await?;
    let how = |cap| match cap {
        Cap::Total(_) => "holds for a whole sandbox",
        Cap::PerProcess(_) => "holds for each process",
        _ => "cannot be enforced",
    };
    Ok(format!(
        "Here max-processes {}, and max-memory-mib {}.",
        how(caps.processes),
        how(caps.memory)
    ))
}

async fn run(runtime: &Runtime, words: &[OsString]) -> Result<Exit> {
    runtime.settings().warnings().iter().for_each(terminal::warn);
    let executor = runtime.executor().await?;
    let Some((program, args)) = words.split_first() else { return Ok(Exit::SUCCESS) };
    let started = executor.launcher().spawn(Command::new(program).args(args)).await;
    let Process { stdin, stdout, stderr, mut control, .. } = started.map_err(|cause| {
        Error::from(cause).with_hint("if it lies outside your PATH, add --allow-read FOLDER")
    })?;
    tokio::spawn(relay::raw(io::stdin(), stdin));
    let tail = relay::Tail::default();
    let output = [
        tokio::spawn(relay::output(
            stdout,
            io::stdout(),
            std::io::stdout().is_terminal(),
            tail.clone(),
        )),
        tokio::spawn(relay::output(
            stderr,
            io::stderr(),
            std::io::stderr().is_terminal(),
            tail.clone(),
        )),
    ];
    let status = control.wait().await?;
    // The pipes stay open until whatever the command left running has ended.
    executor.stop().await?;
    for relayed in output {
        let _ = relayed.await;
    }
    if !status.success()
        && let Some(hint) = executor.failure_hint(&tail.text())
    {
        terminal::note(hint);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| code.try_into().ok()).map_or(Exit::ERROR, Exit))
}
