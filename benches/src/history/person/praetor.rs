//! The praetor commands that the person types, and what they do while one is running.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use super::Person;
use crate::Result;
use crate::history::gates::{self, Gates};
use crate::history::judge::{COMMITTER, Kind, Request, Rule, TakeBack};
use crate::history::project::{Process, wait_until};

/// How long a command stays paused while the person waits for another, which may need a lock that
/// the paused one holds.
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);

const SIGKILL: i32 = 9;

/// A run or a merge beside which the person takes other steps.
pub(super) struct Background {
    pub(super) is_merge: bool,
    /// Whether the command has been seen at work, and so has read its arguments.
    pub(super) is_under_way: bool,
}

/// When the person turns from a command to something else.
#[derive(Clone, Copy, Debug)]
enum Moment {
    After(Duration),
    /// An attempt stays paused meanwhile.
    InAnAttempt,
    /// A check stays paused meanwhile.
    InACheck,
    AsTheCheckoutChanges,
    AsTheBaseMoves,
}

impl Person<'_> {
    pub(super) fn run(&mut self) -> Result<()> {
        let automatic = self.random.u8(..3) == 0;
        let mut words = run_words(automatic);
        if self.random.bool() {
            words.push("--stack".into());
        }
        let given = self.some_gates(25);
        self.work(if automatic { Kind::AutomaticRun } else { Kind::ManualRun }, words, given)
    }

    /// An automatic run that nothing disturbs.
    pub(super) fn run_to_the_end(&mut self) -> Result<()> {
        let request = self.request(Kind::AutomaticRun, Gates::new())?;
        let process = self.start(&run_words(true), request)?;
        self.finish(process, false)?;
        self.judge.judge_new_moves(&self.project)
    }

    pub(super) fn read_result(&mut self) -> Result<()> {
        let Some(task) = self.random.choice(self.waiting()) else { return Ok(()) };
        let shown = self.ask(&["show", &task])?.unwrap_or_default();
        let line = shown.lines().find_map(|line| line.strip_prefix("Commit "));
        self.ask(&["diff", &task])?;
        if let Some(commit) = line.and_then(|line| line.split_whitespace().next()) {
            self.read.insert(task, commit.into());
        }
        Ok(())
    }

    pub(super) fn merge(&mut self) -> Result<()> {
        // Beside a run, `--all` would approve results that the person has had no chance to see.
        let all = self.background.is_none() && self.random.u8(..5) < 2;
        let mut tasks = self.waiting();
        let mut words = vec!["merge".to_owned()];
        if all {
            words.push("--all".into());
            // After a kill, a file's status may lag behind its result.
            tasks.extend(self.with_status(&["running", "pending"]));
        } else {
            self.random.shuffle(&mut tasks);
            tasks.truncate(self.random.usize(1..4));
        }
        let held = !all && self.random.u8(..6) == 0;
        let repairs = self.merge_help.contains("--accept-repairs") && self.random.u8(..5) == 0;
        let dropped = self.random.choice(gates::ALL).map(|gate| gate.name);
        let dropped =
            dropped.filter(|_| self.merge_help.contains("--drop-gate") && self.random.u8(..8) == 0);

        for task in &tasks {
            let read = self.read.remove(task).filter(|_| !all && self.merge_help.contains('@'));
            if !all {
                words.push(read.as_ref().map_or(task.clone(), |read| format!("{task}@{read}")));
            }
            let name = read.unwrap_or_else(|| format!("praetor/{task}"));
            if let Ok(commit) = self.project.shell(&format!("git rev-parse --verify {name}")) {
                self.judge.approve(&self.project, task, commit.trim())?;
                let permissions = self.judge.permissions(task);
                permissions.held |= held;
                permissions.may_land_unread |= repairs;
                permissions.dropped_gates.extend(dropped);
            }
        }
        let retry = self.random.bool();
        let flags = [("--accept-held", held), ("--accept-repairs", repairs), ("--retry", retry)];
        words.extend(flags.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_string()));
        words.extend(dropped.map(|name| format!("--drop-gate={name}")));
        let given = self.some_gates(12);
        self.work(Kind::Merge, words, given)
    }

    pub(super) fn take_back(&mut self, how: TakeBack) -> Result<()> {
        let mut tasks = self.with_status(&["pending_merge", "merge_failed", "running"]);
        if how != TakeBack::Reject && (tasks.is_empty() || self.random.u8(..3) == 0) {
            tasks = self.tasks.clone();
        }
        let Some(task) = self.random.choice(tasks) else { return Ok(()) };
        let words: &[&str] = match how {
            TakeBack::Reject => &["reject", &task, "-m", "again"],
            TakeBack::Reset => &["reset", &task],
            TakeBack::Cancel => &["cancel", &task],
        };
        self.judge.judge_new_moves(&self.project)?;
        let marks = self.judge.at_stake(&self.project, &task, how)?;
        if self.ask(words)?.is_some() {
            self.judge.tally.add("marks taken back", marks.len());
            self.judge.taken_back(&self.project, &task, how, &marks)?;
        }
        Ok(())
    }

    /// Runs a command that makes no attempt. Returns what it printed, if it succeeded.
    pub(super) fn ask(&mut self, words: &[&str]) -> Result<Option<String>> {
        let words: Vec<_> = words.iter().map(ToString::to_string).collect();
        let process = self.start(&words, Request::default())?;
        self.finish(process, false)
    }

    /// Starts a run or a merge. The person then waits for it, takes other steps, kills it, or both.
    fn work(&mut self, kind: Kind, mut words: Vec<String>, given: Gates) -> Result<()> {
        for gate in &given {
            words.push(format!("--gates={}={}", gate.name, gate.command(&self.project.signals)));
        }
        let request = self.request(kind, given)?;
        if self.background.is_some() || self.random.u8(..5) < 2 {
            let process = self.start(&words, request)?;
            return self.finish(process, false).map(drop);
        }

        let moment = match self.random.u8(..10) {
            0..2 => Moment::After(Duration::from_millis(self.random.u64(..400))),
            2..4 if kind != Kind::Merge => Moment::InAnAttempt,
            7 if kind != Kind::ManualRun => Moment::AsTheCheckoutChanges,
            8.. if kind != Kind::ManualRun => Moment::AsTheBaseMoves,
            _ => Moment::InACheck,
        };
        let (mut process, reached) = self.start_until(&words, request, moment)?;
        let is_paused = matches!(moment, Moment::InAnAttempt | Moment::InACheck);
        let kill = reached && self.random.u8(..4) < if is_paused { 1 } else { 3 };
        if reached {
            self.note(&format!("meanwhile, {moment:?}:"));
        }
        if reached && (is_paused || !kill) {
            let is_under_way = !matches!(moment, Moment::After(_));
            self.background = Some(Background { is_merge: kind == Kind::Merge, is_under_way });
            for _ in 0..self.random.u8(1..4) {
                self.take_any()?;
            }
            self.background = None;
        }
        if kill {
            process.kill()?;
        }
        self.resume();
        self.finish(process, kill)?;
        if kill && kind == Kind::AutomaticRun {
            // It may have claimed a task that had left no mark yet, and any later run finishes that.
            for task in self.with_status(&["pending", "running"]) {
                self.judge.permissions(&task).may_land_unread = true;
            }
        }
        Ok(())
    }

    fn request(&self, kind: Kind, given: Gates) -> Result<Request> {
        let configured = &self.project.gates_at("main")? & &self.project.gates_in_checkout();
        Ok(Request { kind, given, configured })
    }

    fn start(&mut self, words: &[String], request: Request) -> Result<Process> {
        let number = self.judge.command_starts(request);
        self.note(&format!("[{number}] praetor {}", words.join(" ")));
        let mut command = self.project.command(self.praetor);
        command.args(words).env("GIT_COMMITTER_NAME", format!("{COMMITTER}{number}"));
        Process::start(&self.project, command, number)
    }

    /// Starts a command and waits for `moment`. Also returns whether the moment came before the
    /// command ended.
    fn start_until(
        &mut self,
        words: &[String],
        request: Request,
        moment: Moment,
    ) -> Result<(Process, bool)> {
        match moment {
            Moment::InAnAttempt => fs::write(self.project.signals.join("await-attempt"), "")?,
            Moment::InACheck => fs::write(self.project.signals.join("await-check"), "")?,
            _ => {}
        }
        let (began, reflog) = (Instant::now(), self.project.reflog());
        let mut process = self.start(words, request)?;
        let project = &self.project;
        let has_come = || match moment {
            Moment::After(delay) => began.elapsed() > delay,
            Moment::InAnAttempt | Moment::InACheck => project.signals.join("paused").exists(),
            Moment::AsTheCheckoutChanges => project.folder.join(".git/index.lock").exists(),
            Moment::AsTheBaseMoves => project.reflog() != reflog,
        };
        wait_until("a command", || Ok(has_come() || process.ended()?.is_some()))?;
        let reached = process.ended()?.is_none();
        Ok((process, reached))
    }

    /// Lets a paused attempt or check go on, and pauses no other.
    fn resume(&self) {
        for name in ["await-attempt", "await-check", "paused"] {
            let _ = fs::remove_file(self.project.signals.join(name));
        }
    }

    /// Waits for a command's end. Returns what it printed, if it succeeded.
    fn finish(&mut self, mut process: Process, was_killed: bool) -> Result<Option<String>> {
        let began = Instant::now();
        wait_until("a command's end", || {
            if began.elapsed() > LONGEST_PAUSE {
                self.resume();
            }
            Ok(process.ended()?.is_some())
        })?;
        let status = process.ended()?.ok_or("a command came back to life")?;
        let output = process.output()?;
        self.note(&format!("[{}] {status}", process.number));
        if was_killed && status.signal() == Some(SIGKILL) {
            self.judge.tally.add("kills", 1);
            self.project.await_orphans()?;
        } else if status.code().is_none() || output.contains("panicked at") {
            self.judge.breach(Rule::Crashed, output.clone());
        }
        self.judge.command_ended(process.number);
        if self.background.is_none() {
            self.check_edits();
        }
        Ok(status.success().then_some(output))
    }
}

fn run_words(automatic: bool) -> Vec<String> {
    let strategy = if automatic { "auto" } else { "manual" };
    ["run", "--max-parallel", "3", "--merge-strategy", strategy].map(Into::into).into()
}
