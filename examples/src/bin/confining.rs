//! Uses `praetor-sandbox` alone: runs a shell script that can change the working folder, read the
//! system's programs, and reach nothing else.
//!
//! `cargo run -p praetor-examples --bin confining -- 'ls; ls ..'`
#![allow(clippy::print_stderr)]

use std::process::ExitCode;
use std::time::Duration;

use praetor_sandbox::{Command, Level, Mount, Policy, Sandbox};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let script = std::env::args_os().nth(1).ok_or("give a shell script")?;
    let here = std::env::current_dir()?;
    let policy = Policy::new(Level::default()).mount(Mount::writable(&here)).workdir(&here);
    let sandbox = match Sandbox::start(policy).await {
        Ok(sandbox) => sandbox,
        Err(error) => {
            eprintln!("{error}\n\n{}", error.ways_forward().unwrap_or_default());
            return Ok(ExitCode::FAILURE);
        }
    };

    let mut child = sandbox.spawn(Command::new("sh").arg("-c").arg(script).merge_stderr()).await?;
    child.stdin = None;
    let mut output = child.stdout.take().ok_or("the command has no output")?;
    let relay =
        tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::stdout()).await });
    let status = child.wait().await?;
    // This ends whatever the script left running, and with that its output.
    sandbox.stop(Duration::from_secs(2)).await?;
    relay.await??;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
