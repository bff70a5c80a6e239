//! What hosted models demand of a request: their reasoning, a limit that fits, and a word on caching.

use praetor_core::turn::{Conversation, ErrorKind, Usage, Usd};
use serde_json::{Value, json};

use super::server::{Server, Step, delta, events, finish, say, shell, stream};
use super::wire::Bench;
use super::{ROOMY, project, run};
use crate::fixture::http::Response;

fn refusal(words: &str) -> Response {
    Response::json(400, json!({ "error": { "message": words } }))
}

fn send(chunks: &[Value]) -> Step {
    Step::Send(stream(events(chunks)))
}

/// A reply that thinks in DeepSeek's field and signs its call in Gemini's.
fn thoughtful(id: &str, command: &str) -> Step {
    let function = json!({"name": "shell", "arguments": json!({ "command": command }).to_string()});
    let extra = json!({"google": {"thought_signature": format!("signed-{id}")}});
    let call = json!({"index": 0, "id": id, "function": function, "extra_content": extra});
    send(&[
        delta(json!({"reasoning_content": "thought-", "content": null})),
        delta(json!({ "reasoning_content": id })),
        delta(json!({ "tool_calls": [call], "reasoning_content": null })),
        finish("tool_calls"),
    ])
}

fn replies(request: &Value) -> Vec<&Value> {
    request["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "assistant").collect()
}

fn signature(reply: &Value) -> &Value {
    &reply["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
}

/// Refuses a history that either DeepSeek or Gemini would.
fn demand_reasoning(request: &Value) -> Option<Response> {
    replies(request).into_iter().find_map(|reply| {
        if reply["reasoning_content"].is_null() {
            return Some(refusal(
                "The `reasoning_content` in the thinking mode must be passed back",
            ));
        }
        let is_unsigned = reply["tool_calls"].is_array() && signature(reply).is_null();
        is_unsigned.then(|| refusal("Function call is missing a thought_signature"))
    })
}

#[test]
fn reasoning_survives_compaction_and_a_stored_conversation() {
    let server = Server::start(8000);
    server.refuse_if(demand_reasoning);
    let project = project(&server);
    project.task("a", json!({"verify": "test -e work", "retry": 1}));
    let ending =
        send(&[delta(json!({"reasoning_content": "last", "content": "So."})), finish("stop")]);
    let steps =
        [thoughtful("one", "seq 100000"), ending, thoughtful("two", "touch work"), say("So.")];
    server.script(steps);
    run(&project, "mine", &[]).exits(0);

    project.ok(&["logs", "a"]).says("compacted").omits("thought-one");
    let last = server.last();
    let sent = replies(&last).into_iter().map(|it| json!([it["reasoning_content"], signature(it)]));
    let expected =
        json!([["thought-one", "signed-one"], ["last", null], ["thought-two", "signed-two"]]);
    assert_eq!((sent.collect::<Value>(), server.chats().len()), (expected, 4));
}

#[test]
fn a_fallback_gets_no_other_models_reasoning_and_stand_ins_if_it_demands_some() {
    for demands in [false, true] {
        let (first, second) = (Server::start(ROOMY), Server::start(ROOMY));
        let project = project(&first);
        first.script([thoughtful("one", "touch work"), Step::Send(Response::json(401, json!({})))]);
        second.script([say("Done.")]);
        if demands {
            second.refuse_if(demand_reasoning);
        }
        project.task("a", json!({}));
        let url = format!("--openrouter-url={}/v1", second.url());
        run(&project, "mine", &[&url, "--fallback", "openrouter"]).exits(0);

        let last = second.last();
        assert!(!last.to_string().contains("-one"), "{last}");
        let reply = replies(&last)[0];
        assert_eq!(
            [&reply["reasoning_content"], signature(reply)].map(Value::is_string),
            [demands; 2]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn thoughts_go_back_in_their_own_field_and_only_where_they_are_taken() {
    let bench = Bench::new().await;
    let call = json!({"function": {"name": "shell", "arguments": {"command": "true"}}});
    let lines = [
        json!({"message": {"thinking": "Let me "}}),
        json!({"message": {"thinking": "see.", "tool_calls": [call]}, "done": true, "done_reason": "stop"}),
    ];
    let thinks = Step::Send(stream(lines.map(|line| format!("{line}\n")).concat()));
    let mut conversation = Conversation::new();
    bench.server.script([thinks, say("So.")]);
    bench.go_on("ollama", &mut conversation).await.unwrap();
    assert_eq!(replies(&bench.server.last())[0]["thinking"], "Let me see.");
    bench.go_on("mine", &mut conversation).await.unwrap();
    assert!(!bench.server.last().to_string().contains("Let me"));

    bench.server.refuse_if(|request| {
        let is_sent = request.to_string().contains("reasoning_content");
        is_sent.then(|| refusal("property 'reasoning_content' is unsupported"))
    });
    bench.ask("mine", vec![thoughtful("one", "true"), shell("true"), say("So.")]).await.unwrap();
    assert_eq!(bench.server.chats().len(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn reasoning_that_the_first_release_stored_still_goes_back() {
    let bench = Bench::new().await;
    let details = json!([{"type": "reasoning.encrypted", "data": "opaque"}]);
    let messages = json!([
        {"role": "user", "content": "Begin."},
        {"role": "call", "content": {"id": "x", "name": "shell", "input": {}}},
        {"role": "result", "content": {"id": "x", "output": "", "failed": false}},
    ]);
    let state = json!({"model": "scripted", "reasoning": { "x": details }});
    let mut stored =
        serde_json::from_value(json!({ "messages": messages, "state": state })).unwrap();
    bench.server.script([say("So.")]);
    bench.go_on("openrouter", &mut stored).await.unwrap();
    assert_eq!(replies(&bench.server.last())[0]["reasoning_details"], details);
}

#[tokio::test(flavor = "multi_thread")]
async fn claude_is_asked_to_cache_and_each_model_gets_its_name_for_the_limit() {
    let bench = Bench::new().await;
    let sent = async |name, model| {
        bench.server.script([say("So.")]);
        let agent = bench.agent(name).model(model).max_output(99);
        bench.run(&agent, &mut Conversation::new()).await.unwrap();
        let last = bench.server.last();
        let fields =
            [&last["cache_control"]["type"], &last["max_tokens"], &last["max_completion_tokens"]];
        json!([fields[0], fields[1], fields[2], bench.server.chats().len()])
    };
    let claude = "anthropic/claude-sonnet-4.5";
    assert_eq!(sent("openrouter", claude).await, json!(["ephemeral", 99, null, 1]));
    assert_eq!(sent("mine", claude).await, json!(["ephemeral", 99, null, 1]));
    assert_eq!(sent("openrouter", "openai/gpt-5").await, json!([null, 99, null, 1]));
    assert_eq!(sent("mine", "gpt-5.1").await, json!([null, null, 99, 1]));
    assert_eq!(sent("mine", "gpt-oss").await, json!([null, 99, null, 1]));

    bench.server.refuse_if(|request| {
        let words = "'max_tokens' is not supported. Use 'max_completion_tokens' instead.";
        let old_limit = request.get("max_tokens").map(|_| refusal(words));
        old_limit.or(request.get("cache_control").map(|_| refusal("unknown field")))
    });
    assert_eq!(sent("mine", "our-deployment").await, json!([null, null, 99, 2]));
    assert_eq!(sent("mine", claude).await, json!([null, null, 99, 3]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_thought_raises_the_default_limit_but_not_the_users() {
    let bench = Bench::new().await;
    bench.server.describe_model(json!({"top_provider": {"max_completion_tokens": 100_000}}));
    let cut = send(&[delta(json!({"reasoning": "and so on"})), finish("length")]);
    let limits = || -> Value {
        let bodies =
            bench.server.chats().into_iter().map(|chat| chat.body.parse::<Value>().unwrap());
        bodies.map(|body| body["max_tokens"].clone()).collect()
    };
    bench.ask("openrouter", vec![cut.clone(), shell("true"), say("So.")]).await.unwrap();
    assert_eq!(limits(), json!([16_384, 65_536, 65_536]));
    assert_eq!(bench.take_spent().len(), 3);

    let error = bench.ask("openrouter", vec![cut.clone()]).await.unwrap_err();
    assert_eq!((error.kind, limits()), (ErrorKind::Failed, json!([16_384, 65_536, 100_000])));
    bench.server.script([cut]);
    let capped = bench.agent("openrouter").max_output(500);
    bench.run(&capped, &mut Conversation::new()).await.unwrap_err();
    assert_eq!(limits(), json!([500]));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_really_charged_is_counted() {
    let bench = Bench::new().await;
    let (usual, upstream) = (Usage::tokens(50, 5), json!({"upstream_inference_cost": 0.036}));
    let costing = |dollars| usual.with_cost(Usd::from_dollars(dollars));
    for (mut usage, expected) in [
        (json!({"cost": 0.002, "is_byok": true, "cost_details": upstream}), costing(0.038)),
        (json!({"cost": 0.036, "is_byok": false, "cost_details": upstream}), costing(0.036)),
        (json!({"cost": 0, "is_byok": true}), usual),
        (json!({"prompt_cache_hit_tokens": 30, "total_tokens": 55}), usual.with_cached(30)),
        (json!({"total_tokens": 155}), Usage::tokens(50, 105)),
    ] {
        (usage["prompt_tokens"], usage["completion_tokens"]) = (50.into(), 5.into());
        let chunks = [delta(json!({"content": "So."})), finish("stop"), json!({ "usage": usage })];
        bench.ask("openrouter", vec![send(&chunks)]).await.unwrap();
        assert_eq!(bench.take_spent(), [expected], "{usage}");
    }
}
