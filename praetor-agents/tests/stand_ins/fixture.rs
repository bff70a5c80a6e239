//! A host, a "sandbox" and a stand-in program, all in one scratch folder.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;
use std::{fs, io};

use praetor_agents::{Auth, ClaudeCodeAgent, CodexAgent};
use praetor_turn::{
    Agent, AgentError, Command, Control, Conversation, Endpoint, Launcher, Process, Recorder,
    Route, ToolRules, TurnBuilder, TurnEvent, Usage, async_trait,
};
use tempfile::TempDir;

pub(crate) const ID: &str = "11111111-2222-4333-8444-555555555555";

pub(crate) struct TestLauncher {
    pub(crate) folder: PathBuf,
    env: BTreeMap<OsString, OsString>,
    pub(crate) routes: Mutex<Vec<Route>>,
}

impl TestLauncher {
    fn new(root: &Path, name: &str) -> Self {
        let folder = root.join(name);
        fs::create_dir(&folder).unwrap();
        let mut place = Self { folder, env: BTreeMap::new(), routes: Mutex::default() };
        place.set("PATH", format!("{}/bin:/usr/bin:/bin", root.display()));
        place.set("HOME", root.join(format!("{name}-home")));
        place.set("LOG", root);
        place
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }
}

#[async_trait]
impl Launcher for TestLauncher {
    async fn spawn(&self, command: Command) -> io::Result<Process> {
        let mut child = tokio::process::Command::new(command.program)
            .args(command.args)
            .env_clear()
            .envs(self.env.iter().filter(|(name, _)| !command.env_removed.contains(name)))
            .envs(command.env)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        Ok(Process::new(stdin, stdout, child.stderr.take().unwrap(), Child(child)))
    }

    fn workdir(&self) -> &Path {
        &self.folder
    }

    fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    async fn route(&self, route: Route) -> io::Result<Endpoint> {
        self.routes.lock().unwrap().push(route);
        Ok(Endpoint::new("http://broker.invalid", "placeholder"))
    }
}

struct Child(tokio::process::Child);

#[async_trait]
impl Control for Child {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) lines: Mutex<Vec<String>>,
    pub(crate) usage: Mutex<Vec<Usage>>,
}

impl Recorder for Log {
    fn event(&self, event: TurnEvent<'_>) {
        self.lines.lock().unwrap().push(match event {
            TurnEvent::Text(text) => format!("text {text}"),
            TurnEvent::Note(text) => format!("note {text}"),
            TurnEvent::Call(call) => format!("call {} {}", call.name, call.input),
            TurnEvent::Result(result) if result.failed => format!("failed {}", result.output),
            TurnEvent::Result(result) => format!("result {}", result.output),
            TurnEvent::Usage(usage) => return self.usage.lock().unwrap().push(usage),
            _ => return,
        });
    }
}

pub(crate) struct Fixture {
    pub(crate) root: TempDir,
    pub(crate) host: TestLauncher,
    pub(crate) sandbox: TestLauncher,
    pub(crate) log: Log,
    pub(crate) instructions: Vec<(String, String)>,
    pub(crate) schema: Option<serde_json::Value>,
    pub(crate) rules: ToolRules,
    pub(crate) conversation: Conversation,
}

impl Fixture {
    /// Both programs are `script`. It finds the scratch folder in `$LOG`, and its arguments and
    /// environment are kept there as `args` and `env`.
    pub(crate) fn new(script: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let script = script.replace("$ID", ID);
        let text = format!("#!/bin/sh\necho \"$*\" >> $LOG/args; env > $LOG/env\n{script}\n");
        fs::write(root.path().join("script"), text).unwrap();
        // A file that this process wrote could be held open by another test's fork, and be busy.
        let install = "mkdir bin && install script bin/claude && install script bin/codex";
        let mut shell = std::process::Command::new("/bin/sh");
        assert!(shell.args(["-c", install]).current_dir(&root).status().unwrap().success());

        let mut host = TestLauncher::new(root.path(), "host");
        host.set("ANTHROPIC_API_KEY", "canary-a");
        host.set("OPENAI_API_KEY", "canary-o");
        let sandbox = TestLauncher::new(root.path(), "sandbox");
        Self {
            root,
            host,
            sandbox,
            log: Log::default(),
            instructions: Vec::new(),
            schema: None,
            rules: ToolRules::default(),
            conversation: Conversation::new(),
        }
    }

    pub(crate) async fn ask(
        &mut self,
        agent: &dyn Agent,
        prompt: &str,
    ) -> Result<String, AgentError> {
        TurnBuilder::new(prompt)
            .host(&self.host)
            .sandbox(&self.sandbox)
            .instructions(&self.instructions)
            .model(Some("some-model"))
            .schema(self.schema.as_ref())
            .tool_rules(self.rules.clone())
            .recorder(&self.log)
            .run(agent, &mut self.conversation)
            .await
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.path().join(name)).unwrap()
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.log.lines.lock().unwrap().clone()
    }
}

/// A script that prints these lines.
pub(crate) fn print(lines: &[&str]) -> String {
    format!("cat <<'END'\n{}\nEND\n", lines.join("\n"))
}

pub(crate) fn claude() -> ClaudeCodeAgent {
    ClaudeCodeAgent::new().auth(Auth::ApiKey)
}

pub(crate) fn codex() -> CodexAgent {
    CodexAgent::new().auth(Auth::ApiKey)
}
