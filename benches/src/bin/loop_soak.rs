//! Feeds tasks through one `praetor loop`, and checks that what it holds does not grow with them.
//!
//!     cargo build --release && target/release/loop_soak target/release/praetor
//!
//! Tasks come in waves. Once a wave has landed, its files are moved out of the queue, since the loop
//! holds every task that is in it, and the idle loop is measured. Linux only.
#![allow(clippy::print_stdout)]

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use praetor_benches::serving::Loop;
use praetor_benches::{Result, Scratch};

const WAVES: usize = 10;
const WORKSPACES: &str = "../.praetor/projects/*/workspaces/*/";
/// Each measure, and by how much it may pass its value after the third wave: a share and an amount.
const MEASURES: [(&str, f64, u64); 7] = [
    ("memory KiB", 0.25, 8192),
    ("descriptors", 0.0, 4),
    ("threads", 0.0, 4),
    ("disk KiB", 0.25, 512),
    ("workspace KiB", 0.25, 64),
    // Upkeep comes in rounds, so each sample may catch a few hundred tasks' worth.
    ("refs", 0.0, 300),
    ("loose objects", 0.0, 2400),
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
    scratch.shell("mkdir ../finished")?;
    let mut praetor = Loop::start(scratch, &options.praetor, options.sessions)?;
    let process = praetor.process.0.id();
    let (began, size, mut samples) = (Instant::now(), options.tasks.div_ceil(WAVES), Vec::new());
    println!("{:>8}{:>9}{}", "tasks", "seconds", row(MEASURES.map(|(name, ..)| name)));
    for wave in 1..=WAVES {
        for n in 0..size {
            // Each wave rewrites the same files, so that the tree itself does not grow.
            let keys = format!("run: echo {wave} > f{n}\nverify: grep -q . f*");
            scratch.add_task(&format!("w{wave}-{n}"), &keys, "")?;
        }
        praetor.await_landings(wave * size)?;
        scratch.shell("mv .praetor/tasks/*.md ../finished")?;
        thread::sleep(Duration::from_millis(500));
        let sample = measure(scratch, process)?;
        println!("{:>8}{:>9}{}", wave * size, began.elapsed().as_secs(), row(sample));
        samples.push(sample);
    }

    let before = praetor.ticks()?;
    thread::sleep(Duration::from_secs(10));
    let idle = praetor.ticks()? - before;
    println!("idle for 10 s: {idle} clock ticks of CPU");
    scratch.shell(&format!("kill -INT {process}"))?;
    let exit = praetor.process.0.wait()?;
    let merges = scratch.number("git rev-list --first-parent --merges --count main")?;
    if !exit.success() || merges != (WAVES * size) as u64 || idle > 10 {
        return Err(format!("{exit}, with {merges} merges and {idle} idle ticks").into());
    }
    // One for the work of each session, one for its checks, and one for the merge queue's.
    let workspaces = scratch.number(&format!("ls -d {WORKSPACES} | wc -l"))?;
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

fn row(cells: [impl std::fmt::Display; 7]) -> String {
    cells.map(|cell| format!("{cell:>15}")).concat()
}

/// Disk is all that praetor keeps, less its history: the store, its snapshots and the logs.
/// Workspaces are made as more sessions happen to overlap, so the largest is measured by itself.
fn measure(scratch: &Scratch, process: u32) -> Result<[u64; 7]> {
    Ok([
        scratch.number(&format!("awk '/^VmRSS/ {{print $2}}' /proc/{process}/status"))?,
        scratch.number(&format!("ls /proc/{process}/fd | wc -l"))?,
        scratch.number(&format!("ls /proc/{process}/task | wc -l"))?,
        scratch.number(
            "du -skc --exclude 'store.sqlite*' --exclude snapshots --exclude logs \
             --exclude workspaces ../.praetor .praetor | tail -1 | cut -f1",
        )?,
        scratch.number(&format!("du -sk {WORKSPACES} | cut -f1 | sort -n | tail -1"))?,
        scratch.number("git for-each-ref | wc -l")?,
        scratch.number("git count-objects | cut -d' ' -f1")?,
    ])
}
