//! The `tmux` runner: a window for each session, showing the log of the task that it works on.
//!
//! It only follows events and logs. A window runs `cat` on a FIFO, so it closes however praetor ends,
//! and nothing that is typed or done in it reaches a task.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use praetor_core::{Error, ErrorKind, EventKind, Events, Result, Runtime, Source};
use tempfile::TempDir;
use tokio::fs::File;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::{relay, terminal};

const POLL: Duration = Duration::from_millis(100);
/// File modification times lag the system clock by up to this much.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// The windows of one run. Dropping this closes them.
pub(super) struct Windows {
    // Removed first, so that a `cat` that starts late finds no FIFO to wait on.
    _fifos: TempDir,
    _work: JoinSet<()>,
}

#[derive(Clone)]
struct Attempt {
    session: String,
    task: String,
    heading: String,
    log: PathBuf,
    began: SystemTime,
}

/// Shows the coming run of `source`, if the settings ask for that.
pub(super) async fn watch(runtime: &Runtime, source: &Source) -> Result<Option<Windows>> {
    let Some(name) = runtime.tmux_session() else { return Ok(None) };
    // tmux gives some punctuation a meaning in names.
    let name = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    tmux(&["-V"]).await.map_err(|why| {
        Error::new(ErrorKind::Unavailable, format!("the runner `tmux` cannot start: {why}"))
            .with_hint("install tmux, or pass --runner direct")
    })?;
    let (fifos, mut work) = (tempfile::tempdir()?, JoinSet::new());
    let (events, folder) = (runtime.subscribe(), fifos.path().to_owned());
    work.spawn(manage_windows(events, runtime.clone(), source.clone(), name, folder));
    Ok(Some(Windows { _fifos: fifos, _work: work }))
}

/// Opens a session's window at its first attempt, and tells every window of every attempt.
async fn manage_windows(
    mut events: Events,
    runtime: Runtime,
    source: Source,
    name: String,
    at: PathBuf,
) {
    let (mut windows, mut work) = (HashMap::new(), JoinSet::new());
    while let Some(event) = events.next().await {
        let (EventKind::AttemptStarted { attempt, session, agent, .. }, Some(task)) =
            (event.kind, event.task)
        else {
            continue;
        };
        let Ok((_, log)) = runtime.log(&source, &task) else { continue };
        if !windows.contains_key(&session) {
            let (sender, attempts) = mpsc::unbounded_channel();
            match open(&name, &session, &at.join(windows.len().to_string())).await {
                Ok(screen) => {
                    let (raw, cleaned) = tokio::io::duplex(1 << 16);
                    work.spawn(relay::output(cleaned, screen, true, relay::Tail::default()));
                    work.spawn(follow(session.clone(), attempts, raw));
                    if windows.is_empty() {
                        terminal::note(format!("watch with `tmux attach -t {name}`"));
                    }
                }
                Err(why) => terminal::note(format!("{session} has no tmux window: {why}")),
            }
            windows.insert(session.clone(), sender);
        }
        let heading = format!("\n== {task}: attempt {attempt}, by {agent} ==\n");
        let attempt = Attempt { session, task, heading, log, began: event.time };
        windows.values().for_each(|window| drop(window.send(attempt.clone())));
    }
}

async fn open(name: &str, window: &str, fifo: &Path) -> std::io::Result<pipe::Sender> {
    // rustix has no `mkfifo` on macOS. If the program fails, opening the FIFO reports it.
    Command::new("mkfifo").args(["-m", "600"]).arg(fifo).output().await?;
    let screen =
        pipe::Sender::from_file(std::fs::File::options().read(true).write(true).open(fifo)?)?;
    let (fifo, target) = (fifo.to_string_lossy(), format!("={name}:"));
    let rest = ["-d", "-c", "/", "-n", window, "cat", &fifo];
    if tmux(&[&["new-session", "-s", name], &rest[..]].concat()).await.is_err() {
        tmux(&[&["new-window", "-t", &target], &rest[..]].concat()).await?;
    }
    Ok(screen)
}

async fn tmux(args: &[&str]) -> std::io::Result<()> {
    let ran = Command::new("tmux").args(args).stdin(Stdio::null()).output().await?;
    let failure = || std::io::Error::other(String::from_utf8_lossy(&ran.stderr).trim());
    ran.status.success().then_some(()).ok_or_else(failure)
}

/// Copies the log of whichever task a session has, as it grows.
async fn follow(
    session: String,
    mut attempts: mpsc::UnboundedReceiver<Attempt>,
    mut screen: impl AsyncWrite + Unpin,
) {
    let mut shown: Option<(Attempt, Option<File>)> = None;
    loop {
        let next = match tokio::time::timeout(POLL, attempts.recv()).await {
            Ok(None) => return,
            next => next.ok().flatten(),
        };
        if let Some((attempt, file)) = &mut shown {
            copy_new(attempt, file, &mut screen).await;
        }
        let Some(next) = next else { continue };
        let continued = shown.take_if(|(attempt, _)| attempt.task == next.task);
        if next.session == session {
            let _ = screen.write_all(next.heading.as_bytes()).await;
            shown = Some((next, continued.and_then(|(_, file)| file)));
        }
    }
}

async fn copy_new(attempt: &Attempt, file: &mut Option<File>, to: &mut (impl AsyncWrite + Unpin)) {
    // A first attempt replaces the log of an earlier run, some time after it is announced.
    let Ok(named) = std::fs::metadata(&attempt.log) else { return };
    let is_fresh = named.modified().is_ok_and(|at| at + CLOCK_SLACK >= attempt.began);
    let is_open = match file {
        Some(file) => file.metadata().await.is_ok_and(|open| open.ino() == named.ino()),
        None => false,
    };
    if is_fresh && !is_open {
        *file = File::open(&attempt.log).await.ok();
    }
    if let Some(file) = file {
        let _ = tokio::io::copy(file, to).await;
    }
}
