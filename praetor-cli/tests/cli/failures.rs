//! Runs that survive their providers: retries, fallbacks, rate limits, time limits and stalls.

use std::time::{Duration, SystemTime};

use praetor_core::turn::ErrorKind::{self, Auth, Failed, RateLimit, Transient, Unavailable};
use praetor_core::{AgentError, Source};
use serde_json::json;

use crate::fixture::*;

const QUICK: &[(&str, &str)] =
    &[("max-parallel", "4"), ("merge-strategy", "auto"), ("provider-pause", "1ms")];

fn error(kind: ErrorKind) -> AgentError {
    AgentError::new(kind, "the provider said no")
}

fn limit(seconds: u64) -> AgentError {
    error(RateLimit).with_reset(SystemTime::now() + Duration::from_secs(seconds))
}

fn writer(name: &'static str) -> Scripted {
    Scripted::new(move |asked| format!("echo {name} | tee -a {}", asked.task))
}

#[tokio::test]
async fn a_passing_fault_is_retried_within_the_attempt() {
    for (faults, turns) in [(3, 4), (4, 5)] {
        let project = Project::new();
        project.task("a", json!({}));
        let agent = writer("x").failing(vec![error(Transient); faults]);
        project.run_with(&agent, QUICK).await;
        assert_eq!((project.statuses(), agent.turns("a").len()), ("a=done".into(), turns));
        assert_eq!(project.ok(&["show", "a"]).stdout.contains("Attempt 2"), faults == 4);
        project.ok(&["logs", "a"]).says("trying again in 2ms: the provider said no");
    }
}

#[tokio::test]
async fn each_class_of_failure_has_its_fallback_and_every_switch_is_announced() {
    let by_class = [("fallback-on-transient", "net"), ("fallback-on-auth", "key")];
    for (kind, more, expected) in [
        (Transient, None, Some("net")),
        (Auth, None, Some("key")),
        (Failed, None, None),
        (Failed, Some(("fallback", "any")), Some("any")),
        (Auth, Some(("fallbacks", "first=any")), Some("any")),
        (Auth, Some(("fallbacks", "net=any")), Some("key")),
    ] {
        let project = Project::new();
        project.task("a", json!({"model": "firsts-own"}));
        let first = writer("first").failing([error(kind)]);
        let [net, key, any, unused] = ["net", "key", "any", "unused"].map(writer);
        let team =
            [("first", &first), ("net", &net), ("key", &key), ("any", &any), ("unused", &unused)];
        let flags = [QUICK, &by_class, more.as_slice(), &[("provider-retries", "0")]].concat();
        project.run_team(&team, &flags).await;
        assert_eq!((first.probes(), net.probes(), unused.probes()), (1, 1, 0));
        let Some(name) = expected else {
            assert_eq!(project.statuses(), "a=failed");
            continue;
        };
        assert_eq!(project.landed("a"), format!("first\n{name}\n"));
        let stand_in = team.iter().find(|(other, _)| *other == name).unwrap().1;
        assert_eq!(
            (first.turns("a")[0].model.as_deref(), &stand_in.turns("a")[0].model),
            (Some("firsts-own"), &None)
        );
        project.ok(&["show", "a"]).says(&format!("{name} takes over from first ({})", kind.name()));
        assert!(project.shell("git log -1 main").contains(&format!("Praetor-Agent: {name}")));
    }
}

#[test]
fn an_agent_that_is_down_is_routed_around_only_if_there_is_a_fallback() {
    let project = Project::new();
    project.task("a", json!({}));
    project
        .praetor(&["run", "--fallback-on-auth", "mock"])
        .exits(1)
        .says("cannot find `no-claude`");
    project.praetor(&["run", "--fallback", "mokc"]).exits(2).says("did you mean `mock`?");
    project.write(".praetor/config.toml", "[fallbacks]\nclaude = ['codex', 'mokc']\n");
    project.praetor(&["run"]).exits(1).says("config.toml:2:1").says("did you mean `mock`?");
    project.write(".praetor/config.toml", "[fallbacks]\nclaude = ['codex', 'mock']\n");
    let ran = project.ok(&["run"]).says("codex cannot run: cannot find `no-codex`");
    ran.says("a: mock takes over from claude (unavailable)");
}

#[tokio::test]
async fn a_usage_limit_parks_its_provider_across_runs_and_costs_no_attempt() {
    let project = Project::new();
    project.task("a", json!({"priority": "high"}));
    project.task("b", json!({"agent": "other"}));
    project.task("c", json!({"depends_on": "b", "parallel_ok": false}));
    let (limited, other) = (writer("limited").failing([limit(86_400)]), writer("other"));
    let team = [("limited", &limited), ("other", &other)];
    for _ in 0..2 {
        let summary = project.run_team(&team, QUICK).await;
        assert!(
            summary.has_failures()
                && summary.halted.unwrap().1.contains("limited is rate limited until")
        );
        assert_eq!(project.statuses(), "a=pending b=done c=pending");
        assert_eq!((limited.turns("a").len(), limited.turns("c").len()), (1, 0));
    }
    let status = project.ok(&["status"]).says("limited is parked until 2");
    assert_eq!(status.stdout.matches("is rate limited until").count(), 2);

    project.ok(&["unpark"]);
    project.ok(&["status"]).omits("is rate limited");
    assert!(!project.run_team(&team, QUICK).await.has_failures());
    assert_eq!(project.landed("a"), "limited\nlimited\n");
    let resumed = &limited.turns("a")[1];
    assert!(resumed.prompt.contains("was interrupted") && resumed.messages > 1);
}

#[tokio::test]
async fn a_run_sits_out_a_limit_that_ends_soon_even_in_a_review() {
    let project = Project::new();
    project.task("a", json!({"review": "strict"}));
    let executor = writer("x").failing([limit(1)]);
    let judge = Scripted::new(|_| "echo PASS").failing([limit(1)]);
    let flags = [QUICK, &[("reviewer", "judge"), ("provider-retries", "0")]].concat();
    assert!(
        !project
            .run_team(&[("executor", &executor), ("judge", &judge)], &flags)
            .await
            .has_failures()
    );
    assert_eq!((executor.turns("a").len(), judge.turns("").len()), (2, 2));
}

#[tokio::test]
async fn a_parked_agents_work_goes_to_its_fallback() {
    let project = Project::new();
    project.task("a", json!({}));
    project.task("b", json!({"depends_on": "a"}));
    let (first, spare) = (writer("first").failing([limit(86_400)]), writer("spare"));
    project
        .run_team(
            &[("first", &first), ("spare", &spare)],
            &[QUICK, &[("fallback", "spare")]].concat(),
        )
        .await;
    assert_eq!(
        (project.landed("a"), project.landed("b")),
        ("first\nspare\n".into(), "spare\n".into())
    );
    project.ok(&["show", "b"]).says("spare takes over from first (rate_limit)");
}

#[tokio::test]
async fn a_capped_agent_leaves_its_sessions_to_others() {
    let project = Project::new();
    let lock = project.signal_path("lock");
    let wait = project.await_signal("other");
    let alone = format!(
        "mkdir {0} || echo RESULT: FAIL; {wait}; sleep 0.1; rmdir {0}; echo PASS",
        lock.display()
    );
    let (capped, signal) = (Scripted::new(move |_| alone.clone()), project.signal("other"));
    for id in ["a", "b", "c"] {
        project.task(id, json!({"priority": "high", "review": "lenient"}));
    }
    project.task("d", json!({"run": signal}));
    let flags = [("max-parallel", "2"), ("max-parallel-per-agent", "scripted=1")];
    assert!(!project.run_with(&capped, &flags).await.has_failures());
    assert!(capped.turns("").iter().all(|review| review.answer == "PASS\n"));
    project.praetor(&["run", "--max-parallel-per-agent", "mock=0"]).exits(2).says("1 or more");
}

#[test]
fn silence_trips_the_idle_limit_and_steady_output_does_not() {
    let project = Project::new();
    let steady = format!(
        "until [ -e {} ]; do echo; sleep 0.05; done",
        project.signal_path("stopped").display()
    );
    project
        .task("endless", json!({"run": "while :; do echo; sleep 0.05; done", "timeout": "300ms"}));
    project.task("silent", json!({"run": "echo kept > half; sleep 1000"}));
    project.task("steady", json!({"run": steady, "priority": "high"}));
    let run = project.start(&[MANUAL, &["--idle-timeout", "3s"]].concat());
    run.reached("[task_failed] silent");
    project.shell(&format!("sleep 0.5; {}", project.signal("stopped")));
    run.finish().exits(3).says("no sign of life for 3s").says("no answer within 300ms");
    assert_eq!(project.statuses(), "endless=failed silent=failed steady=pending_merge");
    project.ok(&["diff", "silent"]).says("+kept");
}

#[tokio::test]
async fn a_stall_brings_the_fallback_then_a_smaller_prompt_then_failure() {
    let project = Project::new();
    project.write("notes", "note\n".repeat(500));
    project.commit();
    project.task("stuck", json!({"verify": "false", "retry": 20, "context_files": "notes"}));
    project.task("slow", json!({"verify": "wc -l < slow; test $(wc -l < slow) = 5", "retry": 20}));
    let same = || {
        Scripted::new(|asked| {
            format!("echo >> {}; echo Tried again at 10:00:0{}", asked.task, asked.turn)
        })
    };
    let (first, spare) = (same(), same());
    let flags =
        [("stall-enabled", "true"), ("fallback", "spare"), ("executor-prompt-chars", "5000")];
    let summary =
        project.run_team(&[("first", &first), ("spare", &spare)], &[QUICK, &flags].concat()).await;
    assert_eq!(
        (project.statuses(), first.turns("slow").len()),
        ("slow=done stuck=failed".into(), 5)
    );
    assert!(summary.tasks[1].reason.as_ref().unwrap().starts_with("it has stalled"));
    let [whole, smaller] = &spare.turns("stuck")[..] else { panic!("{:?}", spare.turns("stuck")) };
    assert_eq!((first.turns("stuck").len(), whole.messages, smaller.messages), (3, 1, 1));
    assert!(
        whole.prompt.contains("note\nnote") && whole.prompt.contains("Attempt 1 was not accepted")
    );
    assert!(smaller.prompt.contains("Read the file notes.") && smaller.prompt.len() <= 2500);
}

#[tokio::test]
async fn a_lost_conversation_starts_anew_with_the_task_and_all_earlier_feedback() {
    let project = Project::new();
    project.write(".praetor/context.md", "Use tabs.");
    project
        .task("a", json!({"verify": "cat a; test $(wc -l < a) = 4", "retry": 1, "body": "Count."}));
    let agent = Scripted::new(|asked| format!("echo mark-{} | tee -a a", asked.turn));
    let paused = agent.clone().failing([error(Failed), limit(86_400)]);
    project.run_with(&paused, QUICK).await;
    project.shell(&format!(
        "echo damaged > {}/conversations/queue/a/conversation.json",
        project.state().display()
    ));
    project.ok(&["unpark"]);
    project.run_with(&agent, &[QUICK, &[("retry", "2")]].concat()).await;
    let turns = agent.turns("a");
    assert_eq!((turns[2].messages, project.statuses()), (1, "a=done".into()));
    assert!(
        ["Use tabs.", "Count.", "the provider said no"]
            .iter()
            .all(|text| turns[2].prompt.contains(text))
    );
}

#[tokio::test]
async fn a_tasks_tool_rules_bind_its_executor_and_not_its_reviewer() {
    let project = Project::new();
    project.task("a", json!({"denied_tools": "Bash", "review": "lenient"}));
    project.task("b", json!({"allowed_tools": ["read", "shell"]}));
    let agent = Scripted::new(|_| "echo PASS");
    project.run_with(&agent, QUICK).await;
    assert_eq!(["a", "b", ""].map(|task| agent.turns(task)[0].may_use_shell), [false, true, true]);
    project.task("c", json!({"denied_tools": ["Bash(rm:*)"]}));
    project.praetor(&["status"]).exits(1).says("patterns would not hold");
}

#[tokio::test]
async fn a_task_added_for_an_agent_that_is_down_waits_and_stops_nothing() {
    let project = Project::new();
    let late = project.path(".praetor/tasks/late.md");
    let adds = Scripted::new(move |_| {
        std::fs::write(&late, "---\nagent: down\n---\nGo.").unwrap();
        "true"
    });
    project.task("a", json!({}));
    let runtime = project
        .runtime_of(&[("adds", &adds), ("down", &writer("x").down(error(Unavailable)))], QUICK);
    let summary = runtime.run(&Source::queue()).await.unwrap();
    assert_eq!(
        (project.statuses(), summary.halted.map(|(_, why)| why)),
        ("a=done late=pending".into(), Some("the provider said no".into()))
    );
}
