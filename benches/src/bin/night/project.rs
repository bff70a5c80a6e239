//! The project of one case: making it, running praetor in it, and checking what is left.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use praetor_benches::{Result, Scratch};

use crate::Options;
use crate::model::{Model, QUOTE};

/// How many tasks there are, and the shares of them, in a hundred, that meet each difficulty.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mix {
    pub(crate) tasks: usize,
    pub(crate) breaking: u8,
    pub(crate) flaky: u8,
    pub(crate) changelog: u8,
}

impl Mix {
    /// Neighbours share a mark, so that they work at the same time and the later to land breaks.
    fn mark(&self, task: usize) -> String {
        let first = [task, task + 1].into_iter().find(|task| is_among(*task, self.breaking));
        first
            .filter(|task| *task < self.tasks)
            .map(|task| format!("mark{task:06}"))
            .unwrap_or_default()
    }

    fn logs(&self, task: usize) -> bool {
        is_among(task, self.changelog)
    }
}

/// Picks so many in a hundred, evenly spread.
fn is_among(task: usize, share: u8) -> bool {
    (task + 1) * usize::from(share) / 100 > task * usize::from(share) / 100
}

fn id(task: usize) -> String {
    format!("t{task:06}")
}

pub(crate) struct Project<'a> {
    options: &'a Options,
    scratch: &'a Scratch,
    mix: Mix,
    pub(crate) model: Model,
}

impl<'a> Project<'a> {
    pub(crate) fn create(options: &'a Options, scratch: &'a Scratch, mix: Mix) -> Result<Self> {
        let model = Model::start(options.agent_seconds)?;
        fs::write(scratch.path("bin/gate"), include_str!("gate.sh"))?;
        fs::set_permissions(scratch.path("bin/gate"), fs::Permissions::from_mode(0o755))?;
        scratch.shell(
            "mkdir ../.praetor ../notes out; : > ../notes/runs
             echo start > out/start; echo start > CHANGELOG; echo .praetor/ > .gitignore",
        )?;
        scratch.allow_upkeep()?;
        if options.union {
            scratch.shell("echo 'CHANGELOG merge=union' > .gitattributes")?;
        }
        scratch.shell("git add --all; git commit -qm start")?;
        let (notes, seconds) = (scratch.path("notes"), options.gate_seconds.as_secs_f64());
        let settings = format!(
            "agent = 'stand-in'\nretry = 2\nallow-write = ['{notes}']\n\
             [gates]\ntests = 'gate {seconds} {} \"{notes}\"'\n\
             [endpoints.stand-in]\nurl = 'http://{}/v1'\nmodel = 'scripted'\nfree = true\n",
            mix.flaky,
            model.address,
            notes = notes.display(),
        );
        fs::write(scratch.path(".praetor/config.toml"), settings)?;
        for task in 0..mix.tasks {
            let (id, mark, logs) =
                (id(task), mix.mark(task), if mix.logs(task) { "1" } else { "" });
            let created = jiff::Timestamp::from_second(1_767_225_600 + task as i64)?;
            let body = format!("# Task {id}\n\n{QUOTE}id={id} mark={mark} logs={logs}{QUOTE}\n");
            scratch.add_task(&id, &format!("created: {created}"), &body)?;
        }
        Ok(Self { options, scratch, mix, model })
    }

    /// A command whose output goes to the file `log`.
    pub(crate) fn praetor(&self, arguments: &[&str]) -> Result<Command> {
        let log = File::options().create(true).append(true).open(self.scratch.path("log"))?;
        let mut command = self.scratch.command(self.options.praetor.canonicalize()?);
        command.args(arguments).args(&self.options.flags).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    /// `run` or `loop`, with all the sessions.
    pub(crate) fn work(&self, verb: &str, strategy: &str) -> Result<Command> {
        let sessions = format!("--max-parallel={}", self.options.sessions);
        self.praetor(&[verb, &sessions, "--isolation=worktree", "--merge-strategy", strategy])
    }

    pub(crate) fn finish(&self, mut command: Command) -> Result<()> {
        match command.status()? {
            status if status.success() => Ok(()),
            status => Err(format!("praetor ended with {status}; see `log`").into()),
        }
    }

    /// The verdict of each run of the gate that came to its end.
    pub(crate) fn gate_runs(&self) -> Result<Vec<String>> {
        Ok(fs::read_to_string(self.scratch.path("notes/runs"))?.lines().map(Into::into).collect())
    }

    /// The task of each landing.
    pub(crate) fn landed(&self) -> Result<Vec<String>> {
        self.words("git log --first-parent --format='%(trailers:key=Praetor-Task,valueonly)' main")
    }

    /// The status of each task that is not done.
    pub(crate) fn unfinished(&self) -> Result<Vec<String>> {
        #[derive(serde::Deserialize)]
        struct Row {
            status: String,
        }
        let mut status = self.scratch.command(self.options.praetor.canonicalize()?);
        let rows: Vec<Row> =
            serde_json::from_slice(&status.args(["status", "--json"]).output()?.stdout)?;
        Ok(rows.into_iter().map(|row| row.status).filter(|status| status != "done").collect())
    }

    /// Every task must be done and have landed once, and a fresh clone must hold its work and pass.
    pub(crate) fn check(&self) -> Result<()> {
        let tasks = 0..self.mix.tasks;
        let all: Vec<_> = tasks.clone().map(id).collect();
        let with_start = |ids: Vec<String>| [vec!["start".into()], ids].concat();
        let logged = with_start(tasks.filter(|task| self.mix.logs(*task)).map(id).collect());
        self.scratch.shell("git clone -q . ../clone")?;
        let in_clone = |script: &str| self.words(&format!("cd ../clone; {script}"));
        let expectations = [
            ("the landings", self.landed()?, all.clone()),
            ("the unfinished tasks", self.unfinished()?, vec![]),
            ("the results", in_clone("grep -hv ^mark out/*")?, with_start(all)),
            ("the changelog", in_clone("cat CHANGELOG")?, logged),
            ("the gate's output", in_clone("mkdir ../last; gate 0 0 ../last")?, vec![]),
            ("the checkout's changes", self.words("git status --porcelain")?, vec![]),
            ("git's findings", self.words("git fsck --no-dangling 2>&1")?, vec![]),
        ];
        for (name, mut found, expected) in expectations {
            found.sort();
            if found != expected {
                let (count, wanted) = (found.len(), expected.len());
                let at =
                    found.iter().zip(&expected).take_while(|(one, other)| one == other).count();
                let (found, expected) = (found.get(at), expected.get(at));
                return Err(format!(
                    "wrong in {name}: {count} items for {wanted}, and {found:?} for {expected:?}"
                )
                .into());
            }
        }
        Ok(())
    }

    fn words(&self, script: &str) -> Result<Vec<String>> {
        Ok(self.scratch.shell(script)?.split_whitespace().map(Into::into).collect())
    }
}
