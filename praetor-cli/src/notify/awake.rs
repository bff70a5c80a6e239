//! Keeps the machine from sleeping, through the system's own program for that.
//!
//! That program runs `cat` on a pipe that only praetor holds, so it ends however praetor does.

use std::process::Stdio;
use std::time::Duration;

use praetor_core::Settings;
use tokio::process::Command;
use tokio::task::JoinSet;

/// Work that is over sooner is not worth a process.
const DELAY: Duration = Duration::from_millis(250);

pub(super) struct Awake {
    is_wanted: bool,
    /// Dropping its task closes the pipe.
    holder: JoinSet<()>,
}

impl Awake {
    pub(super) fn new(settings: &Settings) -> Self {
        let is_wanted = settings.key("keep-awake").is_some_and(|key| settings.is_on(&key));
        Self { is_wanted, holder: JoinSet::new() }
    }

    pub(super) fn set(&mut self, has_work: bool) {
        if self.is_wanted && has_work && self.holder.is_empty() {
            self.holder.spawn(hold());
        } else if !has_work && !self.holder.is_empty() {
            self.holder = JoinSet::new();
        }
    }
}

async fn hold() {
    tokio::time::sleep(DELAY).await;
    if cfg!(target_os = "macos") {
        run("caffeinate", &["-i", "-s", "cat"]).await;
    } else {
        let inhibit = ["--what=idle:sleep", "--who=praetor", "--why=Tasks are running", "cat"];
        // Only the versions that may ask for a password know the flag against that.
        let silent = "--no-ask-password";
        if run("systemd-inhibit", &[&[silent], &inhibit[..]].concat()).await == Some(false)
            && run("systemd-inhibit", &[silent, "--version"]).await == Some(false)
        {
            run("systemd-inhibit", &inhibit).await;
        }
    }
    tracing::info!("this system does not let praetor keep it awake");
}

/// Whether the program succeeded; `None` if there is none.
async fn run(program: &str, arguments: &[&str]) -> Option<bool> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own it outlasts the first Ctrl-C, as the running tasks do.
    let mut child = command.current_dir("/").process_group(0).spawn().ok()?;
    // `wait` would close the pipe.
    let _pipe = child.stdin.take();
    child.wait().await.ok().map(|status| status.success())
}
