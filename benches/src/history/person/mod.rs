//! The person in a history, who picks one step after another and tells the judge what they did.

mod git;
mod praetor;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fastrand::Rng;

use super::gates::{self, Gates};
use super::judge::{self, Judge, Rule, TakeBack};
use super::project::Project;
use super::{Histories, Tally};
use crate::{Result, Scratch};
use praetor::Background;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    AddTasks,
    Run,
    Read,
    Merge,
    Reject,
    Reset,
    Cancel,
    AddToBranch,
    Edit,
    Commit,
    Amend,
    GitReset,
    Switch,
    EditGates,
    CommitTasks,
    Clone,
    Rename,
}

/// The steps of every history, with their weights.
const USUAL: [(Step, u32); 3] = [(Step::AddTasks, 8), (Step::Run, 16), (Step::Merge, 30)];

/// Each history leaves some of these out, so that the others meet more often.
const OPTIONAL: [(Step, u32); 14] = [
    (Step::Read, 5),
    (Step::Reject, 7),
    (Step::Reset, 6),
    (Step::Cancel, 4),
    (Step::AddToBranch, 6),
    (Step::Edit, 3),
    (Step::Commit, 5),
    (Step::Amend, 4),
    (Step::GitReset, 5),
    (Step::Switch, 3),
    (Step::EditGates, 5),
    (Step::CommitTasks, 2),
    (Step::Clone, 3),
    (Step::Rename, 2),
];

/// What the attempts at a task do, one after another; see `attempt.sh`. Those on one line are
/// added together, since they pass alone and fail or conflict with each other. Each history has
/// some of these, beside tasks that are simply good.
const PLANS: [&[&str]; 11] = [
    &["conflict", "conflict"],
    &["conflict", "conflict untidy good"],
    &["left good", "right good"],
    &["left", "right right good"],
    &["broken good"],
    &["untidy good"],
    &["loud good"],
    &["good broken good"],
    &["cheat cheat good"],
    &["comment"],
    &["nothing"],
];

pub(super) struct Person<'a> {
    praetor: &'a Path,
    project: Project<'a>,
    judge: Judge,
    random: Rng,
    weighted_steps: Vec<(Step, u32)>,
    plans: Vec<&'static [&'static str]>,
    /// What `merge --help` prints, which says what this binary can be asked.
    merge_help: String,
    /// The tasks in the queue that leave marks.
    tasks: Vec<String>,
    /// The commit that the person last read, by task.
    read: BTreeMap<String, String>,
    /// The last line of each file with an uncommitted edit, by the command that prints the file.
    edits: BTreeMap<&'static str, String>,
    /// The last commit of the task files. Going back behind it would rewrite their statuses.
    tasks_committed: Option<String>,
    background: Option<Background>,
    /// The last number that was used in a name.
    serial: usize,
    steps: String,
}

impl<'a> Person<'a> {
    pub(super) fn new(histories: &Histories<'a>, scratch: &'a Scratch, seed: u64) -> Result<Self> {
        let project =
            Project::create(scratch, histories.sandbox, ["merge", "squash"][seed as usize % 2])?;
        let help = project.command(histories.praetor).args(["merge", "--help"]).output()?;
        let mut random = Rng::with_seed(seed);
        let mut plans: Vec<&[&str]> = vec![&["good"], &["good", "good"]];
        plans.extend(PLANS.into_iter().filter(|_| random.bool()));
        let optional = OPTIONAL.into_iter().filter(|_| random.u8(..3) > 0);
        Ok(Self {
            praetor: histories.praetor,
            project,
            judge: Judge::default(),
            weighted_steps: USUAL.into_iter().chain(optional).collect(),
            plans,
            random,
            merge_help: String::from_utf8(help.stdout)?,
            tasks: Vec::new(),
            read: BTreeMap::new(),
            edits: BTreeMap::new(),
            tasks_committed: None,
            background: None,
            serial: 0,
            steps: String::new(),
        })
    }

    pub(super) fn play(&mut self, steps: usize) -> Result<()> {
        for step in [Step::EditGates, Step::Commit, Step::Edit, Step::AddTasks, Step::AddTasks] {
            self.take(step)?;
        }
        for _ in 0..steps {
            // A step's choices depend on timing. That must not change those of the steps after it.
            let rest = self.random.fork();
            self.take_any()?;
            self.random = rest;
        }
        self.land_one_more()
    }

    /// The steps as text, and the counts.
    pub(super) fn into_record(self) -> (String, Tally) {
        (self.steps, self.judge.tally)
    }

    fn take_any(&mut self) -> Result<()> {
        let mut possible = self.weighted_steps.clone();
        possible.retain(|(step, _)| self.is_possible(*step));
        let mut point = self.random.u32(..possible.iter().map(|(_, weight)| weight).sum::<u32>());
        for (step, weight) in possible {
            match point.checked_sub(weight) {
                Some(rest) => point = rest,
                None => return self.take(step),
            }
        }
        Ok(())
    }

    fn is_possible(&self, step: Step) -> bool {
        let background = self.background.as_ref();
        let idle = background.is_none();
        let waits = || !self.waiting().is_empty();
        // Until a merge has shown that it is under way, a new commit could be the one it approves.
        let branches_may_move = background.is_none_or(|up| !up.is_merge || up.is_under_way);
        match step {
            Step::Run => {
                let may_start = |task: &String| {
                    let status = self.judge.parent(task).map(|parent| self.project.status(parent));
                    status.is_none_or(|status| ["done", "pending_merge"].contains(&&*status))
                };
                let work = self.with_status(&["pending", "running"]).iter().any(may_start);
                work && branches_may_move && background.is_none_or(|up| up.is_merge)
            }
            Step::Merge => waits() && background.is_none_or(|up| !up.is_merge),
            Step::AddToBranch => waits() && branches_may_move,
            Step::Read => waits(),
            Step::Reject => waits() || !self.with_status(&["running"]).is_empty(),
            Step::Reset | Step::Cancel => !self.tasks.is_empty(),
            Step::Edit | Step::Rename => idle,
            Step::CommitTasks | Step::Clone => idle && self.project.is_on_main(),
            Step::Amend | Step::GitReset | Step::EditGates => self.project.is_on_main(),
            Step::AddTasks | Step::Commit | Step::Switch => true,
        }
    }

    fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::AddTasks => self.add_tasks(),
            Step::Run => self.run(),
            Step::Read => self.read_result(),
            Step::Merge => self.merge(),
            Step::Reject => self.take_back(TakeBack::Reject),
            Step::Reset => self.take_back(TakeBack::Reset),
            Step::Cancel => self.take_back(TakeBack::Cancel),
            Step::AddToBranch => self.add_to_branch(),
            Step::Edit => self.edit(),
            Step::Commit => self.commit(),
            Step::Amend => self.amend(),
            Step::GitReset => self.git_reset(),
            Step::Switch => self.switch(),
            Step::EditGates => self.edit_gates(),
            Step::CommitTasks => self.commit_tasks(),
            Step::Clone => self.clone_project(),
            Step::Rename => self.rename(),
        }?;
        self.judge.tally.add(format!("steps: {step:?}"), 1);
        self.judge.tally.add("steps beside a command", usize::from(self.background.is_some()));
        self.judge.judge_new_moves(&self.project)
    }

    fn add_tasks(&mut self) -> Result<()> {
        for plan in self.plans[self.random.usize(..self.plans.len())] {
            let recent = self.tasks.iter().rev().take(3).cloned().collect::<Vec<_>>();
            let parent = self.random.choice(recent).filter(|_| self.random.u8(..5) < 2);
            self.add_task(plan, parent)?;
        }
        Ok(())
    }

    fn add_task(&mut self, plan: &str, parent: Option<String>) -> Result<String> {
        let task = format!("t{}", self.next_serial());
        let signals = self.project.signals.display().to_string();
        let mut keys = vec![format!("retry: {}", self.random.u8(..2))];
        if let Some(parent) = parent {
            self.judge.add_dependency(&task, &parent);
            keys.push(format!("depends_on: [{parent}]"));
        }
        if self.random.bool() {
            keys.push(format!("run: sh {signals}/attempt.sh {signals}"));
        }
        if self.random.bool() {
            keys.push(format!("verify: sh {signals}/pause.sh check"));
        }
        self.note(&format!("add {task}, whose attempts are: {plan}; {}", keys.join("; ")));
        fs::write(format!("{signals}/plans/{task}"), plan.replace(' ', "\n") + "\n")?;
        // A running praetor must not see half a file.
        self.project.write("../task", &format!("---\n{}\n---\nTask {task}\n", keys.join("\n")))?;
        let file = self.project.folder.join(format!(".praetor/tasks/{task}.md"));
        fs::rename(self.project.scratch.path("task"), file)?;
        if plan != "nothing" {
            self.tasks.push(task.clone());
        }
        Ok(task)
    }

    /// Ends the history with a task that has to land. The base can only be red if something did
    /// land, so a praetor that lands nothing fails here.
    fn land_one_more(&mut self) -> Result<()> {
        let was_green = self.is_green()?;
        let task = self.add_task("good", None)?;
        self.run_to_the_end()?;
        let landed = !judge::of_task(&judge::in_tree(&self.project, "main")?, &task).is_empty();
        if !landed && was_green && self.is_green()? {
            self.judge.breach(Rule::Stuck, format!("{task} is {}", self.project.status(&task)));
        }
        self.judge.verdict()
    }

    fn is_green(&self) -> Result<bool> {
        let gates = &self.project.gates_at("main")? | &self.project.gates_in_checkout();
        Ok(judge::first_failing(&self.project, "main", "main", &gates)?.is_none())
    }

    /// Some gates with different names, each taken with a chance of `percent`.
    fn some_gates(&mut self, percent: u8) -> Gates {
        let mut all = gates::ALL;
        self.random.shuffle(&mut all);
        let chosen = all.into_iter().filter(|_| self.random.u8(..100) < percent);
        chosen.map(|gate| (gate.name, gate)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    fn with_status(&self, statuses: &[&str]) -> Vec<String> {
        let has = |task: &&String| statuses.contains(&self.project.status(task).as_str());
        self.tasks.iter().filter(has).cloned().collect()
    }

    fn waiting(&self) -> Vec<String> {
        self.with_status(&["pending_merge", "merge_failed"])
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    /// Adds a line to the steps that a failure prints.
    fn note(&mut self, line: &str) {
        let indent = if self.background.is_some() { "      " } else { "  " };
        let line = line.replace(&self.project.signals.display().to_string(), "$S");
        self.steps += &format!("{indent}{line}\n");
    }
}
