//! Uses `praetor-core` alone: both ends of the workers' seam in one process. Threads are the queue,
//! and a map is the store.
//!
//! In a git repository: `PRAETOR_REMOTE_SECRET=any cargo run -p praetor-examples --bin dispatching`
#![allow(clippy::print_stdout)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use praetor_core::workers::{Host, Job, JobState, Storage, Stored, Worker};
use praetor_core::{
    Cancel, Environment, Project, Result, Runtime, Settings, Source, Task, Urgency,
};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Memory(Mutex<BTreeMap<String, (Vec<u8>, SystemTime)>>);

impl Storage for Memory {
    fn put(&self, name: &str, contents: Vec<u8>) -> Result<()> {
        locked(&self.0).insert(name.into(), (contents, SystemTime::now()));
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(locked(&self.0).get(name).map(|(contents, _)| contents.clone()))
    }

    fn list(&self, folder: &str) -> Result<Vec<Stored>> {
        let (all, start) = (locked(&self.0), format!("{folder}/"));
        let inside = all.iter().filter(|(name, _)| name.starts_with(&start));
        Ok(inside.map(|(name, (_, modified))| Stored::new(name, *modified)).collect())
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        locked(&self.0).retain(|name, _| !names.contains(name));
        Ok(())
    }
}

type Running = (JoinHandle<Result<()>>, Cancel);

struct Threads {
    host: Arc<Host>,
    store: Arc<Memory>,
    runtime: Handle,
    jobs: Mutex<BTreeMap<String, Running>>,
}

impl Worker for Threads {
    fn storage(&self) -> Arc<dyn Storage> {
        self.store.clone()
    }

    // A host on another machine would announce itself, every two seconds.
    fn check(&self) -> Result<()> {
        self.host.announce()
    }

    fn start(&self, job: &Job) -> Result<()> {
        locked(&self.jobs).entry(job.id.clone()).or_insert_with(|| {
            let (host, id, cancel) = (Arc::clone(&self.host), job.id.clone(), Cancel::new());
            let own = cancel.clone();
            (self.runtime.spawn_blocking(move || host.run(&id, &own)), cancel)
        });
        Ok(())
    }

    fn wait(&self, job: &Job, limit: Duration) -> Result<JobState> {
        std::thread::sleep(limit.min(Duration::from_millis(20)));
        Ok(match locked(&self.jobs).get(&job.id) {
            Some((thread, _)) if !thread.is_finished() => JobState::Open,
            _ => JobState::Closed("its thread has ended".into()),
        })
    }

    fn cancel(&self, job: &Job) -> Result<()> {
        if let Some((_, cancel)) = locked(&self.jobs).get(&job.id) {
            cancel.request(Urgency::NextPhase);
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let (project, store) = (Project::here(Environment::capture()?)?, Arc::new(Memory::default()));
    let for_job = |project, settings| Runtime::builder(project).settings(settings).build();
    let host =
        Host::new(project.clone(), Settings::load(&project)?, store.clone(), for_job).await?;
    let (host, runtime) = (Arc::new(host.on_notice(|line| println!("{line}"))), Handle::current());
    let home = Runtime::builder(project).worker(move || {
        let (host, store, runtime) = (Arc::clone(&host), Arc::clone(&store), runtime.clone());
        Ok(Box::new(Threads { host, store, runtime, jobs: Mutex::default() }))
    });

    let greet = Task::new("greet", "")?.run("echo hello > greeting").verify("grep hello greeting");
    for task in home.build()?.run(&Source::tasks("example", [greet])?).await?.tasks {
        println!("{} is {}", task.id, task.status);
    }
    Ok(())
}
