//! Starting commands, talking to them and hearing how they ended.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;

use praetor_sandbox::{Command, Error, Level, Mount, Policy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;

use crate::fixture::*;

#[tokio::test]
async fn the_three_streams_and_the_status_come_back() {
    for level in every_level().await {
        let sandbox = start(Policy::new(level)).await;
        let script = "cat /dev/stdin >/dev/stdout; echo err >/dev/stderr; exit 7";
        let mut child = sandbox.spawn(Command::new("sh").args(["-c", script])).await.unwrap();
        let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let (input, mut out, mut err) = (vec![b'x'; 2 << 20], Vec::new(), String::new());
        let write = async { stdin.write_all(&input).await.map(|()| drop(stdin)) };
        tokio::try_join!(write, stdout.read_to_end(&mut out)).unwrap();
        child.stderr.take().unwrap().read_to_string(&mut err).await.unwrap();

        assert!(out == input && err == "err\n", "{level}: {err}");
        assert_eq!(child.wait().await.unwrap().code(), Some(7));
        assert_eq!(child.wait().await.unwrap().code(), Some(7));
    }
}

#[tokio::test]
async fn a_command_gets_the_policys_variables_and_none_of_the_hosts() {
    for level in every_level().await {
        let sandbox = start(Policy::new(level).env("A", "policy").env("B", "policy")).await;
        let child = sandbox.spawn(Command::new("env").env("B", "command")).await.unwrap();
        let expected = "A=policy\nB=command\nPATH=/usr/local/bin:/usr/bin:/bin\n";
        let git = "GIT_ATTR_NOSYSTEM=1\nGIT_CONFIG_NOSYSTEM=1\n";
        let output = finish(child).await.1;
        assert_eq!(output.contains(git), level == Level::Landlock);
        assert_eq!(output.replace(git, ""), expected);
    }
}

#[tokio::test]
async fn programs_are_looked_up_on_the_path_inside() {
    for level in every_level().await {
        let project = Project::new();
        project.link("work/greet", "/bin/sh");
        let sandbox = start(project.policy(level).env("PATH", project.path("work"))).await;
        let child = sandbox.spawn(Command::new("greet").args(["-c", "echo hi"])).await.unwrap();
        assert_eq!(finish(child).await.1, "hi\n");

        let Err(Error::Spawn { program, source, .. }) = sandbox.spawn(Command::new("ls")).await
        else {
            panic!("found a program that is not on PATH");
        };
        assert_eq!((&*program, source.kind()), ("ls", ErrorKind::NotFound));
    }
}

#[tokio::test]
async fn bad_commands_are_errors_that_leave_the_sandbox_usable() {
    for level in every_level().await {
        let project = Project::new();
        let sandbox = project.sandbox(level).await;
        let lost = sandbox.spawn(Command::new("true").current_dir("missing")).await;
        assert!(
            matches!(lost, Err(Error::Workdir { path, .. }) if path == project.path("work/missing"))
        );
        for (arg, kind) in [
            ("a\0b".to_owned(), ErrorKind::InvalidInput),
            ("x".repeat(8 << 20), ErrorKind::ArgumentListTooLong),
        ] {
            let refused = sandbox.spawn(Command::new("true").arg(arg)).await;
            assert!(matches!(refused, Err(Error::Spawn { source, .. }) if source.kind() == kind));
        }
        assert_eq!(run(&sandbox, "echo alive").await, "alive");
    }
}

#[tokio::test]
async fn large_and_non_utf8_input_arrives_whole() {
    for level in every_level().await {
        let project = Project::new();
        let odd = project.path("work").join(OsStr::from_bytes(b"\xff a:b,c"));
        std::fs::create_dir(&odd).unwrap();
        let big = "x".repeat(100_000);
        let policy = Policy::new(level).mount(Mount::writable(&odd)).workdir(&odd);
        let sandbox =
            start((0..5).fold(policy, |policy, n| policy.env(format!("V{n}"), &big))).await;

        let command = shell("echo $# ${#5} ${#V4} > sizes").args([&big; 6]);
        assert!(finish(sandbox.spawn(command).await.unwrap()).await.0);
        assert_eq!(std::fs::read_to_string(odd.join("sizes")).unwrap(), "5 100000 100000\n");
    }
}

#[tokio::test]
async fn signals_and_dropping_reach_the_whole_group_and_no_other() {
    for level in every_level().await {
        let sandbox = start(Policy::new(level)).await;
        let pipeline = async || {
            let mut child = sandbox.spawn(shell("cat | { echo up; exec cat; }")).await.unwrap();
            assert_eq!(next_line(&mut child).await, "up");
            child
        };
        let (mut interrupted, mut killed) = (pipeline().await, pipeline().await);
        let (mut dropped, spared) = (pipeline().await, pipeline().await);

        interrupted.interrupt();
        killed.kill();
        assert_eq!(interrupted.wait().await.unwrap().signal(), Some(libc::SIGINT));
        assert_eq!(killed.wait().await.unwrap().signal(), Some(libc::SIGKILL));
        let (_input, output) = (dropped.stdin.take(), dropped.stdout.take());
        drop(dropped);
        for output in [interrupted.stdout.take(), killed.stdout.take(), output] {
            assert_eq!(output.unwrap().read(&mut [0]).await.unwrap(), 0);
        }
        assert!(finish(spared).await.0);
    }
}

#[tokio::test]
async fn kill_reaches_what_a_finished_command_left_behind() {
    for level in every_level().await {
        let sandbox = start(Policy::new(level)).await;
        let mut child = sandbox.spawn(shell("sleep 3600 &")).await.unwrap();
        assert!(child.wait().await.unwrap().success());
        child.kill();
        assert_eq!(finish(child).await, (true, String::new()));
    }
}

#[tokio::test]
async fn commands_of_one_sandbox_can_signal_each_other() {
    for level in every_level().await {
        let sandbox = start(Policy::new(level)).await;
        let mut server = sandbox.spawn(shell("echo $$; exec cat")).await.unwrap();
        let pid = next_line(&mut server).await;
        run(&sandbox, &format!("test -d /proc/{pid}; kill {pid}")).await;
        assert_eq!(server.wait().await.unwrap().signal(), Some(libc::SIGTERM));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn a_large_busy_host_launches_many_sandboxes_and_commands_at_once() {
    let _ballast = std::hint::black_box(vec![1u8; 512 << 20]);
    let levels = every_level().await;
    let shared = Arc::new(start(Policy::new(levels[0])).await);
    let mut launches = JoinSet::new();
    for (n, level) in levels.into_iter().cycle().take(64).enumerate() {
        let shared = shared.clone();
        launches.spawn(async move {
            let own = start(Policy::new(level)).await;
            let script = format!("echo {n}");
            let outputs = tokio::join!(run(&own, &script), run(&shared, &script));
            assert_eq!(outputs, (n.to_string(), n.to_string()));
            own.stop(FOREVER).await.unwrap();
        });
    }
    assert_eq!(launches.join_all().await.len(), 64);
}

#[tokio::test]
async fn nothing_starts_after_stop() {
    let sandbox = start(Policy::new(Level::Off)).await;
    sandbox.stop(FOREVER).await.unwrap();
    assert!(matches!(sandbox.spawn(Command::new("true")).await, Err(Error::Stopped)));
    assert!(matches!(sandbox.connect(1).await, Err(Error::Stopped)));
}
