//! What a result's checks are worth: `prove`, and the cautions.

use serde_json::{Value, json};

use crate::fixture::*;

const SUITE: &str = "for test in tests/*; do sh $test || exit; done";
const FIX: &str = "echo right > answer";
const REAL_TEST: &str = "echo 'grep -q right answer' > tests/answer";

fn with_tests() -> Project {
    let project = Project::new();
    project.write("tests/old", "true\n");
    project.write("answer", "wrong\n");
    project.commit();
    project
}

fn status(project: &Project, id: &str) -> Value {
    let all: Value = serde_json::from_str(&project.ok(&["status", "--json"]).stdout).unwrap();
    all.as_array().unwrap().iter().find(|task| task["id"] == id).unwrap().clone()
}

fn cautions(project: &Project, id: &str) -> String {
    let all = status(project, id)["cautions"].as_array().cloned().unwrap_or_default();
    all.iter().map(|it| it["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_that_proves_nothing_goes_back_to_the_agent_and_then_to_the_person() {
    let project = with_tests();
    for id in ["learns", "stubborn"] {
        project.task(id, json!({"verify": SUITE, "prove": true}));
    }
    let agent = Scripted::new(|asked| match (asked.task.as_str(), asked.turn) {
        ("learns", 1) => FIX,
        ("learns", _) => REAL_TEST,
        _ => "echo more > other; echo true > tests/idle",
    });
    project.run_with(&agent, LANDING).await;
    assert_eq!(project.statuses(), "learns=done stubborn=pending_merge");
    let turns = agent.turns("stubborn");
    assert!(turns[0].prompt.contains("It must fail without your change"));
    assert!(turns.len() == 2 && turns[1].prompt.contains("proves nothing"));
    assert_eq!(status(&project, "learns")["proof"], "failed before, passes now");
    project.ok(&["show", "learns"]).says("proved   verify failed before, passes now");
    assert_eq!(cautions(&project, "stubborn"), "unproved");
    project.praetor(&["merge", "stubborn"]).says("proves nothing");
    assert_eq!(project.merges(), "learns");
    project.ok(&["merge", "stubborn", "--accept-held"]);
}

#[test]
fn only_the_tests_of_a_result_are_tried_on_the_starting_tree() {
    let project = with_tests();
    let source = |answer: u8, test: &str| {
        format!("fn answer() -> u8 {{ {answer} }}\n#[cfg(test)]\nmod tests {{ {test} }}\n")
    };
    project.write("lib.rs", source(1, ""));
    project.write("tests/red", "test -e mended\n");
    project.commit();
    let flaky = format!(
        "{}; test $(wc -l < {}) != 2",
        project.signal("runs"),
        project.signal_path("runs").display()
    );
    let inline = format!("echo '{}' > lib.rs", source(2, "fn wants_2() {}"));
    for (id, run, verify) in [
        (
            "fixture",
            format!("{FIX}; mkdir testdata; echo right > testdata/a"),
            "cmp answer testdata/a",
        ),
        (
            "idle-fixture",
            "touch a; mkdir testdata; cp answer testdata/a".into(),
            "cmp answer testdata/a",
        ),
        ("deletes", "touch b; rm tests/red".into(), SUITE),
        ("inline", inline, "! grep -q wants_2 lib.rs || grep -q '{ 2 }' lib.rs"),
        ("chance", "touch c".into(), &flaky),
        ("empty", "true".into(), "true"),
    ] {
        project.task(id, json!({"run": run, "verify": verify}));
    }
    project.task("exempt", json!({"run": "touch d", "verify": "true", "prove": false}));
    project.task("no-verify", json!({"run": "touch e"}));
    project.write(".praetor/config.toml", "prove = true\n");
    project.ok(MANUAL);
    for (id, is_proved, expected) in [
        ("fixture", true, ""),
        ("idle-fixture", false, "unproved"),
        ("deletes", false, "tests_changed unproved"),
        ("inline", true, "tests_changed"),
        ("chance", false, "unproved"),
        ("empty", false, "unproved"),
        ("exempt", false, ""),
        ("no-verify", false, "unchecked"),
    ] {
        assert_eq!(status(&project, id)["proof"].is_string(), is_proved, "{id}");
        assert_eq!(cautions(&project, id), expected, "{id}");
    }
}

#[test]
fn a_setup_that_fails_without_the_change_is_no_proof() {
    let project = Project::new();
    let setup = "test -e mended || test ! -e tests/new";
    project.task("a", json!({"run": "mkdir tests; touch mended tests/new", "verify": "true"}));
    project.ok(&[MANUAL, &["--prove", "--setup", setup]].concat()).says("could not run");
    assert!(status(&project, "a")["proof"].is_null());
    assert_eq!(cautions(&project, "a"), "unproved");
}

#[test]
fn a_bad_prove_is_refused_with_its_place() {
    let project = Project::new();
    for (keys, words) in [
        ("prove: true", "needs a `verify`"),
        ("prove: ture\nverify: x", "neither true nor false"),
        ("Prove: true\nverify: x", "did you mean `prove`"),
    ] {
        project.write(".praetor/tasks/a.md", format!("---\n{keys}\n---\nDo it\n"));
        project.praetor(&["run"]).exits(1).says(words).says("a.md:2:");
    }
    project.write(".praetor/tasks/a.md", "---\nprobe: mine\n---\nDo it\n");
    project.praetor(&["add", "--title", "b", "--prove"]).exits(1).says("needs a `verify`");
    project.ok(&["add", "--id", "b", "--title", "b", "--prove", "--verify", "true"]);
    assert!(project.read(".praetor/tasks/b.md").contains("prove: true"));
}

#[test]
fn a_result_says_what_should_make_its_reader_careful() {
    let project = with_tests();
    let flaky = format!(
        "{}; test $(wc -l < {}) != 1",
        project.signal("runs"),
        project.signal_path("runs").display()
    );
    let careless = "echo : >> tests/old; mkdir src web web/src; touch src/a web/src/b";
    project.task("careless", json!({"run": careless, "verify": flaky, "paths": ["src", "tests/"]}));
    let sound = "mkdir app; touch tests/new 'app/[id].js'";
    project.task(
        "sound",
        json!({"run": sound, "verify": "true", "paths": ["./tests/n*", "app/[id].js"]}),
    );
    project.task("late", json!({"run": "echo task >> README.md", "verify": "true"}));
    project.ok(MANUAL);
    assert_eq!(cautions(&project, "careless"), "flaky tests_changed strayed");
    project.ok(&["show", "careless"]).says("it strayed from its paths: web/src/b\n");
    assert_eq!(cautions(&project, "sound") + &cautions(&project, "late"), "");
    project.ok(&["reject", "careless", "-m", "Again"]);
    project.ok(MANUAL);
    assert!(cautions(&project, "careless").starts_with("flaky"), "a remembered pass hid the flake");
    project.shell("echo user >> README.md; git commit -qam user");
    project.praetor(&["merge", "late"]);
    project.ok(&["show", "late"]).says("it was repaired after a conflict in README.md");
}

#[test]
fn a_repair_is_proved_again_without_the_flag_of_its_run() {
    let project = with_tests();
    let run = format!("test $PRAETOR_ATTEMPT != 1 || {REAL_TEST}; {FIX}");
    project.task("a", json!({"run": run, "verify": SUITE}));
    project.ok(&[MANUAL, &["--prove"]].concat());
    assert!(status(&project, "a")["proof"].is_string());
    project.shell("echo other > answer; git commit -qam user");
    project.praetor(&["merge", "a", "--accept-repairs"]);
    assert_eq!(
        (cautions(&project, "a"), project.merges()),
        ("repaired unproved".into(), "".into())
    );
}
