//! The `praetor` command: a thin client of `praetor-core`, with the built-in agents registered.

mod args;
mod commands;
#[cfg(feature = "dashboard")]
mod dashboard;
mod demo;
mod editor;
mod exit;
mod flags;
mod footer;
mod help;
mod menu;
mod progress;
mod providers;
#[cfg(test)]
mod reference;
mod screen;
mod script;
mod stdin;
mod table;
mod terminal;
mod trace;
mod wiring;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use praetor_core::{Environment, Result};

use crate::exit::Exit;

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let name = words.find(|word| !word.as_encoded_bytes().starts_with(b"-")).unwrap_or_default();
    let matches = help::grouped(args::Praetor::command()).try_get_matches();
    let parsed = matches.and_then(|mut matches| args::Praetor::from_arg_matches_mut(&mut matches));
    let args::Praetor { command, no_color, verbosity } = match parsed {
        Ok(parsed) => parsed,
        Err(wrong) if wrong.use_stderr() => {
            let _ = wrong.print();
            return Exit::USAGE.of_command(&name).into();
        }
        Err(help) => help.exit(),
    };
    if no_color {
        anstream::ColorChoice::Never.write_global();
    }
    let exit = trace::start(verbosity).and_then(|()| execute(command)).unwrap_or_else(|error| {
        terminal::report(&error);
        Exit::from(&error).of_command(&name)
    });
    exit.into()
}

fn execute(command: args::Command) -> Result<Exit> {
    // These threads only move bytes. Each session has a thread of its own.
    let threads =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let exit = threads.block_on(commands::execute(command, Environment::capture()?));
    // A read of the terminal, or work that was killed, must not hold the exit up.
    threads.shutdown_background();
    exit
}
