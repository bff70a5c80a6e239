//! Measures runs on workers: how they scale, what one job costs, and what limits a large pool.
//!
//!     cargo build --release --features praetor-cli/temporal && .ci/temporal/install --s3
//!     target/release/workers target/release/praetor
#![allow(clippy::print_stdout)]

mod pool;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use clap::{Parser, ValueEnum};
use praetor_benches::{Result, Scratch};
use wait4::Wait4;

use self::pool::{Pool, Programs, cpu_seconds};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// The same tasks on one worker and on eight
    Scaling,
    /// The time and the bytes that a job adds, on a worker that has the repository
    Warm,
    /// Many workers and tasks on this one machine, and what would limit them on their own
    Crowd,
}

#[derive(Parser)]
struct Options {
    /// A praetor with the feature `temporal`
    praetor: PathBuf,
    /// Run only this case; may be repeated
    #[arg(long)]
    only: Vec<Case>,
    #[arg(long, default_value = "target/temporal/bin/temporal")]
    temporal: PathBuf,
    #[arg(long, default_value = "target/s3/bin/weed")]
    weed: PathBuf,
    /// The workers of `crowd`
    #[arg(long, default_value_t = 200)]
    workers: usize,
    /// The tasks of `crowd`
    #[arg(long, default_value_t = 10_000)]
    tasks: usize,
    /// The results that `crowd` lands on one run of the gate
    #[arg(long, default_value_t = 16)]
    merge_batch: usize,
    /// The seconds of a real agent, for the rates that `crowd` works out
    #[arg(long, default_value_t = 300.0)]
    agent_seconds: f64,
    /// The same for a real gate
    #[arg(long, default_value_t = 60.0)]
    gate_seconds: f64,
}

/// A repository of so many files, 100 to a folder, and an agent that sleeps and then edits the one
/// that its task names.
fn project(files: usize, sleep: u32) -> Result<Scratch> {
    let scratch = Scratch::new()?;
    for number in 0..files {
        fs::create_dir_all(scratch.path(&format!("repo/{}", number / 100)))?;
        let text = format!("line {number} of a source file\n").repeat(40);
        fs::write(scratch.path(&format!("repo/{}/{number}", number / 100)), text)?;
    }
    scratch.shell("git add -A && git commit -qm start && git gc -q")?;
    scratch.allow_upkeep()?;
    let agent = format!("cat >/dev/null; sleep {sleep}; echo $PRAETOR_TASK >> $FILE; echo done");
    let settings =
        format!("agent = 'sleeper'\n[programs.sleeper]\ncommand = ['sh', '-c', '{agent}']\n");
    fs::create_dir(scratch.path(".praetor"))?;
    for file in ["worker.toml", ".praetor/config.toml"] {
        fs::write(scratch.path(file), &settings)?;
    }
    Ok(scratch)
}

/// Each task waits for the last one that had its file.
fn add_tasks(scratch: &Scratch, numbers: std::ops::Range<usize>, files: usize) -> Result<()> {
    numbers.into_iter().try_for_each(|number| {
        let (file, before) =
            (number % files, number.checked_sub(files).map(|it| format!("t{it:05}")));
        let keys = format!(
            "env: {{FILE: '{}/{file}'}}\ndepends_on: [{}]",
            file / 100,
            before.unwrap_or_default()
        );
        scratch.add_task(&format!("t{number:05}"), &keys, "Edit the file.")
    })
}

/// Runs the queue until `landed` tasks have landed in all, each once. Returns its seconds, and those
/// of CPU time.
fn run(
    scratch: &Scratch,
    mut praetor: Command,
    flags: &[&str],
    landed: usize,
) -> Result<(f64, f64)> {
    praetor.args(["--merge-strategy=auto", "--isolation=worktree"]).args(flags);
    let began = Instant::now();
    let ended = praetor
        .stdout(Stdio::null())
        .stderr(fs::File::create(scratch.path("log"))?)
        .spawn()?
        .wait4()?;
    let seconds = began.elapsed().as_secs_f64();
    let lines = "git grep -h '^t[0-9]*$' main";
    let counts = [
        scratch.number(&format!("{lines} | wc -l"))?,
        scratch.number(&format!("{lines} | sort -u | wc -l"))?,
    ];
    if !ended.status.success() || counts != [landed as u64; 2] {
        return Err(format!("{counts:?} of {landed} tasks landed; see `log`").into());
    }
    Ok((seconds, (ended.rusage.utime + ended.rusage.stime).as_secs_f64()))
}

fn events(scratch: &Scratch, programs: &Programs, kind: &str) -> Result<f64> {
    let count = format!("{:?} events | grep -c '\"type\":\"{kind}\"' || true", programs.praetor);
    Ok(scratch.number(&count)? as f64)
}

fn scaling(programs: &Programs) -> Result<()> {
    const TASKS: usize = 96;
    let time = |workers| {
        project(TASKS, 1)?.kept_if_failed(|scratch| {
            let mut pool = Pool::start(scratch, programs, false)?;
            pool.add_workers(workers, false, &[])?;
            add_tasks(scratch, 0..TASKS, TASKS)?;
            Ok(run(
                scratch,
                pool.praetor("run"),
                &["--max-parallel=16", "--gate=test=sleep 1"],
                TASKS,
            )?
            .0)
        })
    };
    let (one, eight) = (time(1)?, time(8)?);
    println!(
        "scaling: {TASKS} tasks take {one:.1} s on one worker and {eight:.1} s on eight: {:.2}×",
        one / eight
    );
    Ok(())
}

fn warm(programs: &Programs) -> Result<()> {
    const FILES: usize = 5000;
    const TASKS: usize = 40;
    // Each result lands before the next task begins, so that no two jobs overlap.
    let chain = |scratch: &Scratch, numbers: std::ops::Range<usize>| {
        numbers.into_iter().try_for_each(|number| {
            let before = number.checked_sub(1).map(|it| format!("t{it:05}")).unwrap_or_default();
            let keys =
                format!("env: {{FILE: '{number}/{}'}}\ndepends_on: [{before}]", number * 100);
            scratch.add_task(&format!("t{number:05}"), &keys, "Edit the file.")
        })
    };
    let measure = |scratch: &Scratch,
                   praetor: &dyn Fn() -> Command,
                   between: &mut dyn FnMut() -> Result<()>| {
        let flags = ["--gate=test=true"];
        chain(scratch, 0..2)?;
        run(scratch, praetor(), &flags, 2)?;
        between()?;
        chain(scratch, 2..2 + TASKS)?;
        Result::Ok(run(scratch, praetor(), &flags, 2 + TASKS)?.0)
    };
    let local = project(FILES, 0)?.kept_if_failed(|scratch| {
        let praetor = || {
            let mut command = scratch.command(&programs.praetor);
            command.arg("run");
            command
        };
        measure(scratch, &praetor, &mut || Ok(()))
    })?;
    project(FILES, 0)?.kept_if_failed(|scratch| {
        let (mut pool, mut before) = (Pool::start(scratch, programs, true)?, (0, 0.0));
        pool.add_workers(1, false, &[])?;
        let remote = measure(scratch, &|| pool.praetor("run"), &mut || {
            before = (pool.bytes(), events(scratch, programs, "assigned")?);
            Ok(())
        })?;
        let (bytes, jobs) = ((pool.bytes() - before.0) as f64, events(scratch, programs, "assigned")? - before.1);
        println!(
            "warm: {TASKS} tasks take {local:.1} s at home and {remote:.1} s as {jobs} jobs; each adds {:.0} ms and moves {:.1} KB",
            (remote - local) / jobs * 1000.0,
            bytes / jobs / 1000.0
        );
        Ok(())
    })
}

/// The workers share this machine's cores, so the run's own rate says little. What each part spends
/// on a task does, since on machines of their own the parts work side by side.
fn crowd(programs: &Programs, options: &Options) -> Result<()> {
    const FILES: usize = 1000;
    let Options { workers, tasks, merge_batch, agent_seconds, gate_seconds, .. } = *options;
    project(FILES, 1)?.kept_if_failed(|scratch| {
        let mut pool = Pool::start(scratch, programs, false)?;
        pool.add_workers(workers, true, &["--sandbox=off"])?;
        add_tasks(scratch, 0..tasks, FILES)?;
        let sizes = [format!("--max-parallel={workers}"), format!("--merge-batch={merge_batch}")];
        let flags = [&sizes[0], &sizes[1], "--gate=test=sleep 1", "--sandbox=off", "--worker-timeout=1m"];
        let (seconds, home) = run(scratch, pool.praetor("run"), &flags, tasks)?;
        let (count, server) = (tasks as f64, cpu_seconds(&pool.server)?);
        let of_workers = pool.workers.iter().map(cpu_seconds).sum::<Result<f64>>()?;
        let jobs = events(scratch, programs, "assigned")?;
        // Each task has an attempt and its checks. The other jobs are the merge queue's.
        let batch = count / (jobs - 2.0 * count).max(1.0);
        println!("crowd: {workers} workers land {tasks} tasks in {seconds:.0} s, as {jobs} jobs, {batch:.1} for each run of the gate");
        let each = |cpu: f64| cpu / count * 1000.0;
        println!("CPU ms for each task: home {:.0}, the server {:.0}, the workers {:.0}", each(home), each(server), each(of_workers));
        let mut limits = [
            ("the workers", workers as f64 / (agent_seconds + gate_seconds * (1.0 + 1.0 / batch))),
            ("the merge queue", batch / gate_seconds),
            ("one core at home", count / home),
            ("one core of the server", count / server),
        ];
        limits.sort_by(|one, other| one.1.total_cmp(&other.1));
        println!("With an agent of {agent_seconds} s and a gate of {gate_seconds} s, the tasks an hour that each part allows, fewest first:");
        limits.iter().for_each(|(part, rate)| println!("  {part}: {:.0}", rate * 3600.0));
        Ok(())
    })
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (praetor, temporal) = (options.praetor.canonicalize()?, options.temporal.canonicalize()?);
    let programs = Programs { praetor, temporal, weed: std::path::absolute(&options.weed)? };
    for case in Case::value_variants()
        .iter()
        .filter(|it| options.only.is_empty() || options.only.contains(it))
    {
        match case {
            Case::Scaling => scaling(&programs),
            Case::Warm => warm(&programs),
            Case::Crowd => crowd(&programs, &options),
        }?;
    }
    Ok(())
}
