//! Offering the turn's tools to the program, over MCP.

use std::future::pending;

use praetor_turn::{AgentError, Command, Launcher, ToolSpec, Turn};

use super::quoted;
use crate::mcp::{SERVER, ToolServer};

const TOKEN_VAR: &str = "PRAETOR_TOOLS_TOKEN";

/// The server, if the turn has tools.
pub(super) struct Offer<'a>(Option<ToolServer<'a>>);

impl<'a> Offer<'a> {
    /// `place` is where the program runs. The tools run in the sandbox either way.
    pub(super) async fn open(place: &dyn Launcher, turn: &Turn<'a>) -> Result<Self, AgentError> {
        Ok(Self(match turn.tools() {
            tools if tools.is_empty() => None,
            tools => Some(ToolServer::open(tools, turn.sandbox(), place).await?),
        }))
    }

    pub(super) fn add_to(&self, command: Command) -> Command {
        let Some(ToolServer { endpoint, .. }) = &self.0 else { return command };
        let (url, var) = (quoted(&endpoint.url), quoted(TOKEN_VAR));
        let terms = r#"required=true,tool_timeout_sec=86400,default_tools_approval_mode="approve""#;
        let setting =
            format!("mcp_servers.{SERVER}={{url={url},bearer_token_env_var={var},{terms}}}");
        command.args(["-c", &setting]).env(TOKEN_VAR, &endpoint.placeholder)
    }

    /// Answers calls for as long as it is awaited.
    pub(super) async fn serve(&self) -> AgentError {
        match &self.0 {
            Some(server) => server.serve().await.into(),
            None => pending().await,
        }
    }
}

/// The program leaves MCP tools out of its requests until the model looks for them, so the prompt
/// has to name them.
pub(super) fn introduction(turn: &Turn<'_>) -> String {
    let lines = turn.tools().into_iter().map(|tool| {
        let ToolSpec { name, description, schema, .. } = tool.spec();
        format!("\n- mcp__{SERVER}__{name}: {description} Its input: {schema}")
    });
    match lines.collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("\n\nYou also have these tools:{lines}"),
    }
}
