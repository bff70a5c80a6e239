//! A runtime without hooks, in a project that has a script.

use std::sync::Arc;
use std::time::Duration;

use praetor_core::turn::{Recorder, TurnEvent};
use praetor_core::{ErrorKind, Merge, Runtime, Source, Status, Task};
use serde_json::json;

use crate::fixture::*;

const VETO: &str = r#"hooks.before("task.merge", () => { throw new Error("vetoed") });"#;

struct Unheard;

impl Recorder for Unheard {
    fn event(&self, _: TurnEvent<'_>) {}
}

#[tokio::test]
async fn every_way_to_land_is_refused_before_anything_changes() {
    for name in [".praetor/hooks.ts", ".praetor/hooks.js"] {
        let project = Project::new();
        project.task("waiting", json!({"run": "touch waiting"}));
        project.ok(MANUAL);
        project.task("fresh", json!({}));
        project.write(name, VETO);
        let (agent, queue) = (Scripted::new(|_| "touch made"), Source::queue());
        let runtime = project.runtime_of(&[("agent", &agent)], LANDING);
        let session = runtime.open_session("agent").await.unwrap();
        let log = project.ok(&["events"]).stdout;

        for refusal in [
            runtime.run(&queue).await.err(),
            runtime.merge(&queue, Merge::all()).await.err(),
            session.submit(Task::new("submitted", "Go.").unwrap()).await.err(),
            runtime.exec_in_sandbox("Go.", Arc::new(Unheard)).await.err(),
        ] {
            let refusal = refusal.unwrap();
            assert_eq!(refusal.kind(), ErrorKind::Unavailable);
            assert_eq!(refusal.place().unwrap().path, project.path(name));
            assert!(refusal.hint().unwrap().contains("ignore_script"));
        }
        let serving = runtime.serve(Duration::from_secs(1));
        let served = tokio::time::timeout(Duration::from_secs(60), serving).await.unwrap();
        assert_eq!(served.unwrap_err().place().unwrap().path, project.path(name));
        assert_eq!((project.ok(&["events"]).stdout, agent.probes()), (log, 0));
        assert_eq!(project.statuses(), "fresh=pending waiting=pending_merge");
        assert!(runtime.diff(&queue, "waiting").await.unwrap().contains("waiting"));
    }
}

#[tokio::test]
async fn a_runtime_that_is_told_to_ignore_the_script_lands() {
    let project = Project::new();
    project.task("a", json!({"run": "touch a"}));
    project.ok(MANUAL);
    project.write(".praetor/hooks.ts", VETO);
    let runtime = Runtime::builder(project.embedded()).ignore_script().build().unwrap();
    runtime.merge(&Source::queue(), Merge::all()).await.unwrap();
    assert_eq!(project.merges(), "a");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_script_that_appears_during_a_run_stops_it_and_no_work_is_lost() {
    let project = Project::new();
    project.task("a", json!({"parallel_ok": false}));
    project.task("b", json!({"priority": "low"}));
    let pause = project.pause("working");
    let agent = Scripted::new(move |asked| format!("{pause}; touch {}", asked.task));
    let runtime = project.runtime_of(&[("agent", &agent)], LANDING);
    let run = tokio::spawn(async move { runtime.run(&Source::queue()).await });
    project.reached("working");
    project.write(".praetor/hooks.ts", "// It objects to nothing.");
    project.resume("working");

    let tasks = run.await.unwrap().unwrap().tasks;
    assert_eq!((tasks[0].status, tasks[1].status), (Status::MergeFailed, Status::Pending));
    assert!(
        tasks.iter().all(|task| task.reason.as_ref().unwrap().contains("cannot run its hooks"))
    );
    assert_eq!((project.merges().as_str(), agent.turns("b").len()), ("", 0));

    project.ok(&["merge", "a", "--retry", "--agent", "mock"]);
    assert_eq!((project.merges().as_str(), agent.turns("a").len()), ("a", 1));
}
