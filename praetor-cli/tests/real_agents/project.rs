//! A user's machine in miniature: a home folder, a repository with a queue, and an environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::isolation::as_owner;
use crate::server::{Server, Step, cue};

pub(crate) struct Project {
    root: TempDir,
    env: BTreeMap<&'static str, OsString>,
    pub(crate) server: Server,
}

/// How a command ended.
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    /// Both streams.
    pub(crate) said: String,
}

impl Project {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let mut project = Self { root, env: BTreeMap::new(), server: Server::start() };
        project.set("PATH", search_path());
        project.set("HOME", project.path("home"));
        project.set("LANG", "C.UTF-8");
        project.set("GIT_CONFIG_NOSYSTEM", "1");
        project.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
        project.write("repo/README.md", "A project.\n");
        project.shell("git init -q -b main");
        let init = project.praetor(&["init"]);
        assert_eq!(init.code, Some(0), "{}", init.said);
        project
    }

    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.env.insert(name, value.into());
    }

    /// A path that starts with `home/` or `repo/`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Adds a task, and the steps that the model takes when it is given that task.
    pub(crate) fn task(&self, id: &str, fields: &[&str], body: &str, steps: Vec<Step>) {
        let text =
            format!("---\n{}\n---\n\n# Task {id}\n\n{} {body}\n", fields.join("\n"), cue(id));
        self.write(&format!("repo/.praetor/tasks/{id}.md"), text);
        self.server.script(id, steps);
    }

    /// Commits everything, runs the queue, checks the exit code and returns output and logs.
    pub(crate) fn run(&self, flags: &[&str], code: i32) -> String {
        self.shell("git add -A && git commit -qm start");
        let args = [&["run", "--max-parallel", "4", "--merge-strategy", "auto"], flags].concat();
        let ran = self.praetor(&args);
        let logs = self.statuses().into_keys().map(|id| self.praetor(&["logs", &id]).said);
        let report = ran.said + &logs.collect::<String>();
        assert_eq!(ran.code, Some(code), "{}", &report[..report.floor_char_boundary(20_000)]);
        assert_eq!(self.server.complaints(), [""; 0]);
        report
    }

    pub(crate) fn statuses(&self) -> BTreeMap<String, String> {
        let rows: Vec<Value> =
            serde_json::from_str(&self.praetor(&["status", "--json"]).stdout).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        rows.iter().map(|row| (text(&row["id"]), text(&row["status"]))).collect()
    }

    /// A file as it is on the base branch.
    pub(crate) fn landed(&self, name: &str) -> String {
        self.shell(&format!("git show main:{name}"))
    }

    /// Runs a command in the repository as the user, outside any sandbox. It must succeed.
    pub(crate) fn shell(&self, script: &str) -> String {
        let ran = self.start("sh", &["-c", script]);
        assert_eq!(ran.code, Some(0), "{script}: {}", ran.said);
        ran.stdout
    }

    pub(crate) fn praetor(&self, args: &[&str]) -> Ran {
        self.start(env!("CARGO_BIN_EXE_praetor"), args)
    }

    fn start(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Ran {
        let mut command = as_owner(program);
        command.args(args).env_clear().envs(&self.env).current_dir(self.path("repo"));
        let output = command.stdin(Stdio::null()).output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let said = format!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
        Ran { code: output.status.code(), stdout, said }
    }
}

/// The pinned programs first, so that no other copy is ever run; then Node, which starts Codex.
fn search_path() -> OsString {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/agents");
    let programs = env::var_os("PRAETOR_TEST_AGENTS").map_or(installed, PathBuf::from);
    let programs = programs.join("node_modules/.bin");
    let complete = ["claude", "codex"].iter().all(|name| programs.join(name).exists());
    assert!(complete, "the programs are not in {}: run .ci/agents/test", programs.display());
    let node = env::split_paths(&env::var_os("PATH").unwrap()).find(|at| at.join("node").exists());
    env::join_paths([programs, node.unwrap(), "/usr/bin".into(), "/bin".into()]).unwrap()
}
