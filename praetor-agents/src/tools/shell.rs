//! Running commands.

use std::process::ExitStatus;
use std::time::Duration;

use praetor_turn::{Command, Launcher, Tool, ToolSpec, async_trait, countdown};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{OUTPUT_LIMIT, arguments, schema};
use crate::pipes::{Pipes, ProcessEvent};

const DEFAULT_SECONDS: u64 = 600;
const MAX_SECONDS: u64 = 24 * 3600;

pub(super) struct Shell;

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "command": { "type": "string" },
            "timeout": { "type": "integer", "description": "In seconds; 600 unless given" },
        });
        let description = "Runs a command in a new shell (bash, where there is one) in the working \
                           directory, with no input, and returns its output and errors.";
        ToolSpec::new("shell", description, schema(&["command"], properties))
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Input {
            command: String,
            timeout: Option<u64>,
        }
        let Input { command, timeout } = arguments(input)?;
        // One pipe for both streams keeps their lines in order.
        let script = r#"exec "$(command -v bash || echo /bin/sh)" -c "$1" 2>&1"#;
        let command = Command::shell(script).args(["sh", &command]);
        match run(command, timeout.unwrap_or(DEFAULT_SECONDS), sandbox).await? {
            (status, output) if !status.success() => Err(format!("{output}[{status}]")),
            (_, output) if output.is_empty() => Ok("[no output]".into()),
            (_, output) => Ok(output),
        }
    }
}

pub(super) struct Search;

#[async_trait]
impl Tool for Search {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "pattern": { "type": "string", "description": "An extended regular expression" },
            "path": { "type": "string", "description": "A file or folder; `.` unless given" },
            "glob": { "type": "string", "description": "Only files named like this: `*.rs`" },
        });
        let description = "Lists the lines that match a pattern, as path:line:text. It skips \
                           binary files and the folders .git, node_modules, target and .venv.";
        ToolSpec::new("search", description, schema(&["pattern"], properties))
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Input {
            pattern: String,
            path: Option<String>,
            glob: Option<String>,
        }
        let Input { pattern, path, glob } = arguments(input)?;
        let command = Command::new("grep")
            .args(["-rnHIE", "-D", "skip"])
            .args(glob.map(|glob| format!("--include={glob}")))
            .args([".git", "node_modules", "target", ".venv"].map(|d| format!("--exclude-dir={d}")))
            .args(["-e", &pattern, "--", path.as_deref().unwrap_or(".")]);
        let (status, output) = run(command, DEFAULT_SECONDS, sandbox).await?;
        match status.code() {
            Some(0) => Ok(output),
            Some(1) => Ok("[no match]".into()),
            _ => Err(output),
        }
    }
}

pub(crate) async fn run(
    command: Command,
    seconds: u64,
    sandbox: &dyn Launcher,
) -> Result<(ExitStatus, String), String> {
    let mut pipes = Pipes::spawn(sandbox, command).await.map_err(|error| error.message)?;
    pipes.close();
    let mut output = Excerpt::default();
    let read = async {
        loop {
            match pipes.next().await {
                Ok(ProcessEvent::Out(line) | ProcessEvent::Err(line)) => output.push(line + "\n"),
                Ok(ProcessEvent::Exit(status)) => return Ok(status),
                Err(error) => return Err(error.to_string()),
            }
        }
    };
    match countdown::timeout(Duration::from_secs(seconds.min(MAX_SECONDS)), read).await {
        Some(status) => Ok((status?, output.finish())),
        None => Err(format!("{}[stopped after {seconds} s]", output.finish())),
    }
}

/// The start and the end of a text of any length.
#[derive(Default)]
struct Excerpt {
    kept: String,
    left_out: usize,
}

impl Excerpt {
    fn push(&mut self, text: String) {
        self.kept += &text;
        if self.kept.len() > 4 * OUTPUT_LIMIT {
            self.cut();
        }
    }

    /// Removes the middle, and returns where it was.
    fn cut(&mut self) -> usize {
        let from = self.kept.ceil_char_boundary(OUTPUT_LIMIT / 3);
        let to = self.kept.len().saturating_sub(OUTPUT_LIMIT / 2);
        let to = self.kept.floor_char_boundary(to).max(from);
        self.kept.drain(from..to);
        self.left_out += to - from;
        from
    }

    fn finish(mut self) -> String {
        if self.left_out > 0 || self.kept.len() > OUTPUT_LIMIT {
            let gap = self.cut();
            self.kept.insert_str(gap, &format!("\n[{} bytes left out]\n", self.left_out));
        }
        self.kept
    }
}
