//! One run of one contender: setting its project up, timing it, and checking what it left.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use praetor_benches::{Result, Scratch};
use wait4::Wait4;

use crate::cases::{Case, Task, Work, id};

pub(crate) enum Contender {
    /// Any program that has the task queue's commands.
    Queue(PathBuf),
    GitLoop,
}

#[derive(Clone, Copy)]
pub(crate) struct Figures {
    pub(crate) seconds: f64,
    /// The CPU time of the whole tree of processes.
    pub(crate) cpu_seconds: f64,
    /// The peak memory of the largest process.
    pub(crate) megabytes: f64,
}

pub(crate) fn run(scratch: &mut Scratch, contender: &Contender, case: &Case) -> Result<Figures> {
    scratch.kept_if_failed(|scratch| {
        set_up(scratch, contender, case)?;
        if case.work == Work::Status {
            // `status` changes nothing, so a first run can warm the caches.
            measure(scratch, command(scratch, contender, case))?;
        }
        let figures = measure(scratch, command(scratch, contender, case))?;
        match (case.work, contender) {
            (Work::Status, _) => {
                check_status(&fs::read(scratch.path("stdout"))?, case, case.tasks / 2)?
            }
            (_, Contender::GitLoop) => check_results(scratch, case)?,
            (_, Contender::Queue(program)) => {
                check_results(scratch, case)?;
                let status = scratch.command(program).args(["status", "--json"]).output()?;
                check_status(&status.stdout, case, case.tasks)?;
            }
        }
        Ok(figures)
    })
}

fn set_up(scratch: &Scratch, contender: &Contender, case: &Case) -> Result<()> {
    fs::write(scratch.path("bin/claude"), include_str!("agent.sh"))?;
    fs::set_permissions(scratch.path("bin/claude"), fs::Permissions::from_mode(0o755))?;
    for number in 0..case.files {
        let folder = scratch.path(&format!("repo/src/d{:04}", number / 50));
        fs::create_dir_all(&folder)?;
        let text = format!("a line of file {number}\n").repeat(50);
        fs::write(folder.join(format!("f{number:05}.txt")), text)?;
    }
    if let Contender::Queue(program) = contender {
        scratch.shell(&format!("'{}' init", program.display()))?;
    }
    fs::create_dir(scratch.path("repo/out"))?;
    for name in (case.tasks..case.tasks + case.results).map(id) {
        fs::write(scratch.path(&format!("repo/out/{name}.txt")), &name)?;
    }
    scratch
        .shell(": > out/.keep; echo .praetor/ > .gitignore; git add --all; git commit -qm start")?;
    for number in 0..case.tasks {
        let (Task { seconds, parents }, name) = (case.task(number), id(number));
        let parents = parents.into_iter().map(id).collect::<Vec<_>>().join(",");
        let is_done = case.work == Work::Status && number < case.tasks / 2;
        let status = if is_done { "done" } else { "pending" };
        let created = jiff::Timestamp::from_second(1_767_225_600 + number as i64)?;
        let keys = format!(
            "id: {name}\nstatus: {status}\ndepends_on: [{parents}]\nparallel_ok: true\n\
             agent: claude\nverify: null\nreview: off\nmerge_strategy: manual\ncreated: {created}"
        );
        let body = format!("\n# Task {name}\n\nBENCH:{name}:{seconds}:{parents}:\n");
        scratch.add_task(&name, &keys, &body)?;
    }
    scratch.shell("sync").map(drop)
}

fn command(scratch: &Scratch, contender: &Contender, case: &Case) -> Command {
    let Contender::Queue(program) = contender else {
        let mut shell = scratch.command("sh");
        shell.args(["-ec", include_str!("git_loop.sh")]);
        return shell;
    };
    let (mut command, sessions) = (scratch.command(program), case.sessions().to_string());
    // The stand-in agent never calls this address.
    command.env("ANTHROPIC_API_KEY", "made-up").env("ANTHROPIC_BASE_URL", "http://127.0.0.1:9");
    match case.work {
        Work::Status => command.args(["status", "--json"]),
        Work::InPlace => command.arg("run"),
        _ => command.args(["run", "--merge-strategy", "auto", "--max-parallel", &sessions]),
    };
    command
}

fn measure(scratch: &Scratch, mut command: Command) -> Result<Figures> {
    command.stdout(File::create(scratch.path("stdout"))?);
    command.stderr(File::create(scratch.path("stderr"))?);
    let began = Instant::now();
    let ended = command.spawn()?.wait4()?;
    let (seconds, used) = (began.elapsed().as_secs_f64(), ended.rusage);
    if !ended.status.success() {
        return Err(format!("it ended with {}; see `stderr`", ended.status).into());
    }
    let cpu_seconds = (used.utime + used.stime).as_secs_f64();
    Ok(Figures { seconds, cpu_seconds, megabytes: used.maxrss as f64 / 1e6 })
}

fn check_status(json: &[u8], case: &Case, done: usize) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Row<'a> {
        status: &'a str,
    }
    let rows: Vec<Row<'_>> = serde_json::from_slice(json)?;
    let found = (rows.len(), rows.iter().filter(|row| row.status == "done").count());
    match found == (case.tasks, done) {
        true => Ok(()),
        false => Err(format!("status lists {} tasks, and {} done", found.0, found.1).into()),
    }
}

fn check_results(scratch: &Scratch, case: &Case) -> Result<()> {
    // Each moment at which an agent began or ended.
    let mut changes = Vec::new();
    for name in (0..case.tasks).map(id) {
        let text = fs::read_to_string(scratch.path(&format!("repo/out/{name}.txt")))?;
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [id, "ok"] if id == name => {}
            [id, "ok", began, ended] if id == name => {
                changes.extend([(began.parse::<f64>()?, 1), (ended.parse()?, -1)]);
            }
            _ => return Err(format!("the result of {name} is `{text}`").into()),
        }
    }
    changes.sort_by(|one, other| one.0.total_cmp(&other.0));
    let mut busy = 0;
    for (_, change) in changes {
        busy += change;
        if busy > case.sessions() as i32 {
            return Err(format!("{busy} agents worked at once").into());
        }
    }
    // With every result in the checkout, a clean status means that each is on the branch too.
    match case.work == Work::InPlace || scratch.shell("git status --porcelain")?.is_empty() {
        true => Ok(()),
        false => Err("some results are not committed".into()),
    }
}
