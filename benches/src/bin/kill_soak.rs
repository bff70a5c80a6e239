//! Kills praetor at random instants, again and again, and checks that every task lands exactly once.
//!
//!     cargo build --release && target/release/kill_soak target/release/praetor
#![allow(clippy::print_stdout)]

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Parser;
use praetor_benches::{Result, Scratch};

/// Each task appends its name to a file, so that one that is delivered twice shows. `left` and
/// `right` append to the same file, and so conflict unless one starts after the other has landed.
const TASKS: [(&str, &str, &str); 5] = [
    ("top", "", "outer"),
    ("left", "top", "inner"),
    ("right", "top", "inner"),
    ("free", "", "free"),
    ("bottom", "left, right", "outer"),
];

/// The ways of delivering: the commands that finish a graph, and whether they merge.
const DELIVERIES: [(&[&str], bool); 3] = [
    (&["run --max-parallel 3 --merge-strategy auto"], true),
    (
        &[
            "run --max-parallel 3",
            "merge --all --accept-repairs",
            "run --max-parallel 3",
            "merge --all --accept-repairs",
            "run --max-parallel 3",
            "merge --all --accept-repairs",
        ],
        true,
    ),
    (&["run"], false),
];

#[derive(Parser)]
struct Options {
    /// The praetor binary
    praetor: PathBuf,
    /// How many kills to make
    #[arg(long, default_value_t = 1000)]
    kills: u32,
    /// The seed of the instants
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (praetor, mut random) =
        (options.praetor.canonicalize()?, fastrand::Rng::with_seed(options.seed));
    // The first round of each delivery is left alone, and tells how long its commands take.
    let mut spans = [Duration::ZERO; DELIVERIES.len()];
    let (mut kills, mut graphs) = (0, 0);
    while kills < options.kills {
        let ((commands, merges), span) =
            (DELIVERIES[graphs % DELIVERIES.len()], &mut spans[graphs % DELIVERIES.len()]);
        Scratch::new()?.kept_if_failed(|scratch| {
            let project = Project { praetor: &praetor, scratch };
            project.create()?;
            for command in commands {
                let began = Instant::now();
                loop {
                    let will_kill = graphs >= DELIVERIES.len() && kills < options.kills;
                    if !project.run(command, will_kill.then(|| span.mul_f64(random.f64())))? {
                        break;
                    }
                    kills += 1;
                }
                if graphs < DELIVERIES.len() {
                    *span = began.elapsed().max(*span);
                }
            }
            project.check(merges).map_err(|fault| format!("after {kills} kills, {fault}").into())
        })?;
        graphs += 1;
    }
    println!(
        "{kills} kills over {graphs} graphs: each of {} tasks arrived exactly once",
        graphs * TASKS.len()
    );
    Ok(())
}

struct Project<'a> {
    praetor: &'a Path,
    scratch: &'a Scratch,
}

impl Project<'_> {
    fn create(&self) -> Result<()> {
        self.scratch.shell(
            "echo start > mine; git add mine; git commit -qm start
             echo staged >> mine; git add mine; echo unstaged >> mine",
        )?;
        for (id, parents, file) in TASKS {
            let keys = format!(
                "depends_on: [{parents}]\nrun: echo {id} >> {file}\nverify: grep -q {id} {file}"
            );
            self.scratch.add_task(id, &keys, "")?;
        }
        Ok(())
    }

    /// Returns whether the kill came before the command's own end.
    fn run(&self, command: &str, kill_after: Option<Duration>) -> Result<bool> {
        let log = fs::File::options().create(true).append(true).open(self.scratch.path("log"))?;
        let mut praetor = self.scratch.command(self.praetor);
        let mut child =
            praetor.args(command.split(' ')).stdout(log.try_clone()?).stderr(log).spawn()?;
        if let Some(delay) = kill_after {
            thread::sleep(delay);
            child.kill()?;
        }
        match child.wait()?.code() {
            None if kill_after.is_some() => Ok(true),
            Some(0) => Ok(false),
            code => {
                let log = fs::read_to_string(self.scratch.path("log"))?;
                Err(format!("`praetor {command}` ended with {code:?}:\n{log}").into())
            }
        }
    }

    fn check(&self, merges: bool) -> Result<()> {
        let all = "bottom free left right top";
        let expectations = [
            ("grep -l '^status: done' .praetor/tasks/* | wc -l", "5"),
            ("cat outer inner free | sort", all),
            (
                "git log --first-parent --format='%(trailers:key=Praetor-Task,valueonly)' | sort",
                if merges { all } else { "" },
            ),
            ("git show :mine; cat mine", "start staged start staged unstaged"),
            (
                "git status --porcelain | cut -c4-",
                if merges { "mine .praetor/" } else { "mine .praetor/ free inner outer" },
            ),
            ("git fsck --no-dangling 2>&1", ""),
        ];
        for (script, expected) in expectations {
            let found =
                self.scratch.shell(script)?.split_whitespace().collect::<Vec<_>>().join(" ");
            if found != expected {
                return Err(format!("`{script}` printed `{found}`, not `{expected}`").into());
            }
        }
        Ok(())
    }
}
