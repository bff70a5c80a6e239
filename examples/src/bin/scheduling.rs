//! Uses `praetor-graph` alone: plays a release through on two workers and a pretended clock.
//! Name a task to see what its failure blocks.
//!
//! `cargo run -p praetor-examples --bin scheduling -- [TASK]`
#![allow(clippy::print_stdout)]

use std::collections::BTreeSet;

use praetor_graph::{Graph, Invalid, Node, State};

const WORKERS: usize = 2;

fn main() -> Result<(), Invalid> {
    let failing = std::env::args().nth(1).unwrap_or_default();
    // The payload is how many minutes a task takes.
    let mut graph = Graph::new([
        Node::new("docs", 4),
        Node::new("lint", 1),
        Node::new("build", 3),
        Node::new("test", 5).after(["build"]),
        Node::new("ship", 1).after(["docs", "lint", "test"]),
    ])?;

    let (mut now, mut running) = (0, BTreeSet::new());
    loop {
        while let Some(key) = graph.start_next(WORKERS) {
            println!("{now}: {} starts", graph.id(key));
            running.insert((now + graph.payload(key), key));
        }
        let Some((end, key)) = running.pop_first() else { break };
        now = end;
        let state = if graph.id(key) == failing { State::Failed } else { State::Done };
        for blocked in graph.set(key, state) {
            println!("{now}: {} is blocked", graph.id(blocked));
        }
    }
    println!("{now}: nothing is left to start");
    Ok(())
}
