//! Feeds tasks through one `praetor loop`, and checks that what it holds does not grow with them.
//!
//!     cargo build --release && target/release/loop_soak target/release/praetor
//!
//! Tasks come in waves. Once a wave has landed, its files are moved out of the queue, since the loop
//! holds every task that is in it, and the idle loop is measured. Linux only.
#![allow(clippy::print_stdout)]

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const WAVES: usize = 10;
const WORKSPACES: &str = "../.praetor/projects/*/workspaces/*";
/// How long the loop may go without landing anything.
const PATIENCE: Duration = Duration::from_secs(120);
/// Each measure, and by how much it may pass its value after the third wave: a share and an amount.
const MEASURES: [(&str, f64, u64); 5] = [
    ("memory KiB", 0.25, 8192),
    ("descriptors", 0.0, 4),
    ("threads", 0.0, 4),
    ("disk KiB", 0.25, 512),
    ("workspace KiB", 0.25, 64),
];

#[derive(Parser)]
struct Options {
    /// The praetor binary
    praetor: PathBuf,
    /// How many tasks to feed it
    #[arg(long, default_value_t = 5000)]
    tasks: usize,
    /// How many sessions it has
    #[arg(long, default_value_t = 32)]
    sessions: usize,
}

struct Loop(Child);

impl Drop for Loop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut scratch = tempfile::tempdir()?;
    let outcome = soak(&options, scratch.path());
    scratch.disable_cleanup(outcome.is_err());
    outcome.map_err(|fault| format!("in {}: {fault}", scratch.path().display()).into())
}

fn soak(options: &Options, root: &Path) -> Result<()> {
    fs::create_dir_all(root.join("repo/.praetor/tasks"))?;
    shell(
        root,
        "git init -q -b main; git config user.name Soak; git config user.email soak@example.invalid
         git commit -qm start --allow-empty; mkdir ../finished",
    )?;
    let mut praetor = command(root, &options.praetor.canonicalize()?);
    praetor.args(["loop", "--merge-strategy", "auto", "--isolation", "worktree", "--max-parallel"]);
    praetor.arg(options.sessions.to_string()).stdout(Stdio::null());
    let mut praetor = Loop(praetor.stderr(fs::File::create(root.join("log"))?).spawn()?);
    let (began, size, mut samples) = (Instant::now(), options.tasks.div_ceil(WAVES), Vec::new());
    println!("{:>8}{:>9}{}", "tasks", "seconds", row(MEASURES.map(|(name, ..)| name)));
    for wave in 1..=WAVES {
        for n in 0..size {
            // Each wave rewrites the same files, so that the tree itself does not grow.
            let keys = format!("run: echo {wave} > f{n}\nverify: grep -q . f*");
            let path = root.join(format!("repo/.praetor/tasks/w{wave}-{n}.md"));
            fs::write(path, format!("---\n{keys}\n---\n"))?;
        }
        await_landings(root, &mut praetor, wave * size)?;
        shell(root, "mv .praetor/tasks/*.md ../finished")?;
        thread::sleep(Duration::from_millis(500));
        let sample = measure(root, praetor.0.id())?;
        println!("{:>8}{:>9}{}", wave * size, began.elapsed().as_secs(), row(sample));
        samples.push(sample);
    }

    let ticks =
        || number(root, &format!("awk '{{print $14 + $15}}' /proc/{}/stat", praetor.0.id()));
    let before = ticks()?;
    thread::sleep(Duration::from_secs(10));
    let idle = ticks()? - before;
    println!("idle for 10 s: {idle} clock ticks of CPU");
    shell(root, &format!("kill -INT {}", praetor.0.id()))?;
    let exit = praetor.0.wait()?;
    let merges = number(root, "git rev-list --first-parent --merges --count main")?;
    if !exit.success() || merges != (WAVES * size) as u64 || idle > 10 {
        return Err(format!("{exit}, with {merges} merges and {idle} idle ticks").into());
    }
    // One for the work of each session, one for its checks, and one for the merge queue's.
    let workspaces = number(root, &format!("ls -d {WORKSPACES} | wc -l"))?;
    if workspaces > 2 * options.sessions as u64 + 1 {
        return Err(format!("{} sessions made {workspaces} workspaces", options.sessions).into());
    }
    for (column, (name, share, amount)) in MEASURES.into_iter().enumerate() {
        let (warm, last) = (samples[2][column], samples[WAVES - 1][column]);
        if last > warm + (warm as f64 * share) as u64 + amount {
            return Err(format!("{name} grew from {warm} to {last}").into());
        }
    }
    println!(
        "{merges} tasks landed through {workspaces} workspaces, and every measure stayed flat"
    );
    Ok(())
}

fn row(cells: [impl std::fmt::Display; 5]) -> String {
    cells.map(|cell| format!("{cell:>15}")).concat()
}

/// Waits until so many tasks have landed in all, and the loop is idle.
fn await_landings(root: &Path, praetor: &mut Loop, count: usize) -> Result<()> {
    let (mut known, mut progressed) = (0, Instant::now());
    loop {
        thread::sleep(Duration::from_millis(200));
        let log = fs::read_to_string(root.join("log"))?;
        let landed = log.matches("[merge_succeeded]").count();
        if landed == count && log.ends_with("[waiting]\n") {
            return Ok(());
        }
        if std::mem::replace(&mut known, landed) != landed {
            progressed = Instant::now();
        }
        if praetor.0.try_wait()?.is_some() || progressed.elapsed() > PATIENCE {
            return Err(format!("only {landed} of {count} tasks landed; see `log`").into());
        }
    }
}

/// Disk is all that praetor keeps, less its history: the store, its snapshots and the logs.
/// Workspaces are made as more sessions happen to overlap, so the largest is measured by itself.
fn measure(root: &Path, process: u32) -> Result<[u64; 5]> {
    Ok([
        number(root, &format!("awk '/^VmRSS/ {{print $2}}' /proc/{process}/status"))?,
        number(root, &format!("ls /proc/{process}/fd | wc -l"))?,
        number(root, &format!("ls /proc/{process}/task | wc -l"))?,
        number(
            root,
            "du -skc --exclude 'store.sqlite*' --exclude snapshots --exclude logs \
             --exclude workspaces ../.praetor .praetor | tail -1 | cut -f1",
        )?,
        number(root, &format!("du -sk {WORKSPACES} | cut -f1 | sort -n | tail -1"))?,
    ])
}

fn number(root: &Path, script: &str) -> Result<u64> {
    Ok(shell(root, script)?.trim().parse()?)
}

fn shell(root: &Path, script: &str) -> Result<String> {
    let output = command(root, Path::new("sh")).args(["-ec", script]).output()?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(format!("`{script}`: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

fn command(root: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", root).env("PATH", "/usr/local/bin:/usr/bin:/bin");
    command.current_dir(root.join("repo")).stdin(Stdio::null());
    command
}
