//! One invocation of the program, from its arguments to its exit code.

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use praetor_core::{Environment, ErrorKind, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::args::{Command, CommandLine};
use crate::exit::Exit;
use crate::wiring::Wiring;
use crate::{dispatch, help, terminal, trace};

pub(crate) fn run(wiring: &Wiring) -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let name = words.find(|word| !word.as_encoded_bytes().starts_with(b"-")).unwrap_or_default();
    let CommandLine { command, no_color, verbosity } = match parse() {
        Ok(parsed) => parsed,
        Err(wrong) if wrong.use_stderr() => {
            let _ = wrong.print();
            return Exit::USAGE.for_command(&name).into();
        }
        Err(help) => help.exit(),
    };
    if no_color {
        anstream::ColorChoice::Never.write_global();
    }
    let outcome = match trace::start(verbosity).and_then(|()| execute(wiring, command)) {
        Err(error) if error.kind() == ErrorKind::Outdated => {
            parse().map_err(|_| error).and_then(|again| execute(wiring, again.command))
        }
        outcome => outcome,
    };
    let exit = outcome.unwrap_or_else(|error| {
        terminal::report(&error);
        Exit::from(&error).for_command(&name)
    });
    exit.into()
}

fn parse() -> Result<CommandLine, clap::Error> {
    let mut matches = help::grouped(CommandLine::command()).try_get_matches()?;
    CommandLine::from_arg_matches_mut(&mut matches)
}

fn execute(wiring: &Wiring, command: Command) -> Result<Exit> {
    allow_more_open_files();
    // These threads only move bytes. Each session has a thread of its own.
    let threads =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let exit = threads.block_on(dispatch::execute(wiring, Environment::capture()?, command));
    // A read of the terminal, or work that was killed, must not hold the exit up.
    threads.shutdown_background();
    exit
}

/// A shell on macOS allows 256, which is enough for only a few sessions.
fn allow_more_open_files() {
    // The most that every version of macOS accepts.
    const WANTED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = maximum.map_or(WANTED, |maximum| maximum.min(WANTED));
    if current.is_some_and(|current| current < raised) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
    }
}
