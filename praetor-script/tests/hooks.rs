//! Scripts as their authors meet them.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use praetor_script::{Environment, Limits, Script, ScriptError};
use praetor_turn::conformance::Folder;
use praetor_turn::{
    Agent, AgentError, Conversation, ErrorKind, MemoryJournal, Reply, Subject, Turn, TurnBuilder,
    async_trait,
};

struct Echo;

#[async_trait]
impl Agent for Echo {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        Ok(Reply::text(turn.prompt()))
    }
}

/// Loads the first of these files, from a folder that is gone afterwards.
fn load_all(files: &[(&str, &[u8])]) -> Result<Script, ScriptError> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join("own").join(name);
    std::fs::create_dir_all(path("lib")).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(path(name), text).unwrap());
    Script::load(&path(files[0].0), Limits::default().time(Duration::from_secs(2)))
}

fn load(name: &str, text: impl AsRef<[u8]>) -> Result<Script, ScriptError> {
    load_all(&[(name, text.as_ref())])
}

fn start(text: &str) -> Environment {
    load("hooks.ts", text).unwrap().instantiate()
}

/// The prompt that reaches the agent.
async fn turn(hooks: &Environment, task: &str, attempt: u32) -> Result<String, AgentError> {
    turn_with(hooks, task, attempt, &Arc::default()).await
}

/// The same with a given journal, in a new folder.
async fn turn_with(
    hooks: &Environment,
    task: &str,
    attempt: u32,
    journal: &Arc<MemoryJournal>,
) -> Result<String, AgentError> {
    let mut subject = Subject::default();
    subject.task = task.into();
    subject.title = "Title".into();
    subject.path = Some("tasks/a.md".into());
    subject.session = "session-01".into();
    (subject.attempt, subject.retries) = (attempt, attempt - 1);
    let (folder, mut conversation) = (tempfile::tempdir().unwrap(), Conversation::new());
    let place = Folder::new(folder.path());
    let turn = TurnBuilder::new("go").subject(subject).hooks(Some(hooks)).sandbox(&place);
    turn.journal(journal.clone()).run(&Echo, &mut conversation).await
}

/// A script whose one hook makes the prompt of what `body` returns.
fn computing(body: &str) -> Environment {
    start(&format!(
        "hooks.before('turn.prepare', async (ctx) => {{ ctx.prompt = String(await (async () => {{ {body} }})()); }});"
    ))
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
    );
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
async fn scratch_goes_with_the_journal_and_globals_with_the_session() {
    let (one, two, journal) = (start(COUNTER), start(COUNTER), Arc::default());
    for (hooks, seen) in [(&one, "1 of 1"), (&one, "2 of 2"), (&two, "3 of 1")] {
        assert_eq!(turn_with(hooks, "a", 1, &journal).await.unwrap(), seen);
    }
    assert_eq!(turn(&one, "b", 1).await.unwrap(), "1 of 3");
}

#[tokio::test]
async fn sessions_share_nothing() {
    let script = load("hooks.js", COUNTER).unwrap();
    let (one, two) = (script.instantiate(), script.instantiate());
    assert_eq!(turn(&one, "a", 1).await.unwrap(), "1 of 1");
    assert_eq!(turn(&two, "a", 1).await.unwrap(), "1 of 1");
}

#[tokio::test]
async fn a_failure_names_the_typescript_line() {
    for (body, line, cause) in [
        (r#"throw new Error("no " + ctx.task.id)"#, 5, "Error: no a"),
        (r#"await 0; throw new RangeError("late")"#, 5, "RangeError: late"),
        (r#"throw "bare""#, 4, "bare"),
        ("await effects.read('absent')", 5, "cannot read absent"),
        ("await effects.shell('true', { timeot: 1 })", 5, "unknown field `timeot`"),
        ("await effects.shell([])", 5, "empty list"),
        ("await effects.shell('sleep 100', { timeout: 10 })", 5, "did not end within"),
        ("await effects.shell('true', { host: true })", 5, "script-host-effects"),
        ("await effects.sleep(-1)", 5, "a sleep lasts"),
        ("await import('./' + 'late.ts')", 4, "only while the script loads"),
        ("ctx.hold('why')", 5, "cannot be used"),
        ("ctx.scratch.seen = new Set()", 4, "JSON cannot hold"),
        ("ctx.prompt = 5", 5, "must be a string"),
        (r#"ctx.promt = "x""#, 5, "not extensible"),
        (r#"hooks.before("turn.stream", () => {})"#, 5, "only while the script loads"),
    ] {
        let text = format!(
            "\u{feff}type A = {{\r\n  a: 1\r\n}};\r\n\
             hooks.before(\"turn.stream\", async (ctx: any) => {{\r\n  {body};\r\n}});"
        );
        let error = turn(&start(&text), "a", 1).await.unwrap_err();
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
    let hooks = start(&text);
    let error = turn(&hooks, "bad", 1).await.unwrap_err();
    assert!(error.kind == ErrorKind::Hook && error.message.contains(cause), "{body}: {error}");
    assert_eq!(turn(&hooks, "good", 1).await.unwrap(), "xx");
}

#[tokio::test]
async fn a_runaway_hook_fails_only_its_own_turn() {
    tokio::join!(
        survives("for (;;) try { for (;;); } catch {}", "more than 2s"),
        survives("for (;;) await 0;", "more than 2s"),
        survives("const f = () => void Promise.resolve().then(f); await new Promise(f);", "2s"),
        survives("for (;;) try { console.log(); } catch {}", "more than"),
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
    assert!(
        Script::load("/no/such/hooks.ts".as_ref(), Limits::default())
            .unwrap_err()
            .message()
            .contains("read")
    );
}

#[test]
fn a_fault_at_the_top_level_stops_the_load_and_fires_nothing() {
    for (text, cause) in [
        ("hooks.before('turn.steam', () => {})", "turn.finalize"),
        ("hooks.after('task.done')", "needs a function"),
        ("prompts.define('judge', () => '')", "executor, reviewer, planner"),
        ("tools.define('a.b', () => 1); tools.define('a_b', () => 1)", "both `a_b`"),
        ("tools.define('', () => 1)", "starts with a letter"),
        ("await effects.shell('touch x')", "shell(\"touch x\") cannot fire while"),
        ("new Date()", "now() cannot fire"),
        ("Math.random()", "random() cannot fire"),
        ("import 'node:fs'", "only relative paths"),
        ("import './absent'", "no such file"),
        ("import '../outside.ts'", "outside the script's own folder"),
    ] {
        let text = format!("\n{text};");
        let error = load_all(&[("hooks.ts", text.as_bytes()), ("../outside.ts", b"")]).unwrap_err();
        assert_eq!(error.position().map(|(line, _)| line), Some(2), "{error}");
        assert!(error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn imports_are_read_once_and_errors_point_into_them() {
    let main = "import { word } from './lib/a'; import { no } from './b.js';
        hooks.before('turn.prepare', (ctx) => { ctx.prompt = ctx.attempt > 1 ? no() : word; });";
    let files: [(_, &[u8]); 3] = [
        ("hooks.ts", main.as_bytes()),
        ("lib/a.ts", b"export { word } from '../b.ts';"),
        ("b.ts", b"export const word: string = 'far';\nexport const no = (): never => { throw new Error(); };"),
    ];
    let hooks = load_all(&files).unwrap().instantiate();
    assert_eq!(turn(&hooks, "a", 1).await.unwrap(), "far");
    assert!(turn(&hooks, "a", 2).await.unwrap_err().message.contains("b.ts:2:"));
    let error = load_all(&[files[0], files[1], ("b.ts", b"\n\nlet = = ;")]).unwrap_err();
    assert!(error.to_string().contains("b.ts:3:"), "{error}");
}

#[tokio::test]
async fn effects_give_their_results() {
    for (body, result) in [
        ("return effects.shell(['echo', '$HOME; *'])", "$HOME; *\n"),
        (
            "return effects.shell('cat; echo $A >&2; exit 3', { stdin: 'in ', env: { A: 'a' } })",
            "in a\n[exit code 3]",
        ),
        (
            "await effects.write('-a/b', '語'); return await load('-a/b') + await effects.read('-a/b')",
            "語語",
        ),
        ("await effects.sleep(2100); for (let n = 0; n < 1e5; n++); return 'rested'", "rested"),
        (
            "return [new Date(0).toISOString(), new Date() instanceof Date, Date.now() > 1e12]",
            "1970-01-01T00:00:00.000Z,true,true",
        ),
        (
            "return new Set(Array.from({ length: 999 }, () => Math.floor(Math.random() * 10))).size",
            "10",
        ),
        (
            "return [typeof performance, typeof setTimeout, typeof require]",
            "undefined,undefined,undefined",
        ),
    ] {
        assert_eq!(turn(&computing(body), "a", 1).await.unwrap(), result);
    }
}

#[tokio::test]
async fn the_clock_and_chance_replay_and_a_new_workspace_gets_its_files_back() {
    let body = "await effects.write('note', 'kept'); await effects.sleep(5);
        const seen = [Date.now(), +new (new Date().constructor)(), Math.random(), await effects.shell('echo $$')];
        if (ctx.attempt == 2 && await load('note') != 'kept') throw new Error('lost');
        return seen";
    let journal = Arc::default();
    let first = turn_with(&computing(body), "a", 1, &journal).await.unwrap();
    assert_eq!(turn_with(&computing(body), "a", 2, &journal).await.unwrap(), first);
    let other = turn(&computing(body), "a", 1).await.unwrap();
    assert!(first.split(',').zip(other.split(',')).all(|(one, two)| one != two), "{first} {other}");
}

#[tokio::test]
async fn another_effect_on_replay_is_an_error_that_names_both() {
    let (hooks, journal) =
        (computing("return effects.shell(`echo ${ctx.attempt}`)"), Arc::default());
    turn_with(&hooks, "a", 1, &journal).await.unwrap();
    let error = turn_with(&hooks, "a", 2, &journal).await.unwrap_err().message;
    assert!(error.contains(r#"shell("echo 1"), but now asks for shell("echo 2")"#), "{error}");
}

/// What comes first, what opens a level, the middle, and what closes a level.
const NESTINGS: [(&str, &str, &str, &str); 24] = [
    ("x = ", "(", "1", ")"),
    ("x = ", "[", "1", "]"),
    ("x = ", "{a:", "1", "}"),
    ("", "{", "", "}"),
    ("x = ", "!", "1", ""),
    ("x = ", "", "1", "+1"),
    ("x = ", "1**", "1", ""),
    ("x = ", "a=>", "1", ""),
    ("x = ", "a?1:", "1", ""),
    ("x = ", "`${", "1", "}`"),
    ("x = ", "", "a", ".a"),
    ("x = ", "", "a", "?.a"),
    ("x = ", "", "a", "()"),
    ("x = ", "", "a", "!"),
    ("x = ", "new ", "a", ""),
    ("x = ", "async(a=", "1", ")"),
    ("x = ", "class{a(){x=", "1", "}}"),
    ("", "if(a);else ", ";", ""),
    ("let ", "[", "a", "]=1"),
    ("type A = ", "A<", "A", ">"),
    ("type A = ", "()=>", "A", ""),
    ("type A = ", "", "A", "[]"),
    ("type A = ", "", "A", ".A"),
    ("declare ", "namespace a{", "", "}"),
];

#[test]
fn deep_nesting_of_any_kind_is_refused_at_the_limit_with_its_place() {
    for (start, open, middle, close) in NESTINGS {
        let longest = ((1 << 20) - 100) / (open.len() + close.len());
        for depth in [2100, longest] {
            let text = format!("\n{start}{}{middle}{}", open.repeat(depth), close.repeat(depth));
            let files =
                [("hooks.ts", &b"import './lib/deep'"[..]), ("lib/deep.ts", text.as_bytes())];
            let error = load_all(&files).unwrap_err();
            assert!(error.message().contains("the limit of"), "{open}{close} {depth}: {error}");
            assert!(error.path().ends_with("deep.ts"), "{open}{close} {depth}: {error}");
            assert_eq!(error.position().unwrap().0, 2, "{open}{close} {depth}: {error}");
        }
    }
    let error = load("hooks.js", "[".repeat(1 << 20)).unwrap_err();
    assert!(error.message().contains("limit of 2000 levels"), "{error}");
}

#[test]
fn nesting_below_the_limit_loads_and_brackets_in_text_do_not_count() {
    let (open, close, many) = ("(".repeat(100), ")".repeat(100), "[".repeat(5000));
    let sum = "+1".repeat(1900);
    let text = format!("{open}1{close}; 1{sum}; '{many}'; `{many}`; /{many}]/; // {many}");
    load("hooks.ts", text).unwrap();
}

#[tokio::test]
async fn deep_nesting_at_run_time_fails_one_call() {
    let deep = |wrap: &str, first: &str, then: &str| {
        format!("let a: any = {first}; for (let i = 0; i < 50000; i++) a = {wrap}; {then}")
    };
    let bodies = [
        deep("[a]", "[]", "ctx.scratch.a = a"),
        deep("[a]", "[]", "a.flat(Infinity)"),
        deep("[a]", "[]", "throw a"),
        deep("new Proxy(a, {})", "{}", "a.b"),
        deep("a.bind(null)", "() => 1", "a()"),
        "JSON.parse('['.repeat(1e6))".into(),
        "eval('('.repeat(1e6))".into(),
        "new RegExp('('.repeat(1e6))".into(),
        "new RegExp('(?:'.repeat(1e5) + ')'.repeat(1e5))".into(),
    ];
    for body in bodies {
        let hooks = start(&format!(
            "hooks.before('turn.stream', (ctx) => {{ if (ctx.task.id == 'deep') {{ {body} }} }});"
        ));
        assert!(turn(&hooks, "deep", 1).await.is_err(), "{body}");
        assert_eq!(turn(&hooks, "next", 1).await.unwrap(), "go", "{body}");
    }
}
