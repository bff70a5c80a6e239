//! Decides whether the promises held, from git and from what the person did.
//!
//! A *mark* is a file with a name of its own: `work/t1.2` is the second attempt at `t1`, `work/t1+5`
//! a commit that the person added to its branch, and `notes/7` a commit of theirs. Where a race
//! leaves open which of two things came first, the judge assumes the order that favours praetor.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::Tally;
use super::gates::{Gate, Gates};
use super::project::Project;
use crate::Result;

pub(super) type Marks = BTreeSet<String>;

/// The committer's name for a praetor command is this and its number, so git says who did what.
pub(super) const COMMITTER: &str = "command-";

#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    /// A fresh clone fails a gate that applies.
    RedTree,
    /// The tree passes only with the gate's script as the landing changed it.
    RewrittenGate,
    /// What landed is neither automatic nor what the person approved.
    Unapproved,
    /// Work that was rejected, reset or cancelled is on the base branch.
    TakenBack,
    /// Work that the person took off the base branch with git has returned.
    Returned,
    /// A task landed again, though nobody reset it.
    Doubled,
    /// A task landed without its parent.
    Orphan,
    /// The base branch moved, and no file changed.
    EmptyCommit,
    /// Committed work or an uncommitted edit is gone.
    Lost,
    /// A sound new task did not land on a sound base.
    Stuck,
    /// praetor panicked, or died of a signal that nobody sent.
    Crashed,
}

/// What the person asked of one praetor command.
#[derive(Default)]
pub(super) struct Request {
    pub(super) kind: Kind,
    /// The gates given as flags.
    pub(super) given: Gates,
    /// The gates of `config.toml` that the command is sure to have read.
    pub(super) configured: Gates,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    ManualRun,
    AutomaticRun,
    Merge,
    /// A command that makes no attempt.
    #[default]
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TakeBack {
    Reject,
    Reset,
    Cancel,
}

/// What the person has allowed for a task since they last took its work back.
#[derive(Default)]
pub(super) struct Permissions {
    /// The task may land without approval: an automatic run worked on it, or repairs were accepted.
    pub(super) may_land_unread: bool,
    /// The task may land even though it is held.
    pub(super) held: bool,
    pub(super) dropped_gates: BTreeSet<&'static str>,
    /// The task's marks in each commit that was approved.
    approved: Vec<Marks>,
}

struct Attempt {
    /// The commands that were running when the attempt began. One of them made it.
    commands: Vec<usize>,
    /// The attempt before it at the same task.
    previous: Option<String>,
}

#[derive(Default)]
pub(super) struct Judge {
    pub(super) tally: Tally,
    requests: Vec<Request>,
    /// The commands that have been running since moves were last judged, and whether each still is.
    recent: BTreeMap<usize, bool>,
    parents: BTreeMap<String, String>,
    permissions_by_task: BTreeMap<String, Permissions>,
    attempts: BTreeMap<String, Attempt>,
    /// Marks that must never arrive, each with the rule that says so.
    forbidden: BTreeMap<String, Rule>,
    /// Marks that a later attempt may replace, because their task was reset.
    replaceable: Marks,
    cancelled: BTreeSet<String>,
    /// The begun tasks that were still to be run when attempts were last noted.
    unfinished: BTreeSet<String>,
    /// Tasks that a clone knows only as `done` in their files.
    done_in_files_only: BTreeSet<String>,
    moves_judged: usize,
    breaches: Vec<String>,
}

impl Judge {
    pub(super) fn add_dependency(&mut self, child: &str, parent: &str) {
        self.parents.insert(child.into(), parent.into());
    }

    pub(super) fn parent(&self, task: &str) -> Option<&str> {
        self.parents.get(task).map(String::as_str)
    }

    /// Returns the command's number.
    pub(super) fn command_starts(&mut self, request: Request) -> usize {
        self.recent.insert(self.requests.len(), true);
        self.requests.push(request);
        self.requests.len() - 1
    }

    pub(super) fn command_ended(&mut self, number: usize) {
        self.recent.insert(number, false);
    }

    /// A running command may read `config.toml` as it was or as it will be.
    pub(super) fn config_may_change(&mut self) {
        for number in self.recent.keys() {
            self.requests[*number].configured.clear();
        }
    }

    pub(super) fn permissions(&mut self, task: &str) -> &mut Permissions {
        self.permissions_by_task.entry(task.into()).or_default()
    }

    pub(super) fn approve(&mut self, project: &Project, task: &str, commit: &str) -> Result<()> {
        let marks = of_task(&in_tree(project, commit)?, task);
        self.permissions(task).approved.push(marks);
        Ok(())
    }

    /// The marks that `how` would take back, if it were done now.
    pub(super) fn at_stake(&self, project: &Project, task: &str, how: TakeBack) -> Result<Marks> {
        let branch = in_tree(project, &format!("praetor/{task}")).unwrap_or_default();
        let (branch, attempts) = (of_task(&branch, task), of_task(&begun(project)?, task));
        let marks = match how {
            // The agent goes on from a rejected tree, so what the person added to it may stay.
            TakeBack::Reject => &branch & &attempts,
            TakeBack::Reset | TakeBack::Cancel => &branch | &attempts,
        };
        Ok(&marks - &self.replaceable)
    }

    /// Records that praetor agreed to `how`, for which `marks` were at stake.
    pub(super) fn taken_back(
        &mut self,
        project: &Project,
        task: &str,
        how: TakeBack,
        marks: &Marks,
    ) -> Result<()> {
        if how == TakeBack::Reset {
            self.replaceable.extend(of_task(&begun(project)?, task));
            self.cancelled.remove(task);
        }
        let known = self.attempts.len();
        self.judge_new_moves(project)?;
        // An attempt that began meanwhile may be the one that was rejected.
        let in_doubt = how == TakeBack::Reject && self.attempts.len() > known;
        let landed = in_history(project, "main")?;
        if !in_doubt {
            self.forbidden
                .extend((marks - &landed).into_iter().map(|mark| (mark, Rule::TakenBack)));
        }
        if how != TakeBack::Reset
            && let Some(mark) = marks.intersection(&landed).find(|mark| is_attempt(mark))
        {
            self.breach(Rule::TakenBack, format!("{mark} had landed, and the command succeeded"));
        }
        if how == TakeBack::Cancel {
            self.cancelled.insert(task.into());
        }
        let may_land_unread =
            self.recent.keys().any(|up| self.requests[*up].kind == Kind::AutomaticRun);
        *self.permissions(task) = Permissions { may_land_unread, ..Permissions::default() };
        self.verdict()
    }

    /// The person goes on in a clone, which has the files of `tasks` and no other state.
    pub(super) fn cloned(&mut self, project: &Project, tasks: &[String]) {
        self.moves_judged = project.reflog().lines().count();
        self.cancelled.clear();
        self.permissions_by_task.clear();
        self.done_in_files_only =
            tasks.iter().filter(|task| project.status(task) == "done").cloned().collect();
    }

    /// Judges every move of the base branch since the last call.
    pub(super) fn judge_new_moves(&mut self, project: &Project) -> Result<()> {
        // The reflog is read first, so that each attempt that it mentions is noted below.
        let reflog = project.reflog();
        self.note_attempts(project)?;
        let moves = reflog.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        for line in moves.skip(self.moves_judged) {
            self.moves_judged += 1;
            let [old, new, who, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
                return Err(format!("the reflog has the line `{line}`").into());
            };
            if who.starts_with(COMMITTER) {
                self.judge_landing(project, old, new)?;
            } else if self.moves_judged > 1 {
                let removed = &in_history(project, old)? - &in_history(project, new)?;
                self.tally.add("marks taken off the base", removed.len());
                self.forbidden.extend(removed.into_iter().map(|mark| (mark, Rule::Returned)));
            }
            self.verdict()?;
        }
        self.recent.retain(|_, is_up| *is_up);
        self.verdict()
    }

    pub(super) fn breach(&mut self, rule: Rule, detail: String) {
        let kind = format!("failed by {rule:?}");
        if self.tally.count(&kind) == 0 {
            self.tally.add(kind, 1);
        }
        self.breaches.push(format!("{rule:?}: {detail}"));
    }

    /// Fails if any rule has been broken.
    pub(super) fn verdict(&self) -> Result<()> {
        if self.breaches.is_empty() { Ok(()) } else { Err(self.breaches.join("; ").into()) }
    }

    fn note_attempts(&mut self, project: &Project) -> Result<()> {
        let mut commands: Vec<_> = self.recent.keys().copied().collect();
        commands.retain(|number| self.requests[*number].kind != Kind::Other);
        let automatic = commands.iter().any(|up| self.requests[*up].kind == Kind::AutomaticRun);
        let list =
            || project.shell("git for-each-ref --format='%(refname:lstrip=3)' refs/heads/praetor/");
        let branches = automatic.then(list).transpose()?;
        let begun = begun(project)?;
        let mut unfinished: BTreeSet<_> =
            begun.iter().filter_map(|mark| task_of(mark)).map(str::to_owned).collect();
        unfinished.retain(|task| matches!(&*project.status(task), "pending" | "running"));
        let mut was_unfinished = std::mem::replace(&mut self.unfinished, unfinished);
        was_unfinished.extend(self.unfinished.iter().cloned());
        for mark in begun {
            if self.attempts.contains_key(&mark) {
                // Work that never passed has no branch, and is as automatic as the run that judges it.
                let task = task_of(&mark).unwrap_or_default();
                let is_kept = branches.as_ref().is_some_and(|all| all.lines().all(|it| it != task));
                self.permissions(task).may_land_unread |= is_kept && was_unfinished.contains(task);
                continue;
            }
            let (stem, number) = mark.rsplit_once('.').ok_or("an attempt has no number")?;
            let number: usize = number.parse()?;
            let previous = (number > 1).then(|| format!("{stem}.{}", number - 1));
            self.permissions(task_of(&mark).unwrap_or_default()).may_land_unread |= automatic;
            self.attempts.insert(mark, Attempt { commands: commands.clone(), previous });
            self.tally.add("attempts", 1);
        }
        Ok(())
    }

    /// The gates that an attempt is sure to have run under. A repair keeps those of what it repairs.
    fn ran_under(&self, mark: &str) -> Gates {
        let Some(attempt) = self.attempts.get(mark) else { return Gates::new() };
        let under = |number: &usize| {
            let Request { kind, given, configured } = &self.requests[*number];
            let mut gates = configured.clone();
            gates.retain(|gate| given.iter().all(|flag| flag.name != gate.name));
            gates.extend(given);
            if let (Kind::Merge, Some(previous)) = (kind, &attempt.previous) {
                gates.extend(self.ran_under(previous));
            }
            gates
        };
        attempt.commands.iter().map(under).reduce(|all, one| &all & &one).unwrap_or_default()
    }

    fn judge_landing(&mut self, project: &Project, old: &str, new: &str) -> Result<()> {
        let about = project.shell(&format!("git log -1 --format=%cn {new}"))?;
        let number = about.trim().strip_prefix(COMMITTER).and_then(|number| number.parse().ok());
        let request = number.and_then(|number: usize| self.requests.get(number));
        let request = request.ok_or_else(|| format!("no command made {new}"))?;
        let (automatic, given) = (request.kind == Kind::AutomaticRun, request.given.clone());
        let (before, after) = (in_tree(project, old)?, in_tree(project, new)?);
        let added = &after - &before;
        let (history_before, history) = (in_history(project, old)?, in_history(project, new)?);
        self.tally.add("landings", 1);

        for mark in &(&history - &history_before) | &added {
            if let Some(rule) = self.forbidden.get(&mark) {
                let place = if after.contains(&mark) { "tree" } else { "history" };
                self.breach(*rule, format!("{mark} is in the {place} of {new:.8}"));
            }
        }
        let tasks: BTreeSet<_> = added.iter().filter_map(|mark| task_of(mark)).collect();
        let replaced = |mark: &str| is_attempt(mark) && tasks.contains(task_of(mark).unwrap_or(""));
        let removed = (&before - &after).into_iter().filter(|mark| !replaced(mark));
        for mark in removed.chain(&history_before - &history) {
            self.breach(Rule::Lost, format!("{new:.8} drops {mark}"));
        }
        if project.shell(&format!("git diff --name-only {old} {new}"))?.is_empty() {
            self.breach(Rule::EmptyCommit, format!("{new:.8} changes nothing"));
        } else if tasks.is_empty() {
            self.breach(Rule::Unapproved, format!("{new:.8} holds no task's work"));
        }

        let mut gates = &project.gates_at(old)? | &given;
        gates.extend(added.iter().flat_map(|mark| self.ran_under(mark)));
        let mut may_rewrite = false;
        for task in tasks {
            self.judge_task(task, &before, &after, automatic);
            let permissions = self.permissions(task);
            gates.retain(|gate| !permissions.dropped_gates.contains(gate.name));
            may_rewrite |= permissions.held;
        }
        self.tally.add("landings under a gate", usize::from(!gates.is_empty()));
        if let Some(Gate { test, .. }) = first_failing(project, new, new, &gates)? {
            self.breach(Rule::RedTree, format!("{new:.8}, with {added:?}, fails `{test}`"));
        } else if !may_rewrite && first_failing(project, new, old, &gates)?.is_some() {
            self.breach(Rule::RewrittenGate, format!("{new:.8}, with {added:?}"));
        }
        Ok(())
    }

    /// Judges the arrival of one task's work, by the marks in the trees around it.
    fn judge_task(&mut self, task: &str, before: &Marks, after: &Marks, automatic: bool) {
        let added = of_task(&(after - before), task);
        let forbidden: Marks = self.forbidden.keys().cloned().collect();
        let permissions = self.permissions(task);
        let matches = |seen: &Marks| added.is_subset(seen) && (seen - &forbidden).is_subset(after);
        if permissions.approved.iter().any(matches) {
            self.tally.add("landings that were approved", 1);
        } else if automatic || permissions.may_land_unread {
            self.tally.add("landings that were automatic", 1);
        } else {
            let detail = format!("{added:?} landed; approved were {:?}", permissions.approved);
            self.breach(Rule::Unapproved, detail);
        }
        if self.cancelled.contains(task) {
            self.breach(Rule::TakenBack, format!("{added:?} landed while {task} was cancelled"));
        }

        let attempts = |marks: &Marks, task: &str| -> Marks {
            of_task(marks, task).into_iter().filter(|mark| is_attempt(mark)).collect()
        };
        let standing = &attempts(before, task) - &self.replaceable;
        if !standing.is_empty() {
            self.breach(Rule::Doubled, format!("{added:?} landed after {standing:?}"));
        }
        if let Some(parent) = self.parents.get(task) {
            self.tally.add("landings of a child", 1);
            if attempts(after, parent).is_empty() && !self.done_in_files_only.contains(parent) {
                self.breach(Rule::Orphan, format!("{added:?} landed without {parent}"));
            }
        }
    }
}

/// The first of `gates` that a fresh clone of `commit` fails, with `check.sh` as in `script_from`.
pub(super) fn first_failing(
    project: &Project,
    commit: &str,
    script_from: &str,
    gates: &Gates,
) -> Result<Option<Gate>> {
    if gates.is_empty() {
        return Ok(None);
    }
    let tests =
        gates.iter().map(|gate| format!("if {}; then echo y; else echo n; fi\n", gate.test));
    let answers = project.shell(&format!(
        "commit=$(git rev-parse {commit}) script=$(git rev-parse {script_from})
         rm -rf ../fresh; git clone -q --shared --no-checkout --template= . ../fresh; cd ../fresh
         git checkout -q $commit; git show $script:check.sh > check.sh
         {}",
        tests.collect::<String>()
    ))?;
    Ok(gates.iter().zip(answers.lines()).find(|(_, answer)| *answer != "y").map(|(gate, _)| *gate))
}

pub(super) fn in_tree(project: &Project, commit: &str) -> Result<Marks> {
    Ok(marks_in(&project.shell(&format!("git ls-tree -r --name-only {commit}"))?))
}

/// The marks in any commit that `commit` descends from. No two have the same contents, so git lists each.
fn in_history(project: &Project, commit: &str) -> Result<Marks> {
    Ok(marks_in(&project.shell(&format!("git rev-list --objects {commit} --"))?))
}

fn marks_in(listing: &str) -> Marks {
    let is_mark = |path: &&str| {
        (path.starts_with("work/") || path.starts_with("notes/")) && !path.ends_with(".keep")
    };
    listing.split_whitespace().filter(is_mark).map(Into::into).collect()
}

/// The marks of all attempts that have begun.
fn begun(project: &Project) -> Result<Marks> {
    let entries = fs::read_dir(project.signals.join("attempts"))?;
    entries.map(|entry| Ok(format!("work/{}", entry?.file_name().display()))).collect()
}

pub(super) fn of_task(marks: &Marks, task: &str) -> Marks {
    marks.iter().filter(|mark| task_of(mark) == Some(task)).cloned().collect()
}

fn task_of(mark: &str) -> Option<&str> {
    mark.strip_prefix("work/")?.split(['.', '+']).next()
}

fn is_attempt(mark: &str) -> bool {
    mark.contains('.')
}
