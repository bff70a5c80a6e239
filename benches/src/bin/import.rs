//! Times `praetor import` of a large tracker in each format, and of the same again.
//!
//!     cargo build --release && target/release/import target/release/praetor
#![allow(clippy::print_stdout)]

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use praetor_benches::{Result, Scratch};
use serde_json::{Value, json};

#[derive(Parser)]
struct Options {
    /// The praetor binary
    praetor: PathBuf,
    /// How many items each tracker has
    #[arg(long, default_value_t = 10_000)]
    items: usize,
    /// How many times each is imported into a new project; the median counts
    #[arg(long, default_value_t = 5)]
    repeat: usize,
}

const TEXT: &str =
    "Accept this input too, say clearly what is wrong with any other, and add a test.";

/// A tracker's files, by their paths.
type Files = Vec<(String, String)>;

fn main() -> Result<()> {
    let options = Options::parse();
    let (praetor, count) = (options.praetor.canonicalize()?, options.items);
    for (format, path, files) in [
        ("checklist", "TODO.md", checklist(count)),
        ("beads", ".beads", beads(count)),
        ("Task Master", ".taskmaster", task_master(count)),
        ("spec-kit", "specs", spec_kit(count)),
        ("Backlog.md", "backlog", backlog(count)),
    ] {
        let (mut first, mut again, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..options.repeat.max(1) {
            let scratch = Scratch::new()?;
            for (name, text) in &files {
                let path = scratch.path("repo").join(name);
                fs::create_dir_all(path.parent().ok_or("a file has no folder")?)?;
                fs::write(path, text)?;
            }
            // An import waits for the disk, and must not pay for what was written before it.
            scratch.shell("sync")?;
            for times in [&mut first, &mut again] {
                let began = Instant::now();
                let ran = scratch
                    .command(&praetor)
                    .args(["import", path, "--verify", "true"])
                    .output()?;
                times.push(began.elapsed());
                let tasks = fs::read_dir(scratch.path("repo/.praetor/tasks"))?.count();
                if !ran.status.success() || tasks != count {
                    let said = String::from_utf8_lossy(&ran.stderr);
                    return Err(format!("{format} gave {tasks} tasks: {said}").into());
                }
            }
            kept.push(scratch);
        }
        let [first, again] = [first, again].map(|mut times| {
            times.sort();
            times[times.len() / 2].as_secs_f64()
        });
        println!("{format:>12}: {count} items in {first:.2} s, and again in {again:.2} s");
    }
    Ok(())
}

/// In the formats with stated dependencies, each item but the first waits for this one.
fn parent(number: usize) -> Option<usize> {
    (number > 1).then_some(number / 2)
}

fn checklist(count: usize) -> Files {
    let items = (1..=count).map(|n| format!("- [ ] Handle case {n}\n  {TEXT}\n"));
    vec![("TODO.md".into(), items.collect())]
}

fn beads(count: usize) -> Files {
    let line = |n| {
        let id = format!("bd-{n}");
        let edge =
            |on| json!({"issue_id": id, "depends_on_id": format!("bd-{on}"), "type": "blocks"});
        let issue = json!({
            "id": id, "title": format!("Handle case {n}"), "description": TEXT, "status": "open",
            "priority": 2, "issue_type": "task", "dependencies": Value::from_iter(parent(n).map(edge)),
        });
        format!("{issue}\n")
    };
    vec![(".beads/issues.jsonl".into(), (1..=count).map(line).collect())]
}

fn task_master(count: usize) -> Files {
    let task = |n| {
        json!({
            "id": n, "title": format!("Handle case {n}"), "description": TEXT, "status": "pending",
            "dependencies": Value::from_iter(parent(n)), "subtasks": [],
        })
    };
    let all = json!({"master": {"tasks": Value::from_iter((1..=count).map(task))}});
    vec![(".taskmaster/tasks/tasks.json".into(), format!("{all:#}"))]
}

fn spec_kit(count: usize) -> Files {
    let item = |n: usize| {
        let phase = (n % 50 == 1).then(|| format!("\n## Phase {0}: Part {0}\n\n", n / 50 + 1));
        let parallel = if n % 10 > 5 { "[P] " } else { "" };
        format!(
            "{}- [ ] T{n:03} {parallel}Handle case {n} in src/case{n}.rs\n",
            phase.unwrap_or_default()
        )
    };
    let items: String = (1..=count).map(item).collect();
    vec![("specs/001-cases/tasks.md".into(), format!("# Tasks: Cases\n{items}"))]
}

fn backlog(count: usize) -> Files {
    let file = |n| {
        let after = parent(n).map(|on| format!("task-{on}")).unwrap_or_default();
        let keys =
            format!("id: task-{n}\ntitle: Handle case {n}\nstatus: To Do\ndependencies: [{after}]");
        let text = format!("---\n{keys}\n---\n\n## Description\n\n{TEXT}\n");
        (format!("backlog/tasks/task-{n} - Handle-case-{n}.md"), text)
    };
    let settings = ("backlog/config.yml".into(), "project_name: Cases\n".into());
    (1..=count).map(file).chain([settings]).collect()
}
