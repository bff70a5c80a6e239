//! A night under `praetor loop` in which much goes wrong, and nobody helps.

use std::thread;
use std::time::{Duration, Instant};

use praetor_benches::{Result, Running, Scratch};

use crate::Options;
use crate::model::Outage;
use crate::project::{Mix, Project};

const OUTAGES: [Outage; 3] = [Outage::Status(529), Outage::NoConnection, Outage::Status(503)];
const TICK: Duration = Duration::from_millis(250);

/// A trouble that comes so many times, evenly spread over the tasks.
struct Schedule {
    times: usize,
    tasks: usize,
    begun: usize,
    ends: Option<Instant>,
}

impl Schedule {
    fn new(times: usize, tasks: usize) -> Self {
        Self { times, tasks, begun: 0, ends: None }
    }

    /// Whether it begins now, when so many tasks are through.
    fn begins(&mut self, through: usize, length: Duration) -> bool {
        let is_due = through * (self.times + 1) >= (self.begun + 1) * self.tasks;
        let begins = is_due && self.begun < self.times && self.ends.is_none();
        if begins {
            (self.begun, self.ends) = (self.begun + 1, Some(Instant::now() + length));
        }
        begins
    }

    fn ends(&mut self) -> bool {
        self.ends.take_if(|end| *end <= Instant::now()).is_some()
    }
}

pub(crate) fn night(options: &Options, scratch: &Scratch) -> Result<()> {
    let Options { troubled_tasks: tasks, flaky, changelog, trouble_seconds, .. } = *options;
    let project = Project::create(options, scratch, Mix { tasks, flaky, changelog, breaking: 0 })?;
    let start = || -> Result<_> { Ok(Running(project.work("loop", "auto")?.spawn()?)) };
    let [mut outages, mut red, mut kills] =
        [options.outages, options.red_spells, options.kills].map(|it| Schedule::new(it, tasks));
    let (began, mut praetor, mut killed, mut by_hand) = (Instant::now(), start()?, Vec::new(), 0);
    let (mut progress, mut progressed) = ((0, 0), began);
    while progressed.elapsed() < options.patience {
        // At random, so that a kill does not always follow a landing by the same time.
        thread::sleep(TICK.mul_f64(1.0 + 2.0 * fastrand::f64()));
        let (answered, landed) = (project.model.answered(), project.landed()?.len());
        if outages.ends() {
            project.model.come_back()?;
        } else if outages.begins(answered, trouble_seconds) {
            project.model.go_down(OUTAGES[(outages.begun - 1) % OUTAGES.len()])?;
        }
        if red.ends() {
            commit(scratch, "rm -f RED")?;
        } else if red.begins((answered + landed) / 2, trouble_seconds) {
            commit(scratch, ": > RED; git add RED")?;
        }
        if praetor.0.try_wait()?.is_some() {
            by_hand += 1;
            praetor = start()?;
        } else if !kills.ends() && kills.begins((answered + landed) / 2, Duration::ZERO) {
            drop(praetor);
            killed.push(Instant::now());
            praetor = start()?;
        }
        let is_troubled = outages.ends.is_some() || red.ends.is_some();
        if std::mem::replace(&mut progress, (answered, landed)) != progress || is_troubled {
            progressed = Instant::now();
        }
        if landed >= tasks && red.ends.is_none() && project.unfinished()?.is_empty() {
            break;
        }
    }
    let took = began.elapsed().as_secs();
    drop(praetor);

    let (turns, runs) = (project.model.tally(&killed), project.gate_runs()?);
    let flakes = runs.iter().filter(|verdict| *verdict == "flaked").count();
    println!(
        "troubled: {} of {tasks} tasks landed, with {by_hand} restarts by hand and {} attempts spent \
         on another's fault\n  {took} s, {} outages, {} red spells, {} kills, and {flakes} flakes in \
         {} runs of the gate\n  {turns}",
        project.landed()?.len(),
        turns.on_anothers_fault().len(),
        outages.begun,
        red.begun,
        killed.len(),
        runs.len(),
    );
    let mut left = project.unfinished()?;
    left.sort();
    for alike in left.chunk_by(|one, other| one == other) {
        println!("  {} tasks were left {}", alike.len(), alike[0]);
    }
    project.check()?;
    println!("  each landed once, and the base is green");
    match &turns.on_anothers_fault()[..] {
        [] => Ok(()),
        tasks => Err(format!("another's fault cost these a turn: {}", tasks.join(", ")).into()),
    }
}

/// Commits a change to `RED` in the checkout, as a person would: again if a landing was in the way.
fn commit(scratch: &Scratch, change: &str) -> Result<()> {
    let script = format!("{change}; git commit -qm 'A change by hand' -- RED");
    for _ in 0..100 {
        if scratch.shell(&script).is_ok() {
            return Ok(());
        }
        thread::sleep(TICK);
    }
    scratch.shell(&script).map(drop)
}
