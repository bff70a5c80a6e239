//! An agent that an embedder adds to the command line serves in every front end.
#![cfg(test)]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use praetor_core::sandbox::{Level, probe};
use serde_json::{Value, json};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_extending");

/// A scratch home folder, with a repository in `repo`.
struct Home(TempDir);

impl Home {
    /// The queue holds the task `greet`, which is for the example's agent.
    async fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir(home.0.path().join("repo")).unwrap();
        home.shell(
            "git init -qb main && git config user.name Test && git config user.email t@t.invalid \
             && git commit -q --allow-empty -m start",
        );
        if probe(Level::default()).await.is_err() {
            home.praetor(&["config", "set", "sandbox", "off"]);
        }
        home.praetor(&["init", "--no-agents"]);
        let task = "---\nagent: shouter\nverify: grep -q MORNING shout.txt\n---\nGood morning.\n";
        fs::write(home.0.path().join("repo/.praetor/tasks/greet.md"), task).unwrap();
        home
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.0.path().join("repo")).env_clear();
        command.env("HOME", self.0.path()).env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    #[track_caller]
    fn output(&self, program: &str, args: &[&str]) -> String {
        let output = self.command(program, args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn praetor(&self, args: &[&str]) -> String {
        self.output(PROGRAM, args)
    }

    #[track_caller]
    fn shell(&self, script: &str) -> String {
        self.output("sh", &["-c", script])
    }

    fn start(&self, args: &[&str]) -> Server {
        let mut command = self.command(PROGRAM, args);
        Server(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }
}

struct Server(Child);

impl Server {
    fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[tokio::test]
async fn the_added_agent_does_a_task_that_lands() {
    let home = Home::new().await;
    home.praetor(&["run", "--max-parallel", "2", "--merge-strategy", "auto"]);
    assert!(home.shell("git show main:shout.txt").contains("GOOD MORNING."));
    assert!(home.praetor(&["show", "greet"]).contains("Attempt 1 by shouter"));
}

#[tokio::test]
async fn the_mcp_server_that_init_registers_has_the_added_agent() {
    let home = Home::new().await;
    home.praetor(&["init", "--agents", "claude"]);
    assert!(home.shell("cat .agents/commands/praetor-workflow.md").contains("`extending run "));
    assert!(home.praetor(&["show-completion", "fish"]).contains("complete -c extending "));
    let clients: Value = serde_json::from_str(&home.shell("cat .mcp.json")).unwrap();
    let entry = &clients["mcpServers"]["praetor"];
    assert_eq!(entry["command"], "extending");

    let args: Vec<_> = entry["args"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
    let mut server = home.start(&args);
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client});
    for mut message in [
        json!({"id": 1, "method": "initialize", "params": hello}),
        json!({"method": "notifications/initialized"}),
        json!({"id": 2, "method": "tools/call", "params": {"name": "start_drain"}}),
    ] {
        message["jsonrpc"] = "2.0".into();
        writeln!(server.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }
    let answer = server.lines().nth(1).unwrap();
    assert!(answer.contains("completed"), "{answer}");
    assert!(home.shell("cat shout.txt").contains("GOOD MORNING."));
}

#[cfg(feature = "dashboard")]
#[tokio::test]
async fn a_merge_from_the_dashboard_hands_a_conflict_to_the_added_agent() {
    use std::io::Read;
    use std::time::{Duration, Instant};

    let home = Home::new().await;
    home.praetor(&["run", "--max-parallel", "2"]);
    home.shell("echo quiet > shout.txt && git add shout.txt && git commit -qm conflict");
    let mut server = home.start(&["ui", "--no-open"]);
    let address = server.lines().next().unwrap();
    let (host, query) = address.trim_start_matches("http://").split_once('/').unwrap();
    let ask = |method: &str, route: &str, body: &str| {
        let mut connection = std::net::TcpStream::connect(host).unwrap();
        let head = format!("{method} /api/{route}{query} HTTP/1.0\r\nHost: {host}\r\n");
        let kind = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        write!(connection, "{head}{kind}\r\n\r\n{body}").unwrap();
        let mut answer = String::new();
        connection.read_to_string(&mut answer).unwrap();
        serde_json::from_str::<Value>(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    assert_eq!(ask("POST", "merge", r#"{"seen": {"greet": 1}}"#), json!({}));
    let began = Instant::now();
    while ask("GET", "status", "")["merges"]["open"] != json!([]) {
        assert!(began.elapsed() < Duration::from_secs(180), "the merge has not ended");
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(home.praetor(&["show", "greet"]).contains("Attempt 2 by shouter"));
    assert!(home.praetor(&["diff", "greet"]).contains("GOOD MORNING."));
}
