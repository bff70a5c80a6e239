//! The client's side of one run: initialize, open or load a session, prompt, and follow the
//! updates.

use std::mem;

use praetor_turn::{AgentError, Endpoint, ErrorKind, Turn, Usage, async_trait};
use serde_json::{Value, json};

use super::calls::Calls;
use super::cost::SessionCost;
use super::held::{HELD_EVENT, HeldCalls};
use crate::failure::kind_of_status;
use crate::guard::Guard;
use crate::json::{items, text};
use crate::mcp;
use crate::program::{EventHandler, RunEnd, RunRequest, SavedSession, Step};

const VERSION: u64 = 1;
const AUTH_REQUIRED: i64 = -32000;
/// How often a program that stopped at a refused call is told to go on.
const MAX_NUDGES: u32 = 8;
/// How much text is held before it is passed on as a passage of its own.
const PASSAGE_LIMIT: usize = 8 << 20;

/// The request that is waiting for its response. There is only one at a time.
#[derive(Clone, Copy, PartialEq)]
enum Awaiting {
    Initialize,
    Session,
    Answer,
}

pub(super) struct Session<'a> {
    /// Prefixes of the program's own notices, which are not the model's text.
    pub(super) notice_prefixes: &'static [&'static str],
    /// Where the program finds the turn's tools.
    pub(super) tools: Option<&'a Endpoint>,
    pub(super) held: HeldCalls,
    name: &'a str,
    run_request: RunRequest,
    /// The guard, if the program's model requests go through one.
    guard: Option<&'a Guard>,
    awaiting: Awaiting,
    requests: u64,
    id: String,
    can_load: bool,
    /// Whether the model has said or done anything.
    model_responded: bool,
    calls: Calls,
    passage: String,
    /// The guard's count of retries when the passage last grew.
    retries: u64,
    /// The program's last notice, if the model has said nothing since.
    last_notice: Option<String>,
    /// Why the last call was refused, if the model has said nothing since.
    refusal: Option<String>,
    nudges: u32,
    reported: Option<Usage>,
    cost: SessionCost,
}

/// The first request. The program is offered neither files nor terminals: it has its own.
pub(super) fn initialize_request() -> Value {
    let client = json!({ "name": "praetor", "version": env!("CARGO_PKG_VERSION") });
    let params =
        json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
}

#[async_trait]
impl EventHandler for Session<'_> {
    fn event_field(&self) -> Option<&'static str> {
        Some("jsonrpc")
    }

    async fn side_event(&mut self) -> Result<Value, AgentError> {
        Ok(self.held.next().await)
    }

    async fn event(&mut self, message: Value, turn: &mut Turn<'_>) -> Result<Step, AgentError> {
        let (id, params) = (&message["id"], &message["params"]);
        Ok(match message["method"].as_str() {
            // What comes before the prompt is the history of a loaded session.
            Some("session/update") if self.awaiting == Awaiting::Answer => {
                self.update(&params["update"], turn).await?;
                Step::Continue
            }
            Some("session/update") => {
                self.cost.start_from(&params["update"]);
                Step::Continue
            }
            Some("session/request_permission") => {
                let result = json!({ "outcome": self.decide_permission(params, turn).await? });
                Step::Answer(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
            }
            Some(HELD_EVENT) => {
                self.held.vet(turn).await?;
                Step::Continue
            }
            Some(method) if !id.is_null() => {
                let error =
                    json!({ "code": -32601, "message": format!("`{method}` is not offered") });
                Step::Answer(json!({ "jsonrpc": "2.0", "id": id, "error": error }))
            }
            None if *id == self.requests => match message.get("error") {
                Some(error) => Step::Finished(Err(self.rpc_error(error))),
                None => self.handle_response(&message["result"], turn),
            },
            _ => Step::Continue,
        })
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(name: &'a str, run_request: RunRequest, guard: Option<&'a Guard>) -> Self {
        Self {
            notice_prefixes: &[],
            tools: None,
            held: HeldCalls::default(),
            name,
            run_request,
            guard,
            awaiting: Awaiting::Initialize,
            requests: 0,
            id: String::new(),
            can_load: false,
            model_responded: false,
            calls: Calls::default(),
            passage: String::new(),
            retries: 0,
            last_notice: None,
            refusal: None,
            nudges: 0,
            reported: None,
            cost: SessionCost::default(),
        }
    }

    /// Completes `end` with what only the session knows, and reports the usage.
    pub(super) fn close(self, mut end: RunEnd, turn: &Turn<'_>) -> RunEnd {
        if self.awaiting == Awaiting::Initialize && end.outcome.is_ok() {
            let silent = "ended without a word of the Agent Client Protocol";
            end.outcome = Err(self.failure(ErrorKind::Unavailable, silent));
        }
        let priced = self.cost.of_run.map(|cost| self.reported.unwrap_or_default().with_cost(cost));
        match priced.or(self.reported) {
            _ if self.guard.is_some() || self.awaiting != Awaiting::Answer => {}
            Some(usage) => turn.usage(usage),
            // Record the cost as unknown, so that it is not taken for zero.
            None => turn.meter().spend(None, Usage::default()),
        }
        end.began = self.guard.map_or(self.model_responded, |guard| guard.requests() > 0);
        end
    }

    fn request(&mut self, awaiting: Awaiting, method: &str, params: Value) -> Step {
        self.awaiting = awaiting;
        self.requests += 1;
        let id = self.requests;
        Step::Answer(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
    }

    fn prompt(&mut self, content: &str) -> Step {
        // A program would run a prompt that starts with `/` or `$` as one of its own commands.
        let lead =
            if content.trim_start().starts_with(['/', '$']) { "The request:\n\n" } else { "" };
        let mut prompt = vec![json!({ "type": "text", "text": format!("{lead}{content}") })];
        prompt.extend(mem::take(&mut self.run_request.images).iter().map(mcp::image_block));
        let params = json!({ "sessionId": self.id, "prompt": prompt });
        self.request(Awaiting::Answer, "session/prompt", params)
    }

    fn handle_response(&mut self, result: &Value, turn: &mut Turn<'_>) -> Step {
        match self.awaiting {
            Awaiting::Initialize => self.open(result, turn),
            Awaiting::Session => {
                if self.id.is_empty() {
                    self.id = text(&result["sessionId"]).to_owned();
                }
                let prompt = mem::take(&mut self.run_request.prompt);
                self.prompt(&prompt)
            }
            Awaiting::Answer => self.handle_prompt_result(result, turn),
        }
    }

    fn open(&mut self, initialized: &Value, turn: &Turn<'_>) -> Step {
        let (version, capabilities) =
            (&initialized["protocolVersion"], &initialized["agentCapabilities"]);
        if *version != VERSION {
            let what = format!("speaks version {version} of the protocol, not {VERSION}");
            return Step::Finished(Err(self.failure(ErrorKind::Unavailable, &what)));
        }
        self.can_load = capabilities["loadSession"] == true;
        if capabilities["promptCapabilities"]["image"] != true
            && !self.run_request.images.is_empty()
        {
            turn.note("the program takes no images, so they are only named");
            self.run_request.images.clear();
        }
        if self.tools.is_some() && capabilities["mcpCapabilities"]["http"] != true {
            turn.note("the program takes no MCP server over HTTP, so it lacks this task's tools");
            self.tools = None;
        }
        let servers = Vec::from_iter(self.tools.map(|Endpoint { url, placeholder, .. }| {
            let header =
                json!({ "name": "Authorization", "value": format!("Bearer {placeholder}") });
            json!({ "type": "http", "name": mcp::SERVER, "url": url, "headers": [header] })
        }));
        let folder = turn.sandbox().workdir().to_string_lossy();
        let mut params = json!({ "cwd": folder, "mcpServers": servers });
        let Some(saved) = self.run_request.resumes.take() else {
            return self.request(Awaiting::Session, "session/new", params);
        };
        self.id = saved.id;
        self.cost.total = saved.spent.and_then(|spent| spent.cost);
        params["sessionId"] = self.id.as_str().into();
        self.request(Awaiting::Session, "session/load", params)
    }

    async fn update(&mut self, update: &Value, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        turn.meter().touch();
        let content = text(&update["content"]["text"]);
        match text(&update["sessionUpdate"]) {
            "agent_message_chunk"
                if self.notice_prefixes.iter().any(|lead| content.starts_with(lead)) =>
            {
                turn.note(content);
                self.last_notice = Some(content.to_owned());
            }
            "agent_message_chunk" => {
                self.mark_responded(turn);
                // After a broken response, the next one starts its text again.
                let retries = self.guard.map_or(0, Guard::retries);
                if mem::replace(&mut self.retries, retries) != retries {
                    self.passage.clear();
                }
                if self.passage.len() > PASSAGE_LIMIT {
                    self.end_passage(turn);
                }
                self.passage.push_str(content);
                turn.fragment(content);
            }
            "tool_call" => {
                if self.cost.of_run.is_some() {
                    turn.meter().permit()?;
                }
                self.mark_responded(turn);
                self.end_passage(turn);
                self.calls.update(update, turn).await?;
            }
            "tool_call_update" => self.calls.update(update, turn).await?,
            // A guard counts what the provider itself reports.
            "usage_update" if self.guard.is_none() => {
                self.cost.add(update, turn.meter());
                self.save(turn);
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes that the model has responded, and saves the session. Saving waits until now because a
    /// program may forget a prompt that got no answer.
    fn mark_responded(&mut self, turn: &mut Turn<'_>) {
        if !mem::replace(&mut self.model_responded, true) {
            self.save(turn);
        }
        self.last_notice = None;
        self.refusal = None;
    }

    fn save(&self, turn: &mut Turn<'_>) {
        if self.can_load && self.model_responded {
            let spent = self.cost.total.map(|total| Usage::default().with_cost(total));
            SavedSession { spent, ..SavedSession::new(&self.id) }.store(turn, self.name);
        }
    }

    fn end_passage(&mut self, turn: &mut Turn<'_>) -> String {
        let passage = mem::take(&mut self.passage);
        if !passage.is_empty() {
            turn.text(&passage);
        }
        passage
    }

    async fn decide_permission(
        &mut self,
        request: &Value,
        turn: &mut Turn<'_>,
    ) -> Result<Value, AgentError> {
        self.end_passage(turn);
        let refusal = self.calls.vet(&request["toolCall"], turn).await?;
        // The `*_always` options would keep the program from asking about later calls.
        let wanted = if refusal.is_some() { "reject_once" } else { "allow_once" };
        self.refusal = refusal.or(self.refusal.take());
        let mut options = items(&request["options"]);
        Ok(match options.find(|option| option["kind"] == wanted) {
            Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
            None => json!({ "outcome": "cancelled" }),
        })
    }

    fn handle_prompt_result(&mut self, result: &Value, turn: &mut Turn<'_>) -> Step {
        let answer = self.end_passage(turn);
        let count = |key| result["usage"][key].as_u64();
        let counts = count("inputTokens").zip(count("outputTokens"));
        self.reported = counts.map(|(input, output)| Usage::tokens(input, output));
        // Some programs stop at a refusal, and none tells the model the reason.
        if let Some(reason) = self.refusal.take().filter(|_| self.nudges < MAX_NUDGES) {
            self.nudges += 1;
            return self.prompt(&format!("Your call was refused: {reason}. Go on without it."));
        }
        let sent_no_request = self.guard.is_some_and(|guard| guard.requests() == 0);
        let error_notice =
            self.last_notice.as_deref().filter(|last_notice| last_notice.starts_with("Error"));
        let failed = |what: String| Err(self.failure(ErrorKind::Failed, &what));
        Step::Finished(match (text(&result["stopReason"]), error_notice) {
            ("max_tokens", _) if sent_no_request || !self.model_responded => {
                Err(self.failure(ErrorKind::Overflow, "finds the prompt too long for its model"))
            }
            (_, Some(error_notice)) => failed(format!("failed: {error_notice}")),
            ("end_turn", _) if sent_no_request => {
                failed(format!("never asked its provider. {answer}"))
            }
            ("end_turn", _) => Ok(answer),
            (reason, _) => failed(format!("stopped early, for the reason `{reason}`")),
        })
    }

    fn rpc_error(&self, error: &Value) -> AgentError {
        let kind = match error["code"].as_i64() {
            Some(AUTH_REQUIRED) => ErrorKind::Auth,
            Some(status @ 400..=599) => kind_of_status(status.unsigned_abs()),
            _ => ErrorKind::Failed,
        };
        let message = format!("{} {}", text(&error["message"]), text(&error["data"]["details"]));
        self.failure(kind, &format!("failed: {message}"))
    }

    fn failure(&self, kind: ErrorKind, what: &str) -> AgentError {
        let what = what[..what.floor_char_boundary(1000)].trim_end();
        AgentError::new(kind, format!("`{}` {what}", self.name))
    }
}
