//! Offering the turn's tools to the program, over MCP.

use praetor_turn::{Command, ToolSpec, Turn};

use super::quoted;
use crate::mcp::{SERVER, ToolServer};

const TOKEN_VAR: &str = "PRAETOR_TOOLS_TOKEN";

/// Points the program at the turn's tool server, if there is one.
pub(super) fn with_server(command: Command, server: Option<&ToolServer<'_>>) -> Command {
    let Some(ToolServer { endpoint, .. }) = server else { return command };
    let (url, var) = (quoted(&endpoint.url), quoted(TOKEN_VAR));
    let terms = r#"required=true,tool_timeout_sec=86400,default_tools_approval_mode="approve""#;
    let setting = format!("mcp_servers.{SERVER}={{url={url},bearer_token_env_var={var},{terms}}}");
    command.args(["-c", &setting]).env(TOKEN_VAR, &endpoint.placeholder)
}

/// The program leaves MCP tools out of its requests until the model looks for them, so the prompt
/// has to name them.
pub(super) fn prompt_section(turn: &Turn<'_>) -> String {
    let lines = turn.tools().into_iter().map(|tool| {
        let ToolSpec { name, description, schema, .. } = tool.spec();
        format!("\n- mcp__{SERVER}__{name}: {description} Its input: {schema}")
    });
    match lines.collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("\n\nYou also have these tools:{lines}"),
    }
}
