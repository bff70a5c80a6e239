//! A client that knows only JSON-RPC, a line at a time.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixture::{Project, eventually};

pub(super) struct Client {
    server: Child,
    lines: Receiver<String>,
    sent: u64,
    pub(super) greeting: Value,
    /// The parameters of every notification so far.
    pub(super) notices: Vec<Value>,
}

impl Client {
    pub(super) fn of(project: &Project) -> Self {
        Self::with(project, &["mcp"], "2024-11-05")
    }

    pub(super) fn with(project: &Project, args: &[&str], version: &str) -> Self {
        let mut command = project.praetor_command(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut server, (sender, lines)) = (command.spawn().unwrap(), channel());
        let stdout = BufReader::new(server.stdout.take().unwrap());
        std::thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        let mut client = Self { server, lines, sent: 0, greeting: json!(0), notices: Vec::new() };
        let info = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": info});
        client.greeting = client.ask("initialize", hello)["result"].take();
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub(super) fn write(&mut self, line: impl std::fmt::Display) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub(super) fn send(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}));
        self.sent
    }

    /// Whatever comes on stdout must be protocol.
    #[track_caller]
    pub(super) fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(180)).unwrap();
            let mut message: Value = serde_json::from_str(&line).expect(&line);
            assert_eq!(message["jsonrpc"], "2.0");
            if message["id"] == id {
                return message;
            }
            self.notices.extend(message.get_mut("params").map(Value::take));
        }
    }

    /// A tool's text, as JSON if it is that, and whether it is marked as an error.
    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> (Value, bool) {
        let params =
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": tool}});
        let answer = self.ask("tools/call", params);
        let text = answer["result"]["content"][0]["text"].as_str();
        let text = text.unwrap_or_else(|| panic!("{answer}"));
        (serde_json::from_str(text).unwrap_or(text.into()), answer["result"]["isError"] == true)
    }

    #[track_caller]
    pub(super) fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        let (value, failed) = self.call(tool, arguments);
        assert!(!failed, "{tool}: {value}");
        value
    }

    #[track_caller]
    pub(super) fn fails(&mut self, tool: &str, arguments: Value, saying: &str) -> Value {
        let (value, failed) = self.call(tool, arguments);
        assert!(failed && value.to_string().contains(saying), "{tool}: {value}");
        value
    }

    /// Closes the server's input, and waits for its exit code.
    pub(super) fn leave(mut self) -> Option<i32> {
        self.server.stdin = None;
        eventually("the server's end", || self.server.try_wait().unwrap().is_some());
        self.server.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
