//! A whole turn of each adapter. The input's first byte chooses among its modes.

use std::sync::{Arc, LazyLock, Mutex};

use praetor_agents::{
    AcpAgent, Auth, ClaudeCodeAgent, CodexAgent, CommandAgent, Recipe, RestAgent, Wire,
};
use praetor_core::fuzz::Target;
use praetor_turn::{Agent, Conversation, Inspector, Message, ToolRules, TurnBuilder};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::replay::Replay;

pub const TARGETS: &[Target] =
    &[("claude", claude), ("codex", codex), ("acp", acp), ("rest", rest), ("guard", guard)];

/// The agent's program, which is never started and only has to exist.
const PROGRAM: &str = "/bin/sh";

static HOST: LazyLock<(Runtime, TcpListener)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    (runtime, listener)
});

fn replay(output: &[u8]) -> Replay<'_> {
    Replay { output, responses: Mutex::default(), on_route: &drop, listener: &HOST.1 }
}

/// Runs a turn, and asserts that however it ends, every call in the conversation has its result.
fn turn(agent: &dyn Agent, mode: u8, place: &Replay<'_>) {
    let mut conversation = Conversation::new();
    let rules = ToolRules::default();
    let rules = if mode & 1 == 0 { rules } else { rules.deny("edit") };
    let turn = TurnBuilder::new("go").sandbox(place).host(place).tool_rules(rules);
    let _ = HOST.0.block_on(turn.prices(praetor_agents::prices()).run(agent, &mut conversation));
    let mut open = Vec::new();
    for message in conversation.messages() {
        match message {
            Message::Call(call) => open.push(&call.id),
            Message::Result(result) => {
                open.remove(open.iter().position(|id| **id == result.id).expect("no such call"));
            }
            _ => {}
        }
    }
    assert!(open.is_empty(), "{open:?}");
}

fn claude(bytes: &[u8]) {
    let Some((&mode, output)) = bytes.split_first() else { return };
    let auth = if mode & 2 == 0 { Auth::ApiKey } else { Auth::Login };
    turn(&ClaudeCodeAgent::new().program(PROGRAM).auth(auth), mode, &replay(output));
}

fn codex(bytes: &[u8]) {
    let Some((&mode, output)) = bytes.split_first() else { return };
    turn(&CodexAgent::new().program(PROGRAM).auth(Auth::ApiKey), mode, &replay(output));
}

fn acp(bytes: &[u8]) {
    let Some((&mode, output)) = bytes.split_first() else { return };
    turn(&AcpAgent::new(Recipe::new(PROGRAM)), mode, &replay(output));
}

/// The input is the bodies of a server's responses, with a form feed between them.
fn rest(bytes: &[u8]) {
    let Some((&mode, bodies)) = bytes.split_first() else { return };
    let agent = match mode >> 1 & 3 {
        0 => RestAgent::compatible("http://models.invalid").model("m"),
        1 => RestAgent::ollama(),
        2 => RestAgent::lmstudio(),
        _ => RestAgent::openrouter(),
    };
    let responses = bodies.split(|byte| *byte == 0x0c).take(4).map(|body| {
        let head = format!("HTTP/1.1 {} \r\ncontent-length: {}\r\n\r\n", status(body), body.len());
        [head.as_bytes(), body].concat()
    });
    let responses = Mutex::new(responses.collect::<Vec<_>>().into_iter());
    turn(&agent, mode, &Replay { responses, ..replay(b"output") });
}

/// The input is a request that reaches the broker, a form feed, and the provider's response.
fn guard(bytes: &[u8]) {
    let Some((&mode, exchange)) = bytes.split_first() else { return };
    let mut parts = exchange.split(|byte| *byte == 0x0c);
    let (request, response) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let on_route = |inspector: Arc<dyn Inspector>| {
        if let Ok(Some(mut observer)) = inspector.request("/v1beta/models/m:run", request) {
            observer.status(status(response), &[]);
            response.chunks(usize::from(mode) + 1).for_each(|chunk| observer.chunk(chunk));
        }
    };
    let wire = [Wire::Anthropic, Wire::Responses, Wire::Chat, Wire::Gemini][usize::from(mode & 3)];
    let recipe = Recipe::new(PROGRAM).provider(wire, "http://models.invalid", Some("MY_API_KEY"));
    turn(&CommandAgent::new(recipe), 0, &Replay { on_route: &on_route, ..replay(b"done") });
}

/// Spaces before a body make it a refusal.
fn status(body: &[u8]) -> u16 {
    let spaces = body.iter().take_while(|byte| **byte == b' ').count();
    [200, 400, 401, 404, 429, 503][spaces % 6]
}
