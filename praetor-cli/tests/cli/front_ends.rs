//! What core publishes for a front end.

use std::error::Error as _;
use std::time::Duration;

use praetor_cli::Praetor;
use praetor_core::settings::Origin;
use praetor_core::turn::{Usage, Usd};
use praetor_core::{Cancel, Event, Priority, RunOutcome, Source, Task, Urgency};
use serde_json::{Value, json};

use crate::fixture::*;

#[tokio::test]
async fn a_summary_says_how_the_run_ended() {
    let (manual, budget) = (&[("max-parallel", "2")][..], &[("run-cost-budget-usd", "1")][..]);
    for (first, has_child, flags, outcome, is_success) in [
        ("touch a", false, manual, RunOutcome::Finished, true),
        ("touch a", true, manual, RunOutcome::Waiting, true),
        ("true", false, manual, RunOutcome::Failed, false),
        ("true", true, manual, RunOutcome::Stuck, false),
        ("touch a", true, budget, RunOutcome::OutOfBudget, false),
    ] {
        let project = Project::new();
        project.task("a", json!({"verify": "test -e a"}));
        if has_child {
            project.task("b", json!({"depends_on": ["a"]}));
        }
        let dollar = Usage::tokens(1, 1).with_cost(Usd::from_dollars(1.0));
        let ended = project.run_with(&Scripted::new(move |_| first).spending(dollar), flags).await;
        assert_eq!((ended.outcome(), ended.outcome().is_success()), (outcome, is_success));
    }

    let (project, cancel) = (Project::new(), Cancel::new());
    project.task("a", json!({"run": "true"}));
    cancel.request(Urgency::Drain);
    let runtime = Praetor::new().runtime_with(project.embedded(), &[], cancel).unwrap();
    assert_eq!(runtime.run(&Source::queue()).await.unwrap().outcome(), RunOutcome::Interrupted);
}

#[tokio::test]
async fn events_serialize_as_the_command_prints_them_and_resume_from_any_number() {
    let project = Project::new();
    project.task("a", json!({"verify": "true"}));
    let agent = Scripted::new(|_| "touch a").spending(Usage::tokens(5, 7));
    let runtime = project.runtime_of(&[("agent", &agent)], LANDING);
    let mut subscribed = runtime.subscribe();
    let mine = Source::tasks("mine", [Task::new("b", "").unwrap().run("false")]).unwrap();
    runtime.run(&Source::queue()).await.unwrap();
    runtime.run(&mine).await.unwrap();

    let live: Vec<_> = std::iter::from_fn(|| subscribed.try_next()).collect();
    let printed = project.ok(&["events"]).stdout;
    let lines: Vec<Value> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(json!(live), json!(lines));
    for (line, event) in printed.lines().zip(&live) {
        let read: Event = serde_json::from_str(line).unwrap();
        assert_eq!(
            (&read.kind, serde_json::to_string(&read).unwrap().as_str()),
            (&event.kind, line)
        );
    }
    let source_of = |id| &live.iter().find(|it| it.task.as_deref() == Some(id)).unwrap().source;
    assert_eq!((source_of("a").as_str(), source_of("b").as_str()), ("queue", mine.name()));

    let other = project.runtime(&[]);
    for (index, event) in live.iter().enumerate() {
        assert_eq!(json!(other.events_after(event.seq).unwrap()), json!(lines[index + 1..]));
    }
    assert!(other.events_after(u64::MAX).unwrap().is_empty());
}

#[test]
fn settings_can_be_read_with_their_origin() {
    let project = Project::new();
    project.write(".praetor/config.toml", "retry = 7");
    let flags = [("ollama-model", "small")];
    let runtime = Praetor::new().runtime_with(project.embedded(), &flags, Cancel::new()).unwrap();
    let settings = runtime.settings();
    assert_eq!(settings.count(&settings.key("retry").unwrap()), 7);
    let all = settings.effective();
    for (name, value, origin) in [
        ("retry", "7", Origin::Repository),
        ("ollama-model", "small", Origin::Flag),
        ("codex-bin", "no-codex", Origin::User),
        ("push", "false", Origin::Default),
    ] {
        let setting = all.iter().find(|setting| setting.key.name == name).unwrap();
        assert_eq!((setting.value.as_str(), setting.origin), (value, origin));
    }
}

#[test]
fn a_task_gives_back_the_fields_that_it_was_made_with() {
    let fields = json!({
        "id": "a", "body": "Do it.", "depends_on": ["b"], "priority": "high", "verify": "make test",
        "agent": "one", "model": "large", "retry": 2, "env": {"NAME": "value"}, "paths": ["src"],
        "protect": ["tests"], "timeout": "90s", "created": "2026-01-31T22:00:00Z",
    });
    let task = Task::from_json(&fields).unwrap();
    assert_eq!((task.body(), task.get_priority()), ("Do it.", Priority::High));
    assert_eq!(
        [task.get_depends_on(), task.get_touches(), task.get_protect()],
        [["b"], ["src"], ["tests"]]
    );
    assert_eq!(
        [task.get_verify(), task.get_agent(), task.get_model(), task.get_run()],
        [Some("make test"), Some("one"), Some("large"), None]
    );
    assert_eq!((task.get_retry(), task.get_timeout()), (Some(2), Some(Duration::from_secs(90))));
    assert_eq!(
        (task.get_env()["NAME"].as_str(), task.created().as_deref()),
        ("value", Some("2026-01-31T22:00:00Z"))
    );
}

#[test]
fn an_error_keeps_its_cause() {
    let project = Project::empty();
    project.write(".praetor", "a file, where a folder must go");
    let error = project.runtime(&[]).init().unwrap_err().clone();
    let cause = error.source().unwrap().downcast_ref::<std::io::Error>().unwrap();
    assert!(cause.raw_os_error().is_some() && error.message().ends_with(&cause.to_string()));
    assert!(Task::new("../a", "").unwrap_err().source().is_none());
}
