//! A source and a worker from outside the crate take the place of the built-in ones.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use praetor_core::seams::*;
use praetor_core::task_sources::*;
use praetor_core::{
    Error, ErrorKind, Result, Runtime, RuntimeBuilder, Settings, Source, Status, Task,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::fixture::{LANDING, Project, Scripted};

fn builder(project: &Project, flags: &[(&str, &str)]) -> RuntimeBuilder {
    let mut settings = Settings::load(&project.embedded()).unwrap();
    LANDING.iter().chain(flags).for_each(|(name, value)| settings.set(name, value).unwrap());
    Runtime::builder(project.embedded()).settings(settings)
}

/// Sends every spec and outcome through JSON, as a worker on another machine would.
struct Wired {
    far: Arc<dyn Worker>,
    sent: Arc<Mutex<Vec<(&'static str, String)>>>,
}

impl Wired {
    fn carry<T: Serialize + DeserializeOwned>(&self, step: &'static str, value: T) -> T {
        let text = serde_json::to_string(&value).unwrap();
        self.sent.lock().unwrap().push((step, text.clone()));
        serde_json::from_str(&text).unwrap()
    }
}

impl Worker for Wired {
    fn attempt(&self, spec: AttemptSpec, port: Arc<dyn Port>) -> Result<AttemptOutcome> {
        Ok(self.carry("", self.far.attempt(self.carry("attempt", spec), port)?))
    }

    fn check(&self, spec: ChecksSpec, port: Arc<dyn Port>) -> Result<ChecksOutcome> {
        Ok(self.carry("", self.far.check(self.carry("check", spec), port)?))
    }

    fn review(&self, spec: ReviewSpec, port: Arc<dyn Port>) -> Result<ReviewOutcome> {
        Ok(self.carry("", self.far.review(self.carry("review", spec), port)?))
    }
}

#[tokio::test]
async fn every_step_goes_through_the_worker_as_plain_data_that_names_no_path_of_the_host() {
    let (project, sent) = (Project::new(), Arc::new(Mutex::new(Vec::new())));
    project.task("a", json!({"verify": "grep 2 turn", "retry": 1, "review": "strict"}));
    let seen = Arc::clone(&sent);
    let runtime = builder(&project, &[("agent", "mine"), ("gate", "turn=test -e turn")])
        .worker(move |far| Arc::new(Wired { far, sent: Arc::clone(&seen) }))
        .build()
        .unwrap();
    let agent = Scripted::new(|asked| match asked.has_schema {
        true => "echo PASS".into(),
        false => format!("echo {} > turn", asked.turn),
    });
    runtime.register("mine", agent).unwrap();
    runtime.run(&Source::queue()).await.unwrap();

    assert_eq!(project.landed("turn"), "2\n");
    let sent = sent.lock().unwrap();
    let steps: Vec<_> = sent.iter().map(|(step, _)| *step).filter(|it| !it.is_empty()).collect();
    // The last is the merge queue's.
    assert_eq!(steps, ["attempt", "check", "attempt", "check", "review", "check"]);
    let machine = project.outside("").display().to_string();
    assert_eq!(sent.iter().find(|(_, text)| text.contains(&machine)), None);
}

/// Keeps tasks and their statuses in memory, as a tracker would.
#[derive(Clone, Debug, Default)]
struct Tracker(Arc<Mutex<Tickets>>);

#[derive(Debug, Default)]
struct Tickets {
    by_id: BTreeMap<String, Listed>,
    is_read_only: bool,
}

impl Tracker {
    fn file(&self, task: Task) {
        let (id, listed) = (task.id().to_string(), Listed::pending(task));
        self.0.lock().unwrap().by_id.insert(id, listed);
    }

    fn statuses(&self) -> Vec<Status> {
        self.0.lock().unwrap().by_id.values().map(|listed| listed.status).collect()
    }
}

impl TaskSource for Tracker {
    fn list(&self, _: &praetor_core::Project) -> Result<Listing> {
        Ok(self.0.lock().unwrap().by_id.values().cloned().collect())
    }

    fn shows_status(&self, _: &Task) -> bool {
        true
    }

    fn reread(&self, task: &Task) -> Result<Option<Listed>> {
        Ok(self.0.lock().unwrap().by_id.get(task.id().as_str()).cloned())
    }

    fn write_status(&self, _: &praetor_core::Project, update: &StatusUpdate) -> Result<bool> {
        let mut tickets = self.0.lock().unwrap();
        if tickets.is_read_only {
            return Err(Error::new(ErrorKind::Unavailable, "the tracker is down"));
        }
        tickets.by_id.get_mut(update.task.id().as_str()).unwrap().status = update.to;
        Ok(true)
    }
}

#[tokio::test]
async fn a_status_that_its_source_could_not_take_waits_in_the_outbox() {
    let (project, tracker) = (Project::new(), Tracker::default());
    tracker.file(Task::new("a", "").unwrap().run(format!("{}; touch a", project.signal("a"))));
    tracker.file(Task::new("b", "").unwrap().run("exit 1").after("a"));
    let source = Source::custom("tracker", tracker.clone()).unwrap();
    let runtime = builder(&project, &[]).build().unwrap();

    tracker.0.lock().unwrap().is_read_only = true;
    runtime.run(&source).await.unwrap();
    assert_eq!(tracker.statuses(), [Status::Pending; 2]);
    assert!(
        format!("{:?}", runtime.history(&source, "a").unwrap().events).contains("tracker is down")
    );

    tracker.0.lock().unwrap().is_read_only = false;
    tracker.file(Task::new("c", "").unwrap().run("touch c").after("a"));
    runtime.run(&source).await.unwrap();
    assert_eq!(tracker.statuses(), [Status::Done, Status::Failed, Status::Done]);
    assert_eq!((project.merges().as_str(), project.signal_count("a")), ("a c", 1));
}
