//! The user's pager.

use std::io::{self, IsTerminal, Write};
use std::process::{Command, Stdio};

use praetor_core::{Environment, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::Text;

/// What a shell exits with if it cannot find or start a program.
const NOT_STARTED: [i32; 2] = [126, 127];

/// Prints a command's answer, through a pager if stdout is a terminal. As for git, the variable may
/// hold arguments, and an empty one turns the pager off.
pub(crate) fn page(environment: &Environment, text: Text) -> Result<()> {
    let named = |name| environment.variables().find(|(it, _)| *it == name).map(|(_, value)| value);
    let pager = named("PRAETOR_PAGER").or(named("PAGER")).unwrap_or("less".as_ref());
    if pager.is_empty() || !io::stdout().is_terminal() {
        return text.print();
    }
    // Ctrl-C is the pager's, which would otherwise be left behind on the terminal.
    let _interrupts = signal(SignalKind::interrupt())?;
    let bytes = text.encode(anstream::AutoStream::choice(&io::stdout()));
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(pager).env("LESS", named("LESS").unwrap_or("FRX".as_ref()));
    let mut child = command.stdin(Stdio::piped()).spawn()?;
    // A person may leave before the end.
    let _ = child.stdin.take().map(|mut input| input.write_all(&bytes));
    match child.wait()?.code() {
        Some(code) if NOT_STARTED.contains(&code) => crate::terminal::print_raw(&bytes).map(drop),
        _ => Ok(()),
    }
}
