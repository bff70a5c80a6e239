//! A source from outside the crate takes the place of the built-in ones.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use praetor_core::task_sources::*;
use praetor_core::{
    Error, ErrorKind, Result, Runtime, RuntimeBuilder, Settings, Source, Status, Task,
};

use crate::fixture::{LANDING, Project};

fn builder(project: &Project, flags: &[(&str, &str)]) -> RuntimeBuilder {
    let mut settings = Settings::load(&project.embedded()).unwrap();
    LANDING.iter().chain(flags).for_each(|(name, value)| settings.set(name, value).unwrap());
    Runtime::builder(project.embedded()).settings(settings)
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
