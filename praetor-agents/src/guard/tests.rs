//! The guard in a real turn, shown responses in each format.

use std::sync::Mutex;

use praetor_turn::layers::Layered;
use praetor_turn::{
    Agent, Budget, Conversation, Price, Prices, Reply, Turn, TurnBuilder, Usd, async_trait,
};

use super::*;

const WITH_TOOLS: &str = r#"{"model":"asked","tools":[{}]}"#;
const ANSWERED: &str = "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n";

/// Shows the guard some exchanges, and then claims success.
struct AlwaysSucceeds<F>(Wire, F, Mutex<Usage>);

#[async_trait]
impl<F: Fn(&dyn Inspector) + Send + Sync> Agent for AlwaysSucceeds<F> {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let guard = Guard::new(turn.meter(), UsageSource::Final);
        self.1(&*guard.inspect(self.0, Route::new("", "canary")).inspector.unwrap());
        *self.2.lock().unwrap() = turn.meter().total();
        guard.watch(async { Ok(Reply::text("all is well")) }).await
    }
}

async fn after(
    wire: Wire,
    exchanges: impl Fn(&dyn Inspector) + Send + Sync,
) -> (Option<AgentError>, Usage) {
    let agent = AlwaysSucceeds(wire, exchanges, Mutex::default());
    let prices = Prices::default().with("served", Price::new(1.0, 10.0).cached(0.0));
    let outcome = TurnBuilder::new("go").prices(prices).run(&agent, &mut Conversation::new()).await;
    (outcome.err(), agent.2.into_inner().unwrap())
}

fn ask(inspector: &dyn Inspector, request: &str) -> Box<dyn Observer> {
    inspector.request("/v1beta/models/asked:x", request.as_bytes()).unwrap().unwrap()
}

fn answer(mut observer: Box<dyn Observer>, status: u16, body: &str) {
    observer.status(status, &[]);
    body.as_bytes().chunks(7).for_each(|chunk| observer.chunk(chunk));
}

fn stream(events: &[&str]) -> String {
    events.iter().map(|event| format!(": alive\r\nevent: x\r\ndata: {event}\r\n\r\n")).collect()
}

/// Each spends 100 tokens of input, 40 of them cached, and 7 of output.
fn samples() -> [(Wire, String); 4] {
    let anthropic = stream(&[
        r#"{"type":"message_start","message":{"model":"served","usage":{"input_tokens":50,"cache_creation_input_tokens":10,"cache_read_input_tokens":40,"output_tokens":1}}}"#,
        r#"{"type":"message_delta","usage":{"output_tokens":7}}"#,
        r#"{"type":"message_stop"}"#,
    ]);
    let responses = stream(&[
        r#"{"type":"response.created","response":{"error":null,"usage":null}}"#,
        r#"{"type":"response.completed","response":{"model":"served","usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":40},"output_tokens":7}}}"#,
    ]);
    let chat = stream(&[
        r#"{"model":"served","choices":[{"delta":{"content":"漢字"},"finish_reason":null}]}"#,
        r#"{"choices":[{"finish_reason":"stop"}]}"#,
        r#"{"choices":[],"usage":{"prompt_tokens":100,"prompt_tokens_details":{"cached_tokens":40},"completion_tokens":7}}"#,
        "[DONE]",
    ]);
    let gemini = stream(&[
        r#"{"modelVersion":"served","usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":1}}"#,
        r#"{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":40,"candidatesTokenCount":3,"thoughtsTokenCount":4}}"#,
    ]);
    [
        (Wire::Anthropic, anthropic),
        (Wire::Responses, responses),
        (Wire::Chat, chat),
        (Wire::Gemini, gemini),
    ]
}

#[tokio::test]
async fn every_format_is_counted_once_at_the_price_of_the_model_that_answered() {
    let whole = r#"{"model":"served","usage":{"input_tokens":60,
        "cache_read_input_tokens":40,"output_tokens":7}}"#;
    for (wire, body) in samples().into_iter().chain([(Wire::Anthropic, whole.into())]) {
        let (error, usage) =
            after(wire, |inspector| answer(ask(inspector, WITH_TOOLS), 200, &body)).await;
        assert!(error.is_none(), "{wire:?}: {error:?}");
        assert_eq!(usage, Usage::tokens(100, 7).with_cached(40).with_cost(Usd::from_micros(130)));
    }
}

#[tokio::test]
async fn a_stream_cut_anywhere_before_its_end_is_transient_and_not_free() {
    for (wire, body) in samples() {
        let marks = ["message_stop", "response.completed", "\"stop\"", "STOP"];
        let end = marks.iter().find_map(|mark| body.find(mark)).unwrap();
        for cut in (0..end).filter(|cut| body.is_char_boundary(*cut)) {
            let exchange =
                |inspector: &dyn Inspector| answer(ask(inspector, WITH_TOOLS), 200, &body[..cut]);
            let (error, usage) = after(wire, exchange).await;
            assert_eq!(error.map(|it| it.kind), Some(ErrorKind::Transient), "{wire:?} {cut}");
            assert!(usage.input_tokens > 0);
        }
    }
}

#[tokio::test]
async fn a_refusal_is_classified_whatever_the_program_claims() {
    use ErrorKind::{Auth, Failed, Overflow, RateLimit, Transient};
    for (status, body, kind) in [
        (401, "", Auth),
        (400, r#"{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}"#, Auth),
        (429, r#"{"error":{"code":"insufficient_quota"}}"#, Auth),
        (429, "slow down", RateLimit),
        (400, r#"{"error":{"message":"prompt is too long"}}"#, Overflow),
        (404, r#"{"error":"no such model"}"#, Failed),
        (502, "<html>", Transient),
        (200, "data: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n", Transient),
        (200, "data: {\"error\":{\"code\":429}}\n", RateLimit),
    ] {
        let (error, usage) =
            after(Wire::Chat, |it| answer(ask(it, WITH_TOOLS), status, body)).await;
        assert_eq!((error.map(|it| it.kind), usage.total_tokens()), (Some(kind), 0), "{body}");
    }
    let (echoed, _) = after(Wire::Chat, |it| answer(ask(it, "{}"), 401, "bad key canary")).await;
    assert!(echoed.unwrap().message.ends_with("401: bad key [the key]"));
    let (unreached, _) = after(Wire::Chat, |inspector| drop(ask(inspector, WITH_TOOLS))).await;
    assert_eq!(unreached.unwrap().kind, Transient);
}

#[tokio::test]
async fn a_failure_that_was_retried_or_offered_no_tools_is_forgotten() {
    let (error, _) = after(Wire::Chat, |inspector| {
        let stalled = ask(inspector, WITH_TOOLS);
        answer(ask(inspector, WITH_TOOLS), 429, "");
        answer(ask(inspector, WITH_TOOLS), 200, ANSWERED);
        drop(stalled);
        answer(ask(inspector, "{}"), 404, "");
    })
    .await;
    assert!(error.is_none(), "{error:?}");

    let (error, _) = after(Wire::Chat, |inspector| {
        answer(ask(inspector, WITH_TOOLS), 401, "");
        answer(ask(inspector, "{}"), 200, ANSWERED);
    })
    .await;
    assert_eq!(error.unwrap().kind, ErrorKind::Auth);
}

#[tokio::test]
async fn a_program_that_keeps_failing_gets_no_more_requests() {
    let (error, _) = after(Wire::Chat, |inspector| {
        (0..MAX_FAILURES).for_each(|_| answer(ask(inspector, WITH_TOOLS), 503, ""));
        assert!(inspector.request("/", b"{}").is_err());
    })
    .await;
    assert_eq!(error.unwrap().kind, ErrorKind::Transient);
}

#[tokio::test]
async fn a_long_pause_ends_the_wait_and_says_until_when() {
    let in_body = r#"{"error":{"details":[{"retryDelay":"3600s"}]}}"#;
    for (header, body) in
        [(Some("3600"), ""), (Some("Fri, 01 Jan 2100 00:00:00 GMT"), ""), (None, in_body)]
    {
        let (error, _) = after(Wire::Chat, |inspector| {
            let mut observer = ask(inspector, WITH_TOOLS);
            observer
                .status(429, &Vec::from_iter(header.map(|it| ("Retry-After".into(), it.into()))));
            observer.chunk(body.as_bytes());
            drop(observer);
            assert!(inspector.request("/", b"{}").is_err());
        })
        .await;
        assert!(error.unwrap().resets_at > Some(SystemTime::now() + Duration::from_secs(3000)));
    }
}

#[tokio::test]
async fn an_event_past_the_limit_is_skipped_and_reading_goes_on() {
    let [_, _, (wire, body), _] = samples();
    let (error, usage) = after(wire, |inspector| {
        let mut observer = ask(inspector, WITH_TOOLS);
        observer.status(200, &[]);
        (0..20).for_each(|_| observer.chunk(&vec![b'x'; 1 << 20]));
        observer.chunk(format!("\n{body}").as_bytes());
    })
    .await;
    assert_eq!((error.map(|it| it.kind), usage.total_tokens()), (None, 107));
}

#[tokio::test]
async fn a_spent_budget_refuses_the_next_request_and_ends_the_turn() {
    let exchanges = |inspector: &dyn Inspector| {
        answer(ask(inspector, WITH_TOOLS), 200, &samples()[2].1);
        assert!(inspector.request("/", b"{}").is_err_and(|why| why.contains("budget")));
    };
    let agent = Layered::new(AlwaysSucceeds(Wire::Chat, exchanges, Mutex::default()))
        .within(Budget::new("task").tokens(Some(100)));
    let outcome = TurnBuilder::new("go").run(&agent, &mut Conversation::new()).await;
    assert_eq!(outcome.unwrap_err().kind, ErrorKind::Budget);
}

/// Is refused until the guard halts it, and then takes a moment to save its conversation.
struct SavesLate(Mutex<bool>);

#[async_trait]
impl Agent for SavesLate {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let guard = Guard::new(turn.meter(), UsageSource::Final);
        let inspector = guard.inspect(Wire::Chat, Route::new("", "canary")).inspector.unwrap();
        let work = async {
            for _ in 0..MAX_FAILURES {
                answer(ask(&*inspector, WITH_TOOLS), 503, "{}");
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
            *self.0.lock().unwrap() = true;
            Ok(Reply::text("all is well"))
        };
        guard.watch(work).await
    }
}

#[tokio::test]
async fn a_halted_program_gets_to_save_its_conversation() {
    let agent = SavesLate(Mutex::default());
    let outcome = TurnBuilder::new("go").run(&agent, &mut Conversation::new()).await;
    assert_eq!(outcome.err().map(|error| error.kind), Some(ErrorKind::Transient));
    assert!(*agent.0.lock().unwrap());
}

#[tokio::test]
async fn an_image_is_not_estimated_by_its_base64() {
    let data = "A".repeat(400_000);
    for image in [
        format!(r#"{{"image_url":{{"url":"data:image/png;base64,{data}"}}}}"#),
        format!(r#"{{"source":{{"media_type":"image/png","data":"{data}"}}}}"#),
        format!(r#"{{"inlineData":{{"mimeType":"image/png","data":"{data}"}}}}"#),
    ] {
        let request = format!(r#"{{"messages":[{image}]}}"#);
        let (_, usage) = after(Wire::Chat, |it| answer(ask(it, &request), 200, ANSWERED)).await;
        assert!((1600..1700).contains(&usage.input_tokens), "{usage:?}");
    }
}
