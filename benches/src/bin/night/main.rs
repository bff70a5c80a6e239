//! Measures how a praetor binary gets through a night's work.
//!
//!     cargo build --release && target/release/night target/release/praetor
//!
//! It uses only flags that version 0.1 has. Every result is checked, and a wrong one ends the benchmark.
#![allow(clippy::print_stdout)]

mod model;
mod project;
mod troubles;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use praetor_benches::{Result, Scratch};
use project::{Mix, Project};

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// Landings for each length of the gate
    Steady,
    /// The same, when some results pass alone and break on merging
    Breaking,
    /// Runs of the gate to land results that wait
    Waiting,
    /// Outages, flaky checks, a shared changelog, a red base and kills
    Troubled,
}

#[derive(Parser)]
struct Options {
    /// The praetor binary
    praetor: PathBuf,
    /// Take only these cases
    #[arg(long, value_delimiter = ',')]
    only: Vec<Case>,
    /// How many tasks `steady` and `breaking` have
    #[arg(long, default_value_t = 200)]
    tasks: usize,
    /// How many results wait in `waiting`
    #[arg(long, default_value_t = 64)]
    waiting: usize,
    /// How many tasks `troubled` has
    #[arg(long, default_value_t = 1000)]
    troubled_tasks: usize,
    /// How many sessions there are
    #[arg(long, default_value_t = 16)]
    sessions: usize,
    /// How long the agent takes, in seconds
    #[arg(long, default_value = "1", value_parser = seconds)]
    agent_seconds: Duration,
    /// How long the gate takes, in seconds
    #[arg(long, default_value = "1", value_parser = seconds)]
    gate_seconds: Duration,
    /// How many results in a hundred break on merging, in `breaking`
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(..=50))]
    breaking: u8,
    /// On how many trees in a hundred the gate's first run fails, in `troubled`
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(..=100))]
    flaky: u8,
    /// How many tasks in a hundred add a line at the end of the changelog, in `troubled`
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u8).range(..=100))]
    changelog: u8,
    /// Give the changelog `merge=union`, so that it never conflicts
    #[arg(long)]
    union: bool,
    /// How many outages the provider has
    #[arg(long, default_value_t = 3)]
    outages: usize,
    /// How many times the base is red
    #[arg(long, default_value_t = 1)]
    red_spells: usize,
    /// How long an outage or a red spell lasts, in seconds
    #[arg(long, default_value = "30", value_parser = seconds)]
    trouble_seconds: Duration,
    /// How many times praetor is killed
    #[arg(long, default_value_t = 10)]
    kills: usize,
    /// How long `troubled` waits for progress before it gives up, in seconds
    #[arg(long, default_value = "180", value_parser = seconds)]
    patience: Duration,
    /// Further flags for each praetor command that does work
    #[arg(last = true)]
    flags: Vec<String>,
}

fn seconds(text: &str) -> std::result::Result<Duration, String> {
    let number = text.parse().map_err(|_| "it is not a number")?;
    Duration::try_from_secs_f64(number).map_err(|error| error.to_string())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let cases = if options.only.is_empty() { Case::value_variants() } else { &options.only };
    for case in cases {
        Scratch::new()?.kept_if_failed(|scratch| match case {
            Case::Steady => landings("steady", &options, scratch, 0),
            Case::Breaking => landings("breaking", &options, scratch, options.breaking),
            Case::Waiting => waiting(&options, scratch),
            Case::Troubled => troubles::night(&options, scratch),
        })?;
    }
    Ok(())
}

fn landings(name: &str, options: &Options, scratch: &Scratch, breaking: u8) -> Result<()> {
    let mix = Mix { tasks: options.tasks, breaking, ..Mix::default() };
    let project = Project::create(options, scratch, mix)?;
    let began = Instant::now();
    project.finish(project.work("run", "auto")?)?;
    let took = began.elapsed().as_secs_f64();
    let (runs, turns) = (project.gate_runs()?.len(), project.model.tally(&[]));
    project.check()?;
    println!(
        "{name}: {:.2} landings for each length of the gate\n  \
         {} tasks in {took:.1} s, with {runs} runs of the gate; {turns}",
        mix.tasks as f64 * options.gate_seconds.as_secs_f64() / took,
        mix.tasks,
    );
    Ok(())
}

fn waiting(options: &Options, scratch: &Scratch) -> Result<()> {
    let mix = Mix { tasks: options.waiting, ..Mix::default() };
    let project = Project::create(options, scratch, mix)?;
    project.finish(project.work("run", "manual")?)?;
    if !project.landed()?.is_empty() {
        return Err("results landed before the merge".into());
    }
    let (before, began) = (project.gate_runs()?.len(), Instant::now());
    project.finish(project.praetor(&["merge", "--all"])?)?;
    let (runs, took) = (project.gate_runs()?.len() - before, began.elapsed().as_secs_f64());
    project.check()?;
    println!("waiting: {runs} runs of the gate to land {} results, in {took:.1} s", mix.tasks);
    Ok(())
}
