//! What the person does with git and with the project's folder.
//!
//! Every commit names its paths, so that it never takes in what a killed landing left in the checkout.

use std::fs;

use super::Person;
use crate::Result;
use crate::history::gates;
use crate::history::judge::{self, Rule};

const STAGED: &str = "git show :staged";
const SHARED: &str = "cat shared";

impl Person<'_> {
    /// Runs a script that git may refuse, as when praetor holds a lock. Returns whether it worked.
    fn git(&mut self, script: &str) -> bool {
        let outcome = self.project.shell(script);
        self.note(&format!("{script}{}", if outcome.is_ok() { "" } else { "  # refused" }));
        outcome.is_ok()
    }

    /// Leaves an edit uncommitted: staged, unstaged, in a new file, or where tasks write too.
    pub(super) fn edit(&mut self) -> Result<()> {
        let line = format!("edit-{}", self.next_serial());
        let (reader, script) = match self.random.u8(..4) {
            0 => (STAGED, format!("echo {line} >> staged; git add staged")),
            1 => ("cat unstaged", format!("echo {line} >> unstaged")),
            2 => ("cat untracked", format!("echo {line} >> untracked")),
            _ if self.tasks.is_empty() => ("cat unstaged", format!("echo {line} >> unstaged")),
            _ => (SHARED, format!("echo {line} >> shared")),
        };
        if self.git(&script) {
            self.edits.insert(reader, line);
        }
        Ok(())
    }

    pub(super) fn check_edits(&mut self) {
        for (reader, line) in &self.edits {
            self.judge.tally.add("uncommitted edits checked", 1);
            if !self.project.shell(reader).unwrap_or_default().lines().any(|found| found == line) {
                self.judge.breach(Rule::Lost, format!("`{reader}` no longer prints {line}"));
            }
        }
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        let note = format!("notes/{}", self.next_serial());
        let shared = if self.edits.remove(SHARED).is_some() { " shared" } else { "" };
        self.git(&format!(
            "echo {note} > {note}; git add {note}; git commit -qm note {note}{shared}"
        ));
        Ok(())
    }

    /// Adds a note to the last commit, whoever made it, and takes out any note that it had added.
    pub(super) fn amend(&mut self) -> Result<()> {
        let note = format!("notes/{}", self.next_serial());
        self.git(&format!(
            "old=$(git diff --name-only --diff-filter=A HEAD~ HEAD -- notes); rm -f $old; \
             echo {note} > {note}; git add {note}; git commit -q --amend --no-edit {note} $old"
        ));
        Ok(())
    }

    pub(super) fn git_reset(&mut self) -> Result<()> {
        let target = format!("HEAD~{}", self.random.u8(1..3));
        let guard = match &self.tasks_committed {
            Some(commit) => format!("git merge-base --is-ancestor {commit:.8} {target}; "),
            None => String::new(),
        };
        // A reset unstages what was staged.
        self.edits.remove(STAGED);
        self.judge.config_may_change();
        self.git(&format!("{guard}git reset -q --keep {target}"));
        Ok(())
    }

    pub(super) fn switch(&mut self) -> Result<()> {
        self.judge.config_may_change();
        self.git(if self.project.is_on_main() {
            "git switch -q side"
        } else {
            "git switch -q main"
        });
        Ok(())
    }

    /// Commits other gates, of those that the base passes.
    pub(super) fn edit_gates(&mut self) -> Result<()> {
        let mut chosen = self.some_gates(70);
        while let Some(red) = judge::first_failing(&self.project, "main", "main", &chosen)? {
            chosen.remove(&red);
        }
        self.judge.config_may_change();
        self.project.write("../config", &gates::to_config(&chosen, &self.project.signals))?;
        let tests: Vec<_> = chosen.iter().map(|gate| gate.test).collect();
        self.note(&format!("write ../config with the gates {tests:?}"));
        self.git("mv ../config .praetor/config.toml; git commit -qm gates .praetor/config.toml");
        Ok(())
    }

    /// Adds a commit to a result's branch, in the worktree of `praetor open` or in one of git's.
    pub(super) fn add_to_branch(&mut self) -> Result<()> {
        let Some(task) = self.random.choice(self.waiting()) else { return Ok(()) };
        let mark = format!("work/{task}+{}", self.next_serial());
        let word = if self.random.u8(..4) == 0 { "broken" } else { "good" };
        let commit =
            format!("printf '%s\\n' {mark} {word} > {mark}; git add {mark}; git commit -qm more");
        if self.random.bool() {
            self.git(&format!(
                "git worktree add -q ../mine praetor/{task}; \
                 trap 'git worktree remove --force .' EXIT; cd ../mine; {commit}"
            ));
        } else if self.ask(&["open", &task])?.is_some() {
            self.git(&format!("cd .praetor/worktrees/{task}; test -f .git; {commit}"));
        }
        Ok(())
    }

    pub(super) fn commit_tasks(&mut self) -> Result<()> {
        // `side` gets the same task files, and the empty commit keeps an amend away from them.
        if self.git(
            "git add .praetor/tasks; git commit -qm tasks .praetor/tasks; git branch -f side; \
             git commit -q --only --allow-empty -m later",
        ) {
            self.tasks_committed = Some(self.project.shell("git rev-parse side")?.trim().into());
        }
        Ok(())
    }

    /// Goes on in a clone, whose task files are as they were last committed.
    pub(super) fn clone_project(&mut self) -> Result<()> {
        if self.tasks_committed.is_none() {
            return self.commit_tasks();
        }
        let name = format!("clone-{}", self.next_serial());
        if self.git(&format!("git clone -q . ../{name}; cd ../{name}; git branch side origin/side"))
        {
            self.project.folder.set_file_name(name);
            let queue = self.project.folder.join(".praetor/tasks");
            self.tasks.retain(|task| queue.join(format!("{task}.md")).exists());
            self.edits.clear();
            self.read.clear();
            self.judge.cloned(&self.project, &self.tasks);
            self.judge.tally.add("clones", 1);
        }
        Ok(())
    }

    pub(super) fn rename(&mut self) -> Result<()> {
        let name = format!("renamed-{}", self.next_serial());
        self.note(&format!("rename the folder to {name}"));
        let renamed = self.project.folder.with_file_name(name);
        fs::rename(&self.project.folder, &renamed)?;
        self.project.folder = renamed;
        Ok(())
    }
}
