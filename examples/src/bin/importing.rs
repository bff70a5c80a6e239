//! Uses `praetor-core` alone: a source of tasks for a team that keeps its wishes in a folder. A file
//! `NAME.todo` holds a wish, and is renamed to `NAME.done` when the work has landed.
//!
//! In a project: `cargo run -p praetor-examples --bin importing -- FOLDER COMMAND`
#![allow(clippy::print_stdout)]

use std::path::{Path, PathBuf};
use std::{env, fs};

use praetor_core::task_sources::{
    Import, Listed, Listing, Origin, StatusUpdate, TaskSource, TextFile,
};
use praetor_core::{Environment, Project, Result, Runtime, Source, Status, Task, TaskId};

#[derive(Debug)]
struct Wishes(PathBuf);

impl TaskSource for Wishes {
    fn list(&self, _: &Project) -> Result<Listing> {
        let mut listing = Listing::default();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            let status = match path.extension().and_then(|end| end.to_str()) {
                Some("todo") => Status::Pending,
                Some("done") => Status::Done,
                _ => continue,
            };
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let task = Task::new(&TaskId::slug(&name), TextFile::read(&path)?.text())?;
            let origin = Origin::new("wishes", name, self.0.to_string_lossy());
            listing.tasks.push(Listed::new(task.origin(origin), status));
        }
        listing.tasks.sort_by(|a, b| a.task.id().cmp(b.task.id()));
        Ok(listing)
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn write_status(&self, _: &Project, update: &StatusUpdate) -> Result<bool> {
        let (Some(origin), Status::Done) = (update.task.get_origin(), update.to) else {
            return Ok(true);
        };
        let [todo, done] = ["todo", "done"].map(|end| self.0.join(format!("{}.{end}", origin.id)));
        // After a crash this is called again, and may find its work done.
        if todo.exists() {
            fs::rename(todo, &done)?;
        }
        Ok(done.exists())
    }
}

#[tokio::main]
async fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (Some(folder), Some(command)) = (env::args().nth(1), env::args().nth(2)) else {
        return Err("give a folder and a command".into());
    };
    let runtime = Runtime::new(Project::here(Environment::capture()?)?)?;
    runtime.init()?;

    let import = Import::new("wishes", Wishes(folder.into())).write_back(true);
    let imported = runtime.import(import.defaults(Task::new("any", "")?.run(command))).await?;
    for item in imported.items {
        println!("{}: {:?}", item.origin.id, item.action);
    }
    for task in runtime.run(&Source::queue()).await?.tasks {
        println!("{} is {}", task.id, task.status);
    }
    Ok(())
}
