//! Measures the CPU time that `praetor loop` spends on a new task, beside few and many finished ones.
//!
//!     cargo build --release && target/release/loop_cost target/release/praetor
//!
//! Tasks are added one at a time, each once the loop is idle again. Linux only.
#![allow(clippy::print_stdout)]

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use clap::Parser;
use praetor_benches::serving::Loop;
use praetor_benches::{Result, Scratch};

#[derive(Parser)]
struct Options {
    /// The praetor binary
    praetor: PathBuf,
    /// How many finished tasks the queue has, in each case
    #[arg(long, value_delimiter = ',', default_value = "100,10000")]
    files: Vec<usize>,
    /// How many tasks to add
    #[arg(long, default_value_t = 40)]
    tasks: usize,
}

fn main() -> Result<()> {
    let (options, mut first) = (Options::parse(), None);
    for &files in &options.files {
        let cost = Scratch::new()?.kept_if_failed(|scratch| measure(&options, scratch, files))?;
        let ratio = cost / *first.get_or_insert(cost);
        println!("{files:>8} files: {cost:7.1} ms of CPU for each new task, {ratio:.2}× the first");
    }
    Ok(())
}

/// In milliseconds, of the loop's own process.
fn measure(options: &Options, scratch: &Scratch, files: usize) -> Result<f64> {
    for n in 0..files {
        scratch.add_task(
            &format!("old{n}"),
            "status: done",
            "# A task\n\nIt was done long ago.\n",
        )?;
    }
    let mut praetor = Loop::start(scratch, &options.praetor, 4)?;
    praetor.await_landings(0)?;
    // Files that have just been written are read once more, to be safe.
    thread::sleep(Duration::from_secs(7));
    let mut before = 0;
    // The first task also pays for the first workspace.
    for n in 0..=options.tasks {
        scratch.add_task(&format!("new{n}"), &format!("run: echo {n} > last"), "")?;
        praetor.await_landings(n + 1)?;
        if n == 0 {
            before = praetor.ticks()?;
        }
    }
    if fs::read_to_string(scratch.path("repo/last"))?.trim() != options.tasks.to_string() {
        return Err("the last result is not in the checkout".into());
    }
    let per_second: f64 = scratch.shell("getconf CLK_TCK")?.trim().parse()?;
    Ok((praetor.ticks()? - before) as f64 * 1000.0 / per_second / options.tasks as f64)
}
