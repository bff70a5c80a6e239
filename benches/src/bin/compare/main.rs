//! Times praetor beside the Python task queue of the same name, and beside a plain git loop.
//! `docs/speed.md` has the method. Every run is checked, and a wrong result ends the benchmark.
#![allow(clippy::print_stdout)]

mod cases;
mod trial;

use std::collections::HashMap;
use std::path::PathBuf;

use cases::{Case, Work};
use clap::Parser;
use praetor_benches::{Result, Scratch};
use trial::{Contender, Figures};

#[derive(Parser)]
struct Options {
    /// The praetor binary
    praetor: PathBuf,
    /// The `praetor` of the Python package praetor-cli
    #[arg(long)]
    peer: Option<PathBuf>,
    /// Another build of praetor. Its runs alternate with this one's, so that both meet the same drift
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// Also time a shell loop of `git worktree add`, commit and merge
    #[arg(long)]
    git_loop: bool,
    /// Take the cases of ten times the usual size
    #[arg(long)]
    tenfold: bool,
    /// Take only these cases
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// How many runs each figure is the median of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let queue = |program: &PathBuf| std::path::absolute(program).map(Contender::Queue);
    let mut builds = vec![("praetor", queue(&options.praetor)?)];
    if let Some(baseline) = &options.baseline {
        builds.push(("baseline", queue(baseline)?));
    }
    // The contenders of one group take turns.
    let mut groups = vec![builds];
    if let Some(peer) = &options.peer {
        groups.push(vec![("peer", queue(peer)?)]);
    }
    groups.extend(options.git_loop.then(|| vec![("git loop", Contender::GitLoop)]));

    println!(
        "{:24}{:10}{:>9}{:>9}{:>8}{:>9}  against",
        "case", "", "wall s", "cpu s", "MB", "ms/task"
    );
    // Some file systems are slow to make files just after many were removed. So the scratch folders
    // stay until the end, and the contenders that remove whole worktrees do not take turns with the
    // others.
    let mut used = Vec::new();
    let (cases, mut ours) = (chosen(&options)?, HashMap::new());
    for group in &groups {
        for case in &cases {
            if matches!(
                (&group[..], case.work),
                ([(_, Contender::GitLoop)], Work::Status | Work::Uneven)
            ) {
                continue;
            }
            let mut runs = vec![Vec::new(); group.len()];
            for _ in 0..options.repeat {
                for ((_, contender), runs) in group.iter().zip(&mut runs) {
                    runs.push(trial::run(used.push_mut(Scratch::new()?), contender, case)?);
                }
            }
            for ((name, _), runs) in group.iter().zip(&runs) {
                let figures = summary(runs);
                print_row(name, case, figures, ours.get(case.name).copied());
                ours.entry(case.name).or_insert(figures.seconds);
            }
        }
    }
    Ok(())
}

/// `ours` is praetor's time for the case, in the row of any other contender.
fn print_row(name: &str, case: &Case, figures: Figures, ours: Option<f64>) {
    let Figures { seconds, cpu_seconds, megabytes } = figures;
    let against = match (case.work, ours) {
        (Work::Uneven, _) => format!("{:.2}× the lower bound", seconds / case.lower_bound()),
        (_, Some(ours)) => format!("{:.2}× praetor's time", seconds / ours),
        (_, None) => String::new(),
    };
    let each = seconds * 1000.0 / case.tasks as f64;
    println!(
        "{:24}{name:10}{seconds:9.3}{cpu_seconds:9.3}{megabytes:8.1}{each:9.3}  {against}",
        case.name
    );
}

fn chosen(options: &Options) -> Result<Vec<&'static Case>> {
    if options.only.is_empty() {
        return Ok((if options.tenfold { cases::TENFOLD } else { cases::USUAL }).iter().collect());
    }
    let all = || cases::USUAL.iter().chain(cases::TENFOLD);
    let find = |name: &String| {
        all().find(|case| case.name == name).ok_or_else(|| {
            let names: Vec<_> = all().map(|case| case.name).collect();
            format!("there is no case `{name}`; there are {}", names.join(", ")).into()
        })
    };
    options.only.iter().map(find).collect()
}

/// The median of the times, and the most memory.
fn summary(runs: &[Figures]) -> Figures {
    let ranked = |of: fn(&Figures) -> f64, rank: usize| {
        let mut values: Vec<_> = runs.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[rank]
    };
    Figures {
        seconds: ranked(|run| run.seconds, runs.len() / 2),
        cpu_seconds: ranked(|run| run.cpu_seconds, runs.len() / 2),
        megabytes: ranked(|run| run.megabytes, runs.len() - 1),
    }
}
