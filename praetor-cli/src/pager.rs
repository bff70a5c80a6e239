//! The user's pager.

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use praetor_core::{Environment, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::{self, Text};

/// What a shell adds to the number of the signal that ended its command.
const SIGNALLED: i32 = 128;

/// Prints a command's answer, through a pager if stdout is a terminal. As for git, the variable may
/// hold arguments, and an empty one turns the pager off. If the pager fails, the text is printed
/// without it. Returns false if Ctrl-C ended the pager, so that the text may not have been shown.
pub(crate) fn page(environment: &Environment, text: Text) -> Result<bool> {
    let named = |name| environment.variables().find(|(it, _)| *it == name).map(|(_, value)| value);
    let pager = named("PRAETOR_PAGER").or(named("PAGER")).unwrap_or("less".as_ref());
    if pager.is_empty() || !io::stdout().is_terminal() {
        return text.print().map(|()| true);
    }
    // Ctrl-C is the pager's, which would otherwise be left behind on the terminal.
    let _interrupts = signal(SignalKind::interrupt())?;
    let bytes = text.encode(anstream::AutoStream::choice(&io::stdout()));
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(pager).env("LESS", named("LESS").unwrap_or("FRX".as_ref()));
    let mut child = command.stdin(Stdio::piped()).spawn()?;
    // A person may leave before the end.
    let _ = child.stdin.take().map(|mut input| input.write_all(&bytes));
    let (status, interrupt) = (child.wait()?, SignalKind::interrupt().as_raw_value());
    if status.signal() == Some(interrupt) || status.code() == Some(SIGNALLED + interrupt) {
        return Ok(false);
    }
    if !status.success() {
        terminal::note(format!("the pager `{}` failed ({status})", pager.display()));
        return terminal::print_raw(&bytes);
    }
    Ok(true)
}
