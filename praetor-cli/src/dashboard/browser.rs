//! The user's browser.

use std::process::Stdio;

use praetor_core::Environment;
use tokio::process::Command;

use crate::terminal;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// Opens the dashboard. Its address is already printed, so a failure is only a note.
pub(super) async fn open(environment: Environment, address: String) {
    // The variable may list several, as PATH does.
    let chosen = environment.var("BROWSER").and_then(|all| std::env::split_paths(all).next());
    let program = chosen.unwrap_or_else(|| OPENER.into());
    let mut command = Command::new(&program);
    command.arg(address).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // Ctrl-C here must not close the browser.
    if !command.process_group(0).status().await.is_ok_and(|status| status.success()) {
        terminal::note(format!(
            "`{}` opened no browser; open the address yourself",
            program.display()
        ));
    }
}
