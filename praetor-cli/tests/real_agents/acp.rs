//! The programs that speak the Agent Client Protocol.

use std::sync::Arc;

use praetor_core::turn::{
    Agent, Command, ErrorKind, Launcher, Tool, ToolRules, ToolSpec, TurnBuilder, async_trait,
};
use serde_json::{Value, json};

use crate::api_key::RANSACK;
use crate::library::Bench;
use crate::prompts::words;
use crate::rig::{KEY, Mode, Rig};
use crate::server::Step::{Answer, Call, Finish};
use crate::server::{Step, cue, shell};

in_modes!(acp:
    it_lands_a_task_after_feedback_and_never_sees_the_key,
    a_lost_conversation_is_told_again,
    it_calls_the_turns_tools_and_no_barred_one,
    a_long_prompt_arrives_whole_or_is_refused_before_starting,
    it_reviews,
);
in_modes!([gemini_key]: with_no_model_chosen_it_reaches_those_that_it_picks);

fn it_lands_a_task_after_feedback_and_never_sees_the_key(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write("CLAUDE.md", "rules-of-the-project");
    rig.write("ransack", RANSACK);
    rig.commit();
    let look = shell("sh ransack > found; git commit --allow-empty -m mine; echo $? > commit");
    let steps = vec![look, Finish, shell("echo done > work"), Finish];
    rig.scripted("a", json!({"verify": "test -e work", "retry": 1}), steps);
    rig.run(&["--model", "chosen-model"]).exits(0).omits(KEY);

    assert_eq!(rig.landed("work"), "done\n");
    assert_eq!(rig.landed("found"), "PATH=\nfound-1\n");
    assert_ne!(rig.landed("commit"), "0\n");
    let requests = rig.server.requests("a");
    assert_eq!(requests.len(), 4);
    for request in requests {
        assert_eq!(request.credential(), format!("{KEY}-{}", mode.program));
        assert!(format!("{}{}", request.path, request.body).contains("chosen-model"));
        assert!(request.body.contains("rules-of-the-project"));
    }
    assert_eq!(
        rig.shell("git ls-tree --name-only main | xargs"),
        "CLAUDE.md README.md commit found ransack work\n"
    );
    rig.ok(&["status"]).says(&format!("{} last signed in by api-key", mode.program));
}

fn a_lost_conversation_is_told_again(mode: Mode) {
    let rig = Rig::new(mode);
    let mut bench = Bench::new(&rig);
    let about = bench.tokio.block_on(bench.agent.describe(bench.reviewer.launcher()));
    let pinned = include_str!("../../../.ci/agents/package.json");
    assert!(pinned.contains(&format!("{:?}", about.version.unwrap())));

    assert_eq!(bench.play("task", vec![Finish]).unwrap(), "step_task_0_");
    assert_eq!(bench.heard.all("fragment").concat(), "step_task_0_");
    let forget = Command::shell(r#"cd && rm -rf .gemini .copilot .kimi-code .local"#);
    let forgotten = bench.tokio.block_on(bench.executor.launcher().output(forget, b""));
    assert!(forgotten.unwrap().status.success());
    assert_eq!(bench.play("feedback", vec![Finish]).unwrap(), "step_feedback_0_");

    let told = rig.server.transcript("feedback");
    assert!(told.contains(&cue("task")) && !told.contains("step_task_0_"));
}

struct LookUp;

#[async_trait]
impl Tool for LookUp {
    fn spec(&self) -> ToolSpec {
        let schema = json!({ "type": "object", "properties": { "word": { "type": "string" } } });
        ToolSpec::new("look_up", "Explains a word.", schema)
    }

    async fn call(&self, input: &Value, _: &dyn Launcher) -> Result<String, String> {
        Ok(format!("meaning-of-{}", input["word"].as_str().unwrap()))
    }
}

/// Calls of the program's own tools that write a file, and that run a command.
fn own_calls(mode: Mode, path: &str, command: &str) -> [Step; 2] {
    let command = json!({ "command": command });
    let (write, input, run) = match mode.program {
        "copilot" => ("create", json!({ "path": path, "file_text": "x" }), "bash"),
        "gemini" => {
            ("write_file", json!({ "file_path": path, "content": "x" }), "run_shell_command")
        }
        "kimi" => ("Write", json!({ "path": path, "content": "x" }), "Bash"),
        _ => ("write", json!({ "filePath": path, "content": "x" }), "bash"),
    };
    [Call(write, input), Call(run, command)]
}

fn it_calls_the_turns_tools_and_no_barred_one(mode: Mode) {
    let rig = Rig::new(mode);
    let mut bench = Bench::new(&rig);
    let tools: [Arc<dyn Tool>; 1] = [Arc::new(LookUp)];
    for (name, rules) in [
        ("a", ToolRules::default().allow("write").allow("look_up")),
        ("b", ToolRules::default().deny("write")),
    ] {
        let path = rig.path(&format!("written-{name}")).display().to_string();
        let [write, run] = own_calls(mode, &path, &format!("touch run-{name}"));
        let steps = vec![Call("look_up", json!({ "word": name })), write, run, Finish];
        let turn = TurnBuilder::new(cue(name)).tools(&tools).tool_rules(rules);
        bench.conversation = Default::default();
        assert!(bench.play_with(name, steps, turn).unwrap().ends_with(&format!("step_{name}_3_")));
        assert!(rig.server.transcript(name).contains(&format!("meaning-of-{name}")));
    }
    let list = bench.executor.launcher().output(Command::shell("echo run-* written-*"), b"");
    assert_eq!(
        String::from_utf8(bench.tokio.block_on(list).unwrap().stdout).unwrap(),
        "run-b written-a\n"
    );
    let calls = bench.heard.all("call");
    assert!(calls[..2] == ["look_up", "write"] && calls.last().unwrap() == "shell", "{calls:?}");
}

fn a_long_prompt_arrives_whole_or_is_refused_before_starting(mode: Mode) {
    let rig = Rig::new(mode);
    let mut bench = Bench::new(&rig);
    let longest = match mode.program {
        "copilot" => 26_200,
        "kimi" => 52_400,
        _ => 200_000,
    };
    let mut play = |name: &str, text: &str| {
        bench.conversation = Default::default();
        bench.play_with(name, vec![Finish], TurnBuilder::new(format!("/{} {text}", cue(name))))
    };
    play("fits", &words(longest)).unwrap();
    assert!(rig.server.transcript("fits").contains(&words(longest)));
    if longest < 200_000 {
        assert_eq!(play("two-mb", &words(200_000)).unwrap_err().kind, ErrorKind::Overflow);
        assert!(rig.server.requests("two-mb").is_empty());
    }
}

fn it_reviews(mode: Mode) {
    let rig = Rig::new(mode);
    rig.task("a", json!({"run": "echo done > work", "body": cue("review")}));
    let verdict = Answer(json!({"decision": "PASS", "reason": "fine", "hints": []}));
    rig.server.script("review", vec![shell("touch work || echo read-$((1+1))"), verdict]);
    rig.run(&["--review", "strict"]).exits(0);

    assert_eq!(rig.statuses(), "a=done");
    assert!(rig.server.transcript("review").contains("read-2"));
}

fn with_no_model_chosen_it_reaches_those_that_it_picks(mode: Mode) {
    let mut rig = Rig::new(mode);
    rig.set("GEMINI_MODEL", "");
    let mut bench = Bench::new(&rig);
    bench.play("a", vec![Finish]).unwrap();

    let paths = ["routing", "a"].map(|name| rig.server.requests(name).remove(0).path);
    assert!(paths.iter().all(|path| path.starts_with("/v1beta/models/gemini-")), "{paths:?}");
    assert_eq!(bench.heard.usage().total_tokens(), 110);
}
