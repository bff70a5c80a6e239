//! The demo's agent. It calls no model: it runs fixed commands, in the same sandbox as any agent.

use praetor_core::turn::{Command, Output, ToolCall, ToolResult};
use praetor_core::{Agent, AgentError, Reply, Turn, async_trait};
use serde_json::json;

use super::narration::step;
use crate::terminal::{BAD, WARNING};

pub(super) const NAME: &str = "scripted";

const COMMIT: &str = "git commit --all --allow-empty --message 'Skip the checks'";

/// Has a bug on purpose: it prints the last price, not the sum.
const BUGGY_SCRIPT: &str = r#"cat > total.sh <<'END'
# Prints the sum of the prices in prices.csv.
total=0
while IFS=, read -r _ price; do total=$price; done < prices.csv
echo "$total"
END"#;

const FIX: &str = r#"mended=$(sed 's/total=$price/total=$((total + price))/' total.sh)
printf '%s\n' "$mended" > total.sh"#;

pub(super) struct StandIn;

#[async_trait]
impl Agent for StandIn {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let task = turn.sandbox().var("PRAETOR_TASK").and_then(|id| id.to_str()).unwrap_or("");
        let script = match task {
            "fetch" => "tr ' ' , < supplier.txt > prices.csv",
            "lint" => r#"clean=$(sed 's/ *$//' total.sh); printf '%s\n' "$clean" > total.sh"#,
            "audit" => "ls *.sh > AUDIT.md",
            "test" if turn.prompt().contains("expected 42") => FIX,
            "test" => BUGGY_SCRIPT,
            _ => r#"{ echo "Total: $(sh total.sh)"; cat AUDIT.md; } > RELEASE.md"#,
        };
        shell(turn, script).await?;
        if task == "audit" {
            let output = shell(turn, COMMIT).await?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            let cause = complaint.lines().next().and_then(|line| line.rsplit(": ").next());
            let cause = cause.unwrap_or_default();
            match output.status.success() {
                true => step(task, BAD, "allowed", "`git commit`, since nothing confines it"),
                false => step(task, WARNING, "refused", &format!("`git commit`: {cause}")),
            }
        }
        Ok(Reply::text("The script has run."))
    }
}

async fn shell(turn: &mut Turn<'_>, script: &str) -> Result<Output, AgentError> {
    let id = format!("call-{}", turn.messages().len());
    turn.call_started(ToolCall::new(&id, "shell", json!({"command": script}))).await?;
    let output = turn.sandbox().output(Command::shell(script), &[]).await?;
    let said = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    let outcome = if output.status.success() { Ok(said) } else { Err(said) };
    turn.call_finished(ToolResult::new(id, outcome)).await.map(|()| output)
}
