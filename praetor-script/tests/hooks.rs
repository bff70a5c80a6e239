//! Scripts as their authors meet them.
#![cfg(test)]

use praetor_script::{Environment, Script, ScriptError};
use praetor_turn::{
    Agent, AgentError, Conversation, ErrorKind, Reply, Subject, Turn, TurnBuilder, async_trait,
};

struct Echo;

#[async_trait]
impl Agent for Echo {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        Ok(Reply::text(turn.prompt()))
    }
}

fn load(name: &str, text: impl AsRef<[u8]>) -> Result<Script, ScriptError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    Script::load(&folder.path().join(name))
}

async fn start(text: &str) -> Environment {
    load("hooks.ts", text).unwrap().instantiate().await.unwrap()
}

/// The prompt that reaches the agent.
async fn turn(hooks: &Environment, task: &str, attempt: u32) -> Result<String, AgentError> {
    let mut subject = Subject::default();
    subject.task = task.into();
    subject.title = "Title".into();
    subject.path = Some("tasks/a.md".into());
    subject.session = "session-01".into();
    subject.attempt = attempt;
    let mut conversation = Conversation::new();
    TurnBuilder::new("go").subject(subject).hooks(Some(hooks)).run(&Echo, &mut conversation).await
}

#[tokio::test]
async fn hooks_see_the_task_and_amend_the_prompt_in_order() {
    let hooks = start(
        r#"interface Context { prompt: string; [key: string]: any }
        hooks.before("turn.stream", (ctx: Context) => { ctx.prompt += ` ${ctx.scratch.note}`; });
        hooks.before("turn.stream", (ctx) => { ctx.prompt += " 漢\0\ud83d"; });
        hooks.before("turn.accept", async ({ task, session, attempt, scratch }) => {
            await null;
            scratch.note = [task.id, task.title, task.path, session, attempt].join();
        });"#,
    )
    .await;
    assert_eq!(
        turn(&hooks, "a", 2).await.unwrap(),
        "go a,Title,tasks/a.md,session-01,2 漢\0\u{fffd}"
    );
}

const COUNTER: &str = r#"let turns = 0;
    hooks.before("turn.prepare", (ctx) => {
        ctx.scratch.n = (ctx.scratch.n ?? 0) + 1;
        ctx.prompt = `${ctx.scratch.n} of ${++turns}`;
    });"#;

#[tokio::test]
async fn scratch_lasts_for_the_task() {
    let hooks = start(COUNTER).await;
    for (task, attempt, seen) in
        [("a", 1, "1 of 1"), ("a", 2, "2 of 2"), ("a", 1, "1 of 3"), ("b", 1, "1 of 4")]
    {
        assert_eq!(turn(&hooks, task, attempt).await.unwrap(), seen);
    }
}

#[tokio::test]
async fn sessions_share_nothing() {
    let script = load("hooks.js", COUNTER).unwrap();
    let (one, two) = (script.instantiate().await.unwrap(), script.instantiate().await.unwrap());
    assert_eq!(turn(&one, "a", 1).await.unwrap(), "1 of 1");
    assert_eq!(turn(&two, "a", 1).await.unwrap(), "1 of 1");
}

#[tokio::test]
async fn a_failure_names_the_typescript_line() {
    for (body, line, cause) in [
        (r#"throw new Error("no " + ctx.task.id)"#, 5, "Error: no a"),
        (r#"await 0; throw new RangeError("late")"#, 5, "RangeError: late"),
        (r#"throw "bare""#, 4, "bare"),
        ("ctx.prompt = 5", 5, "must be a string"),
        (r#"ctx.promt = "x""#, 5, "not extensible"),
        (r#"hooks.before("turn.stream", () => {})"#, 5, "only while the script loads"),
    ] {
        let text = format!(
            "\u{feff}type A = {{\r\n  a: 1\r\n}};\r\n\
             hooks.before(\"turn.stream\", async (ctx: any) => {{\r\n  {body};\r\n}});"
        );
        let error = turn(&start(&text).await, "a", 1).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Hook);
        assert!(error.message.contains(&format!("hooks.ts:{line}:")), "{error}");
        assert!(error.message.contains(cause), "{error}");
    }
}

/// Runs `body` for one task, and shows that the next task is served all the same.
async fn survives(body: &str, cause: &str) {
    let text = format!(
        r#"const kept = [];
        hooks.before("turn.stream", async (ctx) => {{
            if (ctx.task.id == "bad") {{ {body} }}
            await 0;
            ctx.prompt = "x".repeat(1 << 20).slice(0, 2);
        }});"#
    );
    let hooks = start(&text).await;
    let error = turn(&hooks, "bad", 1).await.unwrap_err();
    assert!(error.kind == ErrorKind::Hook && error.message.contains(cause), "{body}: {error}");
    assert_eq!(turn(&hooks, "good", 1).await.unwrap(), "xx");
}

#[tokio::test]
async fn a_runaway_hook_fails_only_its_own_turn() {
    tokio::join!(
        survives("for (;;) try { for (;;); } catch {}", "more than 5 s"),
        survives("for (;;) await 0;", "more than 5 s"),
        survives("const f = () => void Promise.resolve().then(f); await new Promise(f);", "5 s"),
        survives("await new Promise(() => {});", "never settles"),
        survives("const down = () => down() + 1; down();", "stack"),
        survives("for (;;) kept.push(new Uint8Array(1 << 20));", "64 MiB"),
        survives("for (;;) kept.push(new Array(500).fill(0));", "64 MiB"),
    );
}

#[test]
fn syntax_errors_have_a_position() {
    for (name, text, position) in [
        ("hooks.ts", "const a: number = 1;\nconst b = ;", (2, 11)),
        ("hooks.ts", "\n  enum Colour { Red }", (2, 3)),
        ("hooks.js", "\n\nconst b = ;", (3, 11)),
    ] {
        let error = load(name, text).unwrap_err();
        assert!(error.path().ends_with(name));
        assert_eq!(error.position(), Some(position), "{error}");
        let (line, column) = position;
        assert!(error.to_string().ends_with(&format!(":{line}:{column}: {}", error.message())));
    }
}

#[test]
fn a_file_that_is_no_script_is_an_error() {
    let message = |text: &[u8]| load("hooks.js", text).unwrap_err().message().to_owned();
    assert!(message(b"\xff\xfe").contains("UTF-8"));
    assert!(message(b"1;\0").contains("SyntaxError"));
    assert!(message(&vec![b' '; 2 << 20]).contains("1 MiB"));
    assert!(load("hooks.ts", "[".repeat(5000)).is_err());
    assert!(Script::load("/no/such/hooks.ts".as_ref()).unwrap_err().message().contains("read"));
}

#[tokio::test]
async fn an_unknown_point_lists_the_known_ones() {
    let script = load("hooks.ts", "\nhooks.before(\"turn.steam\", () => {});").unwrap();
    let error = script.instantiate().await.unwrap_err();
    assert_eq!(error.position().map(|(line, _)| line), Some(2));
    assert!(error.message().contains("turn.steam") && error.message().contains("turn.finalize"));
}
