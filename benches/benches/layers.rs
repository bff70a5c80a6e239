//! What one step costs in each layer: `cargo bench -p praetor-benches --features layers --bench layers`.
#![allow(clippy::unwrap_used)]

use std::time::{Duration, Instant};

use criterion::Criterion;
use praetor_benches::Scratch;
use praetor_core::{Environment, Project, Runtime};
use praetor_graph::{Graph, Node, State};
use praetor_script::{Limits, Script};
use praetor_turn::{
    Agent, AgentError, Command, Conversation, Hooks, Reply, Turn, TurnBuilder, async_trait,
};

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let threads = tokio::runtime::Runtime::new().unwrap();
    scheduler(&mut criterion);
    turns(&mut criterion, &threads);
    import(&mut criterion, &threads);
    criterion.final_summary();
}

/// Validates a graph in which each task has two parents, and takes it to its end with 8 sessions.
fn scheduler(criterion: &mut Criterion) {
    let ids: Vec<_> = (0..100_000).map(|number| format!("task-{number}")).collect();
    criterion.bench_function("schedule 100,000 tasks", |bencher| {
        bencher.iter(|| {
            let nodes = ids.iter().enumerate().map(|(number, id)| {
                let parents =
                    [number / 2, number / 3].into_iter().filter(|parent| *parent < number);
                Node::new(id.as_str(), ()).after(parents.map(|parent| &ids[parent]))
            });
            let (mut graph, mut done) = (Graph::new(nodes).unwrap(), 0);
            let mut running = std::collections::VecDeque::new();
            loop {
                running.extend(std::iter::from_fn(|| graph.start_next(8)));
                let Some(key) = running.pop_front() else { break };
                graph.set(key, State::Done);
                done += 1;
            }
            assert_eq!(done, ids.len());
        });
    });
}

struct Echo;

#[async_trait]
impl Agent for Echo {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        Ok(Reply::text(turn.prompt()))
    }
}

/// Times a turn with and without one hook call. The difference is the cost of the call.
fn turns(criterion: &mut Criterion, threads: &tokio::runtime::Runtime) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hooks.ts");
    std::fs::write(&path, r#"hooks.before("turn.prepare", (ctx) => { ctx.prompt += "!"; });"#)
        .unwrap();
    let script = Script::load(&path, Limits::default()).unwrap().instantiate();
    let cases: [(_, Option<&dyn Hooks>, _); 2] =
        [("a turn", None, "go"), ("a turn with one hook call", Some(&script), "go!")];
    for (name, hooks, expected) in cases {
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| {
                let mut conversation = Conversation::new();
                let turn = TurnBuilder::new("go").hooks(hooks).run(&Echo, &mut conversation);
                assert_eq!(threads.block_on(turn).unwrap(), expected);
            });
        });
    }
}

/// Ends the sandbox, imports and screens its workspace, and commits the tree to a branch.
fn import(criterion: &mut Criterion, threads: &tokio::runtime::Runtime) {
    let scratch = Scratch::new().unwrap();
    let files =
        "for d in $(seq 100); do mkdir $d; for f in $(seq 50); do echo $d $f > $d/$f; done; done";
    scratch.shell(&format!("{files}; git add --all; git commit -qm start")).unwrap();
    let environment = Environment::new(scratch.path("repo"))
        .with_var("HOME", scratch.path(""))
        .with_var("PATH", "/usr/bin:/bin:/usr/local/bin");
    let runtime = Runtime::new(Project::here(environment).unwrap()).unwrap();
    let (reviewer, mut round) = (threads.block_on(runtime.reviewer()).unwrap(), 0);
    let mut once = async || {
        round += 1;
        let executor = runtime.executor().await.unwrap();
        let edit = Command::shell(format!("for f in $(seq 10); do echo {round} >> 7/$f; done"));
        assert!(executor.launcher().output(edit, b"").await.unwrap().status.success());
        let began = Instant::now();
        reviewer.commit(executor, &format!("round-{round}"), "Edit").await.unwrap();
        began.elapsed()
    };
    criterion.bench_function("import 10 edits among 5,000 files", |bencher| {
        bencher
            .iter_custom(|rounds| (0..rounds).map(|_| threads.block_on(once())).sum::<Duration>());
    });
}
