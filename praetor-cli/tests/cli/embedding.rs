//! The runtime as a library: sessions, prompts, events and hooks.

use praetor_cli::Praetor;
use praetor_core::turn::Phase;
use praetor_core::turn::layers::Metrics;
use praetor_core::{Cancel, EventKind, Source, Status, Task};
use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn sessions_have_their_own_conversation_and_settings() {
    let project = Project::new();
    let runtime = project.runtime(&[]);
    let agent = Scripted::new(|asked| format!("echo | tee -a {}", asked.task));
    runtime.register("custom", agent.clone()).unwrap();
    assert!(runtime.register("custom", agent.clone()).is_err());
    assert!(runtime.open_session("absent").await.is_err());
    let mut patient = runtime.settings().clone();
    patient.set("retry", "1").unwrap();
    let one = runtime.open_session("custom").await.unwrap();
    let other = runtime.open_session_with("custom", patient).await.unwrap();

    let twice =
        |id: &str| Task::new(id, "Twice.").unwrap().verify(format!("test $(wc -l < {id}) = 2"));
    let (a, b) = tokio::join!(one.submit(twice("a")), other.submit(twice("b")));
    assert_eq!((a.unwrap().status, b.unwrap().status), (Status::Failed, Status::Done));
    one.submit(Task::new("c", "Once.").unwrap()).await.unwrap();
    assert_eq!(agent.turns("c")[0].messages, 3);
    assert!(!format!("{:?}", other.conversation()).contains("Once."));
    assert_eq!(project.shell("ls | xargs"), "README.md b c\n");
}

#[tokio::test]
async fn every_phase_of_a_turn_is_an_event_and_is_stored() {
    let project = Project::new();
    let runtime = project.runtime(&[("agent", "custom")]);
    runtime.register("custom", Scripted::new(|_| "true")).unwrap();
    let source = Source::tasks("mine", [Task::new("a", "Go.").unwrap()]).unwrap();
    let mut events = runtime.subscribe();
    runtime.run(&source).await.unwrap();
    let live = std::iter::from_fn(|| events.try_next()).filter(|event| event.task.is_some());
    let live: Vec<_> = live.map(|event| event.kind).collect();
    let stored = runtime.history(&source, "a").unwrap().events;
    assert_eq!(stored.into_iter().map(|event| event.kind).collect::<Vec<_>>(), live);
    let phases = live.iter().filter_map(|kind| match kind {
        EventKind::Phase { phase, .. } => Some(*phase),
        _ => None,
    });
    use Phase::*;
    assert_eq!(
        phases.collect::<Vec<_>>(),
        [Accept, Prepare, Preflight, Stream, Handle, Execute, Persist, Finalize]
    );
}

#[tokio::test]
async fn the_prompt_holds_the_context_the_task_its_files_and_the_rules() {
    let project = Project::new();
    project.write("notes.txt", "A note.\n");
    project.commit();
    project.write(".praetor/context.md", "Use tabs.\n");
    let task = json!({"body": "Fix it.", "context_files": ["notes.txt"], "verify": "true", "acceptance": ["It works"]});
    project.task("a", task);
    project.task("b", json!({"context_files": "absent.txt"}));
    let agent = Scripted::new(|_| "true");
    let summary = project.run_with(&agent, LANDING).await;
    insta::assert_snapshot!(agent.turns("a")[0].prompt);
    assert!(
        summary.tasks[1].reason.as_ref().unwrap().contains("absent.txt")
            && agent.turns("b").is_empty()
    );
}

#[tokio::test]
async fn a_prompt_of_2_mb_arrives_whole_and_one_past_the_limit_starts_no_agent() {
    let project = Project::new();
    let body = "語 0123456789 ".repeat(140_000) + "END";
    project.write("huge.txt", vec![b'x'; 7 << 20]);
    project.task("fits", json!({"body": body}));
    project.task("over", json!({"body": body, "context_files": "huge.txt"}));
    let agent = Scripted::new(|_| "true");
    let summary = project.run_with(&agent, LANDING).await;
    assert!(agent.turns("fits")[0].prompt.contains(&body) && agent.turns("over").is_empty());
    assert!(summary.tasks[1].reason.as_ref().unwrap().contains("limit of 8 MiB"));
}

#[tokio::test]
async fn an_agent_that_panics_fails_its_own_task_only() {
    let project = Project::new();
    project.task("a", json!({}));
    project.task("b", json!({}));
    project
        .run_with(
            &Scripted::new(|asked| if asked.task == "a" { panic!("on purpose") } else { "true" }),
            LANDING,
        )
        .await;
    assert_eq!(project.statuses(), "a=failed b=done");
}

#[test]
fn the_projects_script_runs_before_a_phase_and_a_broken_one_stops_the_run() {
    let project = Project::new();
    project.task("allowed", json!({"agent": "mock"}));
    project.task("denied", json!({"agent": "mock"}));
    project.write(".praetor/hooks.ts", "\nconst x: number = ;\n");
    project.praetor(&["run"]).exits(1).says(".praetor/hooks.ts:2:");
    let hook = r#"hooks.before("turn.stream", (ctx: any) => { if (ctx.task.id === "denied") throw new Error("not today") });"#;
    project.write(".praetor/hooks.ts", hook);
    project.praetor(&["run"]).exits(3).says("not today");
    assert_eq!(project.statuses(), "allowed=done denied=failed");
}

const VETO: &str = r#"hooks.before("task.merge", (ctx) => {
    if (ctx.task.id === "vetoed") throw new Error("not on a Friday");
});"#;

#[tokio::test]
async fn the_commands_runtime_obeys_the_scripts_merge_veto() {
    let project = Project::new();
    project.write(".praetor/hooks.ts", VETO);
    project.task("allowed", json!({"agent": "custom"}));
    project.task("vetoed", json!({"agent": "custom"}));
    let (agent, metrics) = (Scripted::new(|it| format!("touch {}", it.task)), Metrics::default());
    let praetor = Praetor::new().agent("custom", agent).layer(metrics.clone());
    let runtime = praetor.runtime_with(project.embedded(), LANDING, Cancel::new()).unwrap();
    let summary = runtime.run(&Source::queue()).await.unwrap();
    assert_eq!(project.statuses(), "allowed=done vetoed=merge_failed");
    assert!(summary.tasks[1].reason.as_ref().unwrap().contains("not on a Friday"));
    assert_eq!((project.merges().as_str(), metrics.totals().requests), ("allowed", 2));

    project.write(".praetor/hooks.ts", "\nconst x: number = ;\n");
    let broken = praetor.runtime(project.embedded()).err().unwrap();
    assert_eq!(broken.place().unwrap().line, 2);
}

#[tokio::test]
async fn the_commands_runtime_has_the_agents_that_the_settings_declare() {
    let project = Project::new();
    project.settings("[programs.toucher]\ncommand = ['sh', '-c', 'cat > /dev/null; touch made']");
    project.task("a", json!({"agent": "toucher", "verify": "test -e made"}));
    let runtime = Praetor::new().runtime(project.embedded()).unwrap();
    assert_eq!(runtime.run(&Source::queue()).await.unwrap().tasks[0].status, Status::Done);

    let clashing = Praetor::new().agent("toucher", Scripted::new(|_| "true"));
    let clash = clashing.runtime(project.embedded()).err().unwrap();
    assert!(clash.place().unwrap().path.ends_with("config.toml"), "{clash}");
}
