//! However a sandbox ends, nothing in it survives, and nothing outside is touched.
//!
//! Every process inside inherits one pipe. Its end shows that the last of them is dead.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use praetor_sandbox::{Child, Level, Sandbox};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::fixture::*;

/// Leaves a stubborn, detached process, and returns the pipe that only it still holds.
async fn detach(project: &Project, sandbox: &Sandbox) -> pipe::Receiver {
    let script = format!("exec ./probe detach {}", project.path("marker").display());
    let mut child = sandbox.spawn(shell(&script)).await.unwrap();
    assert_eq!(next_line(&mut child).await, "detached");
    assert!(child.wait().await.unwrap().success());
    let pipe = child.stdout.take().unwrap();
    assert!(is_held(&pipe));
    pipe
}

fn is_held(pipe: &pipe::Receiver) -> bool {
    rustix::io::read(pipe, &mut [0]) != Ok(0)
}

async fn closes(mut pipe: pipe::Receiver) {
    let closed = tokio::time::timeout(Duration::from_secs(120), pipe.read(&mut [0])).await;
    assert_eq!(closed.expect("a process survived").unwrap(), 0);
}

/// The host's pids of the keeper and the warden above this project's detached process.
fn supervisors(project: &Project) -> [Pid; 2] {
    let field = |pid: &str, file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}"));
    let parent = |pid: &str| {
        let status = field(pid, "status").ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:\t")).map(str::to_owned)
    };
    let is_named = |pid: &str, name: &str| field(pid, "comm").is_ok_and(|comm| comm.trim() == name);
    let marker = format!("detach\0{}", project.path("marker").display());
    loop {
        let pids = std::fs::read_dir("/proc")
            .unwrap()
            .flat_map(|e| e.ok()?.file_name().into_string().ok());
        let ours =
            pids.filter(|pid| field(pid, "cmdline").is_ok_and(|line| line.contains(&marker)));
        // Its first parent may not have exited yet.
        if let Some(keeper) =
            ours.flat_map(|pid| parent(&pid)).find(|p| is_named(p, "sandbox-keeper"))
        {
            let warden = parent(&keeper).unwrap();
            assert_eq!(parent(&warden), Some(std::process::id().to_string()));
            return [keeper, warden].map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap());
        }
    }
}

async fn bystander(project: &Project) -> (Sandbox, Child) {
    let sandbox = project.sandbox(Level::Off).await;
    let child = sandbox.spawn(shell("cat")).await.unwrap();
    (sandbox, child)
}

#[tokio::test]
async fn stop_returns_only_when_detached_processes_are_dead() {
    let project = Project::new().with_probe();
    let (_other, bystander) = bystander(&project).await;
    for level in every_level().await {
        for grace in [Duration::ZERO, Duration::from_millis(20)] {
            let sandbox = project.sandbox(level).await;
            let pipe = detach(&project, &sandbox).await;
            sandbox.stop(grace).await.unwrap();
            assert!(!is_held(&pipe), "{level}");
            sandbox.stop(FOREVER).await.unwrap();
        }
    }
    assert!(finish(bystander).await.0);
}

#[tokio::test]
async fn stop_catches_a_process_that_keeps_changing_its_pid() {
    let project = Project::new().with_probe();
    for level in every_level().await {
        let sandbox = project.sandbox(level).await;
        let mut child = sandbox.spawn(shell("exec ./probe hop")).await.unwrap();
        assert_eq!(next_line(&mut child).await, "hopping");
        sandbox.stop(Duration::ZERO).await.unwrap();
        assert!(!is_held(child.stdout.as_ref().unwrap()), "{level}");
    }
}

#[tokio::test]
async fn stop_asks_first_and_waits_no_longer_than_needed() {
    for level in every_level().await {
        let project = Project::new();
        let sandbox = project.sandbox(level).await;
        let script = "sh -c \"trap 'echo saved > state; exit' TERM; echo up; read line\"; true";
        let mut child = sandbox.spawn(shell(script)).await.unwrap();
        assert_eq!(next_line(&mut child).await, "up");
        sandbox.stop(FOREVER).await.unwrap();
        assert_eq!(project.read("work/state"), "saved\n");
        assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGTERM));
    }
}

#[tokio::test]
async fn dropping_the_sandbox_or_cancelling_stop_kills_everything() {
    let project = Project::new().with_probe();
    let (_other, bystander) = bystander(&project).await;
    for level in every_level().await {
        let sandbox = project.sandbox(level).await;
        let pipe = detach(&project, &sandbox).await;
        let mut running = sandbox.spawn(shell("cat")).await.unwrap();
        drop(sandbox);
        closes(pipe).await;
        assert_eq!(running.wait().await.unwrap().signal(), Some(libc::SIGKILL));

        let sandbox = project.sandbox(level).await;
        let pipe = detach(&project, &sandbox).await;
        assert!(tokio::time::timeout(Duration::ZERO, sandbox.stop(FOREVER)).await.is_err());
        closes(pipe).await;
    }
    assert!(finish(bystander).await.0);
}

#[tokio::test]
async fn killing_or_freezing_the_keeper_ends_the_sandbox() {
    let project = Project::new().with_probe();
    for level in every_level().await {
        for signal in [Signal::KILL, Signal::STOP] {
            let sandbox = project.sandbox(level).await;
            let pipe = detach(&project, &sandbox).await;
            let [keeper, _] = supervisors(&project);
            kill_process(keeper, signal).unwrap();
            closes(pipe).await;
            sandbox.stop(FOREVER).await.unwrap();
        }
    }
}

#[tokio::test]
async fn without_its_warden_the_keeper_still_ends_the_sandbox() {
    let project = Project::new().with_probe();
    for level in every_level().await {
        let sandbox = project.sandbox(level).await;
        let pipe = detach(&project, &sandbox).await;
        let [_, warden] = supervisors(&project);
        kill_process(warden, Signal::KILL).unwrap();
        drop(sandbox);
        closes(pipe).await;
    }
}

#[tokio::test]
async fn kill_9_of_the_host_leaves_nothing() {
    const ROLE: &str = "PRAETOR_TEST_BE_HOST";
    if let Ok(role) = std::env::var(ROLE) {
        let (level, work) = role.split_once(' ').unwrap();
        let policy = praetor_sandbox::Policy::new(level.parse().unwrap()).workdir(work);
        let sandbox = start(policy.mount(praetor_sandbox::Mount::writable(work))).await;
        let _child = sandbox.spawn(shell("exec >fifo; ./probe detach; sleep 600")).await.unwrap();
        return std::future::pending().await;
    }

    let project = Project::new().with_probe();
    let (other, bystander) = bystander(&project).await;
    run(&other, "mkfifo fifo").await;
    for level in every_level().await {
        let mut pipe = pipe::OpenOptions::new().open_receiver(project.path("work/fifo")).unwrap();
        let role = format!("{level} {}", project.path("work").display());
        let mut host = tokio::process::Command::new(std::env::current_exe().unwrap());
        host.args(["--exact", "lifetime::kill_9_of_the_host_leaves_nothing"]).env(ROLE, role);
        let mut host = host.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        pipe.read_exact(&mut [0; "detached\n".len()]).await.unwrap();
        assert!(is_held(&pipe));
        host.kill().await.unwrap();
        closes(pipe).await;
    }
    assert!(finish(bystander).await.0);
}

#[tokio::test]
async fn ctrl_c_does_not_reach_a_sandbox_that_is_starting() {
    const ROLE: &str = "PRAETOR_TEST_INTERRUPTED";
    if std::env::var_os(ROLE).is_none() {
        // The signals go to a process group that holds nothing but this second run of the test.
        let mut again = tokio::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", "lifetime::ctrl_c_does_not_reach_a_sandbox_that_is_starting"]);
        let output = again.env(ROLE, "1").process_group(0).output().await.unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let _handled = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
    for _ in 0..20 {
        let standby = praetor_sandbox::Standby::new().await;
        rustix::process::kill_current_process_group(rustix::process::Signal::INT).unwrap();
        let sandbox = standby.start(praetor_sandbox::Policy::new(Level::Off)).await.unwrap();
        assert_eq!(run(&sandbox, "echo alive").await, "alive");
    }
}
