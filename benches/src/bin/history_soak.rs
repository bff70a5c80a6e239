//! Plays seeded histories of a person using git and praetor, and judges whatever lands.
//!
//!     cargo build --release && target/release/history_soak target/release/praetor
#![allow(clippy::print_stdout)]

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use praetor_benches::Result;
use praetor_benches::history::Histories;

#[derive(Parser)]
struct Options {
    /// The praetor binary
    praetor: PathBuf,
    /// The seed of the first history; the others follow it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many histories to play
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// The steps in each
    #[arg(long, default_value_t = 30)]
    steps: usize,
    /// How many to play at once
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// The sandbox level
    #[arg(long, default_value = "full")]
    sandbox: String,
}

fn main() -> Result<ExitCode> {
    let Options { praetor, seed, count, steps, jobs, sandbox } = Options::parse();
    let praetor =
        praetor.canonicalize().map_err(|error| format!("{}: {error}", praetor.display()))?;
    let end = seed.checked_add(count).ok_or("--seed is too large for this --count")?;
    let histories = Histories { praetor: &praetor, sandbox: &sandbox, steps, jobs: jobs.into() };
    let tally = histories.play(seed..end, |failure| println!("{failure}"));
    print!("{tally}");
    Ok(if tally.count("failed") == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
