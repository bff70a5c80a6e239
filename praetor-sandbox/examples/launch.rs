//! Measures start + `true` + stop at each level: `cargo run --release --example launch [MiB held]`.

#![allow(clippy::print_stdout)]

use std::time::{Duration, Instant};

use praetor_sandbox::{Command, Level, Policy, Sandbox};

const ROUNDS: usize = 300;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mebibytes: usize = std::env::args().nth(1).map_or(Ok(0), |size| size.parse())?;
    let _ballast = std::hint::black_box(vec![1u8; mebibytes << 20]);

    for level in [Level::Full, Level::Landlock, Level::Off] {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let began = Instant::now();
            let sandbox = Sandbox::start(Policy::new(level)).await?;
            let started = began.elapsed();
            sandbox.spawn(Command::new("true")).await?.wait().await?;
            sandbox.stop(Duration::from_secs(1)).await?;
            rounds.push((began.elapsed(), started));
        }
        rounds.sort();
        let ((median, start), (slow, _)) = (rounds[ROUNDS / 2], rounds[ROUNDS * 95 / 100]);
        println!("{level:9} median {median:.2?} (start {start:.2?}), 95th percentile {slow:.2?}");
    }
    Ok(())
}
