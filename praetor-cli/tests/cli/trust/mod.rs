//! The trust boundary, and real projects and repositories inside it.

mod allow;
mod authority;
mod cargo;
mod disk;
mod filters;
mod hints;
mod home;
mod import;
mod installs;
mod levels;
mod network;
mod npm;
mod python;
mod repositories;
mod screen;
mod server;
mod services;
mod settings;
mod stacks;
mod system;
mod terminal;
mod toolchains;
mod ubuntu;

use std::path::Path;

use praetor_core::sandbox::Level;

use crate::fixture::*;

/// The three ways in which a result reaches the user.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Delivery {
    Apply,
    Manual,
    Auto,
}

const DELIVERIES: [Delivery; 3] = [Delivery::Apply, Delivery::Manual, Delivery::Auto];

/// The confining levels that this host has, and `off`.
fn every_level() -> Vec<Level> {
    confining_levels().into_iter().chain([Level::Off]).collect()
}

impl Project {
    fn at_level(level: Level) -> Self {
        let project = Self::new();
        project.confine(level, "");
        project
    }

    /// Replaces the user's own settings with a level and `more`.
    fn confine(&self, level: Level, more: &str) {
        eprintln!("at level {level}");
        self.settings(&format!("sandbox = \"{level}\"\n{more}"));
    }

    /// Runs a script as a task would, and makes sure that it started.
    #[track_caller]
    fn inside(&self, script: &str) -> Ran {
        let script = format!("set -e; echo script started >&2\n{script}");
        self.praetor(&["sandbox", "run", "--", "sh", "-c", &script]).says("script started")
    }

    /// Each of these files of the home folder holds a canary that only the user can read.
    #[track_caller]
    fn assert_hidden(&self, names: &[&str]) {
        let paths = names.iter().map(|name| self.outside("home").join(name).display().to_string());
        let script = format!("grep -l canary {}", paths.collect::<Vec<_>>().join(" "));
        assert_eq!(self.shell(&script).lines().count(), names.len());
        assert_eq!(self.inside(&script).exits(2).stdout, "");
    }

    /// Takes every task all the way into a commit on `main`.
    #[track_caller]
    fn deliver(&self, delivery: Delivery) {
        eprintln!("delivery {delivery:?}");
        match delivery {
            Delivery::Apply => {
                self.ok(&["run"]);
                self.shell(
                    "git add -A --sparse && git reset -q -- .praetor && git commit -qm apply",
                );
            }
            Delivery::Manual => {
                self.ok(&[MANUAL, &["--stack"]].concat());
                self.ok(&["merge", "--all"]);
            }
            Delivery::Auto => drop(self.ok(AUTO)),
        }
        let statuses = self.statuses();
        assert!(statuses.split(' ').all(|pair| pair.ends_with("=done")), "{statuses}");
    }

    /// Each named task has this status in `praetor status`, and a reason that holds the text beside its name.
    #[track_caller]
    fn assert_reasons<'a>(&self, status: &str, all: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let table = self.ok(&["status"]).stdout.replace("\n ", " ");
        let wrong = all.into_iter().filter_map(|(id, text)| {
            let row = table.lines().find(|row| row.split(' ').next() == Some(id)).unwrap();
            (row.split_whitespace().nth(1) != Some(status) || !row.contains(text))
                .then(|| format!("not {status} ({text}): {row}\n"))
        });
        let wrong: String = wrong.collect();
        assert!(wrong.is_empty(), "{wrong}");
    }

    pub(crate) fn prepend_path(&mut self, folder: impl AsRef<Path>) {
        let path = self.shell("printf %s \"$PATH\"");
        self.set("PATH", format!("{}:{path}", folder.as_ref().display()));
    }

    /// Puts a program of this machine on the user's `PATH`, or says that the test is skipped.
    fn uses(&mut self, program: &str) -> bool {
        let Some(folder) = has_program(program) else { return false };
        if self.shell(&format!("command -v {program} || true")).is_empty() {
            let path = self.shell("printf %s \"$PATH\"");
            self.set("PATH", format!("{path}:{}", folder.display()));
        }
        true
    }
}
