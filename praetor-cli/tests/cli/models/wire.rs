//! What each kind of response makes of a turn, with no layer around the agent.

use std::io;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use praetor_agents::RestAgent;
use praetor_core::turn::ErrorKind::{Auth, Failed, Overflow, RateLimit, Transient, Unavailable};
use praetor_core::turn::{Conversation, Recorder, TurnBuilder, TurnEvent, Usage, Usd};
use praetor_core::{Agent, AgentError, Executor, Reviewer};
use praetor_turn::conformance::Kit;
use serde_json::{Value, json};

use super::server::{Server, Step, delta, events, finish, say, shell, stream};
use super::{KEY, PROVIDERS, ROOMY, project, results};
use crate::fixture::Project;
use crate::fixture::http::Response;

pub(super) struct Bench {
    pub(super) server: Server,
    executor: Executor,
    reviewer: Reviewer,
    spent: Mutex<Vec<Usage>>,
    fragments: Mutex<Vec<String>>,
    _project: Project,
}

impl Recorder for Bench {
    fn event(&self, event: TurnEvent<'_>) {
        match event {
            TurnEvent::Usage(usage) => self.spent.lock().unwrap().push(usage),
            TurnEvent::Fragment(text) => self.fragments.lock().unwrap().push(text.into()),
            _ => {}
        }
    }
}

impl Bench {
    pub(super) async fn new() -> Self {
        let server = Server::start(ROOMY);
        let _project = project(&server);
        let runtime = _project.runtime(&[]);
        let (executor, reviewer) =
            (runtime.executor().await.unwrap(), runtime.reviewer().await.unwrap());
        let (spent, fragments) = Default::default();
        Self { server, executor, reviewer, spent, fragments, _project }
    }

    pub(super) fn agent(&self, name: &str) -> RestAgent {
        let url = self.server.url();
        let agent = match name {
            "openrouter" => RestAgent::openrouter().url(&(url + "/v1")),
            "lmstudio" => RestAgent::lmstudio().url(&url),
            "ollama" => RestAgent::ollama().url(&url),
            _ => RestAgent::compatible(&(url + "/v1")).key_var("MY_KEY"),
        };
        agent.model("scripted")
    }

    pub(super) async fn go_on(
        &self,
        name: &str,
        so_far: &mut Conversation,
    ) -> Result<String, AgentError> {
        self.run(&self.agent(name), so_far).await
    }

    pub(super) async fn run(
        &self,
        agent: &RestAgent,
        so_far: &mut Conversation,
    ) -> Result<String, AgentError> {
        let turn = TurnBuilder::new("Go.").recorder(self).sandbox(self.executor.launcher());
        turn.host(self.reviewer.launcher()).run(agent, so_far).await
    }

    pub(super) async fn ask(&self, name: &str, steps: Vec<Step>) -> Result<String, AgentError> {
        self.server.script(steps);
        self.go_on(name, &mut Conversation::new()).await
    }

    async fn failure(&self, name: &str, response: Response) -> AgentError {
        self.ask(name, vec![Step::Send(response)]).await.unwrap_err()
    }

    pub(super) fn take_spent(&self) -> Vec<Usage> {
        std::mem::take(&mut self.spent.lock().unwrap())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_provider_conforms() {
    let bench = Bench::new().await;
    let (sandbox, host) = (bench.executor.launcher(), bench.reviewer.launcher());
    for name in PROVIDERS {
        let agent = bench.agent(name);
        let breaches = Kit::new(&agent, &bench.server, sandbox, host).secret(KEY).run().await;
        assert_eq!(breaches, [], "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_failure_has_its_class() {
    let bench = Bench::new().await;
    let refusal = |status, error: Value| Response::json(status, json!({ "error": error }));
    let named = |name| json!({"message": "no", "metadata": {"error_type": name}});
    let half = delta(json!({"content": "Half of the context length"}));
    let after_half = |chunk| stream(events(&[half.clone(), chunk]));
    let inside = |error: Value| after_half(json!({ "error": error }));
    let line = json!({"message": {"content": "Half"}, "done": false});
    let done = |reason, input| json!({"done": true, "done_reason": reason, "prompt_eval_count": input, "eval_count": 9});
    let endless = format!(": {}\n", "x".repeat(1 << 20)).repeat(65);
    let details = json!({"error_code": "enforced_spend_limit_reached"});
    let spend_limit = json!({"type": "rate_limit_error", "message": "no", "details": details});
    let cases = [
        ("openrouter", refusal(400, named("context_length_exceeded")), Overflow),
        ("openrouter", refusal(401, named("authentication")), Auth),
        ("openrouter", refusal(402, named("payment_required")), Auth),
        ("openrouter", refusal(403, json!({"metadata": {"reasons": ["flagged"]}})), Failed),
        ("openrouter", refusal(429, json!("tokens in the context window")), RateLimit),
        ("openrouter", inside(named("rate_limit_exceeded")), RateLimit),
        ("openrouter", inside(named("provider_unavailable")), Transient),
        ("openrouter", refusal(503, named("provider_overloaded")), Transient),
        ("openrouter", refusal(504, named("timeout")), Transient),
        ("openrouter", inside(json!({"code": 429})), RateLimit),
        ("openrouter", inside(json!({"code": "401"})), Auth),
        ("openrouter", stream(format!("{:#}", json!({"error": {"code": 402}}))), Auth),
        ("openrouter", after_half(finish("error")), Transient),
        ("openrouter", after_half(finish("length")), Failed),
        ("openrouter", after_half(finish("content_filter")), Failed),
        ("openrouter", stream(events(&[finish("stop")])), Transient),
        ("openrouter", stream(""), Transient),
        ("mine", after_half(half.clone()), Transient),
        ("mine", after_half(half.clone()).cut(), Transient),
        ("mine", stream(format!("data: {:.60}", half.to_string())), Transient),
        ("mine", Response::new(502, "text/html", "<html>"), Transient),
        ("mine", refusal(400, json!({"type": "exceed_context_size_error"})), Overflow),
        ("mine", refusal(429, json!({"code": "insufficient_quota"})), Auth),
        (
            "openrouter",
            refusal(402, json!({"metadata": {"reason": "in_flight_budget_exhausted"}})),
            RateLimit,
        ),
        ("mine", refusal(400, json!("You have reached your specified API usage limits.")), Auth),
        ("mine", refusal(400, json!("Your credit balance is too low to access the API")), Auth),
        ("mine", refusal(429, spend_limit), Auth),
        ("mine", refusal(400, json!("語".repeat(100_000))), Failed),
        ("mine", stream("x".repeat(17 << 20)), Failed),
        ("mine", stream(endless), Failed),
        ("lmstudio", refusal(400, json!("greater than the context length")), Overflow),
        ("lmstudio", inside(json!("Context size has been exceeded.")), Overflow),
        ("lmstudio", stream(""), Overflow),
        ("ollama", refusal(404, json!("model 'scripted' not found")), Unavailable),
        ("ollama", refusal(400, json!("scripted does not support tools")), Unavailable),
        ("ollama", stream(format!("{line}\n")), Transient),
        ("ollama", stream(format!("{line}\n{}\n", json!({"error": "it crashed"}))), Transient),
        ("ollama", stream(done("stop", 50).to_string()), Transient),
        ("ollama", stream(format!("{line}\n{}", done("length", 50))), Overflow),
        ("ollama", stream(format!("{line}\n{}", done("stop", 32_768))), Overflow),
    ];
    for (number, (name, response, kind)) in cases.into_iter().enumerate() {
        let error = bench.failure(name, response).await;
        assert_eq!(error.kind, kind, "case {number}: {error}");
        assert!(error.message.len() < 1000, "case {number}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_says_when_to_return_and_never_repeats_the_key() {
    let bench = Bench::new().await;
    let refusal = |status| Response::json(status, json!({ "error": format!("not with {KEY}") }));
    let in_an_hour = SystemTime::now() + Duration::from_secs(3600);
    let error = bench.failure("mine", refusal(429).header("retry-after", "3600")).await;
    assert!(error.resets_at >= Some(in_an_hour), "{error:?}");
    assert!(error.message.ends_with("answered 429: not with [the key]"), "{error}");

    let dated = refusal(503).header("retry-after", "Fri, 02 Jan 1970 00:00:00 GMT");
    let resets_at = bench.failure("openrouter", dated).await.resets_at;
    assert_eq!(resets_at, Some(SystemTime::UNIX_EPOCH + Duration::from_secs(86_400)));
    let absurd = refusal(429).header("retry-after", "1e400");
    assert_eq!(bench.failure("mine", absurd).await.resets_at, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn text_streams_and_each_request_is_counted_once() {
    let bench = Bench::new().await;
    let (usual, dollars) = (Usage::tokens(50, 5), Usd::from_dollars);
    let expected = [
        usual.with_cached(20).with_cost(dollars(0.25)),
        usual.with_cached(20).with_cost(dollars(0.0)),
        usual.with_cost(dollars(0.0)),
        usual.with_cached(20),
    ];
    for (name, usage) in PROVIDERS.into_iter().zip(expected) {
        let answer = bench.ask(name, vec![shell("true"), say("All done.")]).await;
        assert_eq!(answer.unwrap(), "All done.");
        assert_eq!(std::mem::take(&mut *bench.fragments.lock().unwrap()), ["All ", "done."]);
        assert_eq!(bench.take_spent(), [usage, usage], "{name}");
    }
    bench.failure("openrouter", stream(events(&[delta(json!({"content": "Half"}))]))).await;
    let guessed = bench.take_spent();
    assert!(guessed[0].input_tokens > 100 && guessed[0].cost.is_none(), "{guessed:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn reasoning_goes_back_whole_and_a_malformed_call_goes_back_as_an_error() {
    let bench = Bench::new().await;
    let thought = |detail: Value| delta(json!({ "reasoning_details": [detail] }));
    let sealed = json!({"type": "reasoning.encrypted", "data": "opaque", "index": 0});
    let call = |id, arguments| {
        let function = json!({"name": "shell", "arguments": arguments});
        delta(json!({"tool_calls": [{"index": 0, "id": id, "function": function}]}))
    };
    let chunks = [
        thought(json!({"type": "reasoning.text", "text": "Let me ", "index": 0})),
        thought(json!({"type": "reasoning.text", "text": "see.", "signature": "s", "index": 0})),
        thought(sealed.clone()),
        call("a", r#"{"command": "ec"#),
        call("b", r#"{"command": "echo fine"}"#),
        finish("tool_calls"),
    ];
    bench.ask("openrouter", vec![Step::Send(stream(events(&chunks))), say("So.")]).await.unwrap();

    let last = bench.server.last();
    let whole =
        json!({"type": "reasoning.text", "text": "Let me see.", "signature": "s", "index": 0});
    assert_eq!(last["messages"][2]["reasoning_details"], json!([whole, sealed]));
    assert!(results(&last)[0].starts_with("Error: invalid arguments"), "{last}");
    assert_eq!(results(&last)[1], "fine\n");
    assert_eq!(json!([last["max_tokens"], last["plugins"][0]["enabled"]]), json!([16_384, false]));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_agents_conversation_is_put_in_order() -> io::Result<()> {
    let bench = Bench::new().await;
    let said = |role, content: Value| json!({"role": role, "content": content});
    let call = |id, input: Value| said("call", json!({"id": id, "name": "a.b", "input": input}));
    let result = |id| said("result", json!({"id": id, "output": id, "failed": false}));
    let messages = [
        said("user", json!("Begin.")),
        call("x", json!("a raw patch")),
        said("assistant", json!("Meanwhile.")),
        call("y", json!({})),
        result("y"),
        call("z", json!({})),
        result("x"),
        result("z"),
        said("user", json!("This one went unanswered.")),
    ];
    for name in PROVIDERS {
        let saved = json!({"messages": messages, "state": {"claude": {"id": 1}}});
        bench.server.script([say("On it.")]);
        bench.go_on(name, &mut serde_json::from_value(saved)?).await.unwrap();

        let last = bench.server.last();
        assert_eq!(results(&last), ["x", "y", "z"]);
        assert_eq!(last["messages"][2]["tool_calls"][0]["function"]["name"], "a_b");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_description_has_the_version_and_no_secret() {
    let bench = Bench::new().await;
    let ollama = bench.agent("ollama").describe(bench.reviewer.launcher()).await;
    assert_eq!((&*ollama.title, ollama.version.as_deref()), ("Ollama", Some("1.2.3")));
    assert_eq!(ollama.url, Some(bench.server.url()));

    let agent = RestAgent::compatible("https://me:secret@llm.invalid/v1?key=secret");
    let url = agent.describe(bench.reviewer.launcher()).await.url;
    assert_eq!(url.as_deref(), Some("https://llm.invalid/v1"));
}
