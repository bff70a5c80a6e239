//! Feeds tasks through one `praetor loop`, and checks that what it holds does not grow with them.
//!
//!     cargo build --release && target/release/loop_soak target/release/praetor
//!
//! Tasks come in waves. Once a wave has landed, its files are moved out of the queue, since the loop
//! holds every task that is in it, and the idle loop is measured. Linux only.
#![allow(clippy::print_stdout)]

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Parser;
use praetor_benches::{Result, Running, Scratch};

const WAVES: usize = 10;
const WORKSPACES: &str = "../.praetor/projects/*/workspaces/*/";
/// How long the loop may go without landing anything.
const TIMEOUT: Duration = Duration::from_secs(120);
/// Each measure, and by how much it may pass its value after the third wave: a share and an amount.
const MEASURES: [(&str, f64, u64); 5] = [
    ("memory KiB", 0.25, 8192),
    ("descriptors", 0.0, 4),
    ("threads", 0.0, 4),
    ("disk KiB", 0.25, 512),
    ("workspace KiB", 0.25, 64),
];

#[derive(Parser)]
struct Options {
    /// The praetor binary
    praetor: PathBuf,
    /// How many tasks to feed it
    #[arg(long, default_value_t = 5000)]
    tasks: usize,
    /// How many sessions it has
    #[arg(long, default_value_t = 32)]
    sessions: usize,
}

fn main() -> Result<()> {
    let options = Options::parse();
    Scratch::new()?.kept_if_failed(|scratch| soak(&options, scratch))
}

fn soak(options: &Options, scratch: &Scratch) -> Result<()> {
    scratch.shell("git commit -qm start --allow-empty; mkdir ../finished")?;
    let mut praetor = scratch.command(options.praetor.canonicalize()?);
    praetor.args(["loop", "--merge-strategy", "auto", "--isolation", "worktree", "--max-parallel"]);
    praetor.arg(options.sessions.to_string()).stdout(Stdio::null());
    let mut praetor = Running(praetor.stderr(fs::File::create(scratch.path("log"))?).spawn()?);
    let (began, size, mut samples) = (Instant::now(), options.tasks.div_ceil(WAVES), Vec::new());
    println!("{:>8}{:>9}{}", "tasks", "seconds", row(MEASURES.map(|(name, ..)| name)));
    for wave in 1..=WAVES {
        for n in 0..size {
            // Each wave rewrites the same files, so that the tree itself does not grow.
            let keys = format!("run: echo {wave} > f{n}\nverify: grep -q . f*");
            scratch.add_task(&format!("w{wave}-{n}"), &keys, "")?;
        }
        await_landings(scratch, &mut praetor, wave * size)?;
        scratch.shell("mv .praetor/tasks/*.md ../finished")?;
        thread::sleep(Duration::from_millis(500));
        let sample = measure(scratch, praetor.0.id())?;
        println!("{:>8}{:>9}{}", wave * size, began.elapsed().as_secs(), row(sample));
        samples.push(sample);
    }

    let ticks =
        || number(scratch, &format!("awk '{{print $14 + $15}}' /proc/{}/stat", praetor.0.id()));
    let before = ticks()?;
    thread::sleep(Duration::from_secs(10));
    let idle = ticks()? - before;
    println!("idle for 10 s: {idle} clock ticks of CPU");
    scratch.shell(&format!("kill -INT {}", praetor.0.id()))?;
    let exit = praetor.0.wait()?;
    let merges = number(scratch, "git rev-list --first-parent --merges --count main")?;
    if !exit.success() || merges != (WAVES * size) as u64 || idle > 10 {
        return Err(format!("{exit}, with {merges} merges and {idle} idle ticks").into());
    }
    // One for the work of each session, one for its checks, and one for the merge queue's.
    let workspaces = number(scratch, &format!("ls -d {WORKSPACES} | wc -l"))?;
    if workspaces > 2 * options.sessions as u64 + 1 {
        return Err(format!("{} sessions made {workspaces} workspaces", options.sessions).into());
    }
    for (column, (name, share, amount)) in MEASURES.into_iter().enumerate() {
        let (warm, last) = (samples[2][column], samples[WAVES - 1][column]);
        if last > warm + (warm as f64 * share) as u64 + amount {
            return Err(format!("{name} grew from {warm} to {last}").into());
        }
    }
    println!(
        "{merges} tasks landed through {workspaces} workspaces, and every measure stayed flat"
    );
    Ok(())
}

fn row(cells: [impl std::fmt::Display; 5]) -> String {
    cells.map(|cell| format!("{cell:>15}")).concat()
}

/// Waits until so many tasks have landed in all, and the loop is idle.
fn await_landings(scratch: &Scratch, praetor: &mut Running, count: usize) -> Result<()> {
    let (mut known, mut progressed) = (0, Instant::now());
    loop {
        thread::sleep(Duration::from_millis(200));
        let log = fs::read_to_string(scratch.path("log"))?;
        let landed = log.matches("[merge_succeeded]").count();
        if landed == count && log.ends_with("[waiting]\n") {
            return Ok(());
        }
        if std::mem::replace(&mut known, landed) != landed {
            progressed = Instant::now();
        }
        if praetor.0.try_wait()?.is_some() || progressed.elapsed() > TIMEOUT {
            return Err(format!("only {landed} of {count} tasks landed; see `log`").into());
        }
    }
}

/// Disk is all that praetor keeps, less its history: the store, its snapshots and the logs.
/// Workspaces are made as more sessions happen to overlap, so the largest is measured by itself.
fn measure(scratch: &Scratch, process: u32) -> Result<[u64; 5]> {
    Ok([
        number(scratch, &format!("awk '/^VmRSS/ {{print $2}}' /proc/{process}/status"))?,
        number(scratch, &format!("ls /proc/{process}/fd | wc -l"))?,
        number(scratch, &format!("ls /proc/{process}/task | wc -l"))?,
        number(
            scratch,
            "du -skc --exclude 'store.sqlite*' --exclude snapshots --exclude logs \
             --exclude workspaces ../.praetor .praetor | tail -1 | cut -f1",
        )?,
        number(scratch, &format!("du -sk {WORKSPACES} | cut -f1 | sort -n | tail -1"))?,
    ])
}

fn number(scratch: &Scratch, script: &str) -> Result<u64> {
    Ok(scratch.shell(script)?.trim().parse()?)
}
