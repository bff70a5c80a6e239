//! Seeded histories of a project, in which a person uses git and praetor in any order, and a judge
//! checks every move of the base branch against praetor's promises.
//!
//! Nothing here uses praetor's code. A seed fixes the person's choices, but not how processes
//! interleave, so a history that failed may need several plays to fail again.

mod gates;
mod judge;
mod person;
mod project;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::thread;

use crate::Scratch;
use person::Person;

/// How often each kind of thing happened.
#[derive(Debug, Default)]
pub struct Tally(BTreeMap<String, usize>);

impl Tally {
    /// The count of one kind, by the name under which it is printed.
    pub fn count(&self, kind: &str) -> usize {
        self.0.get(kind).copied().unwrap_or_default()
    }

    fn add(&mut self, kind: impl Into<String>, count: usize) {
        *self.0.entry(kind.into()).or_default() += count;
    }

    fn merge_counts(&mut self, other: Self) {
        for (kind, count) in other.0 {
            self.add(kind, count);
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(kind, count)| writeln!(out, "{count:6}  {kind}"))
    }
}

/// How histories are played.
pub struct Histories<'a> {
    /// The absolute path of a praetor binary, of any version.
    pub praetor: &'a Path,
    /// The sandbox level.
    pub sandbox: &'a str,
    /// The number of steps in a history.
    pub steps: usize,
    /// How many are played at once.
    pub jobs: usize,
}

impl Histories<'_> {
    /// Plays a history for each seed, an odd one with `merge-method = "squash"`. One that fails keeps
    /// its folder, is counted as `failed`, and is given to `report` as text with its seed and its steps.
    pub fn play(&self, seeds: Range<u64>, report: impl Fn(&str) + Sync) -> Tally {
        let (seeds, total) = (Mutex::new(seeds), Mutex::new(Tally::default()));
        let next = || seeds.lock().ok()?.next();
        thread::scope(|scope| {
            for _ in 0..self.jobs {
                scope.spawn(|| {
                    while let Some(seed) = next() {
                        let mut tally = Tally::default();
                        tally.add("histories", 1);
                        if let Err(failure) = self.play_one(seed, &mut tally) {
                            tally.add("failed", 1);
                            report(&format!("seed {seed} failed {failure}"));
                        }
                        if let Ok(mut total) = total.lock() {
                            total.merge_counts(tally);
                        }
                    }
                });
            }
        });
        total.into_inner().unwrap_or_default()
    }

    fn play_one(&self, seed: u64, tally: &mut Tally) -> crate::Result<()> {
        Scratch::new()?.kept_if_failed(|scratch| {
            let mut person = Person::new(self, scratch, seed)?;
            let outcome = person.play(self.steps);
            let (steps, counts) = person.into_record();
            tally.merge_counts(counts);
            outcome.map_err(|fault| format!("{fault}\n{steps}").into())
        })
    }
}
