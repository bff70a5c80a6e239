//! What builds and test suites need, and must still be able to do.

use praetor_sandbox::{Command, Level};
use tokio::io::AsyncReadExt;

use crate::fixture::*;

#[tokio::test]
async fn a_project_compiles_runs_and_commits_to_a_repository_of_its_own() {
    for level in confining().await {
        let project = Project::new();
        project.file("work/main.c", "#include <stdio.h>\nint main() { puts(\"built\"); }");
        // The distribution's git comes first, as it is the one that looks for settings in /etc.
        let policy = project.policy(level).env("PATH", "/usr/bin:/bin:/usr/local/bin");
        let sandbox = start(policy.env("HOME", project.path("work"))).await;
        let script = "mkdir a b; cc main.c -o a/main; ln a/main b/link; cp -p a/main b/copy
            mv a/main b/main; chmod 700 b/main; b/main
            git init -q; git add main.c; git -c user.name=T -c user.email=t@test commit -qm made
            git log --format=%s";
        assert_eq!(run(&sandbox, script).await, "built\nmade");
    }
}

#[tokio::test]
async fn the_everyday_parts_of_a_system_are_there() {
    let project = Project::new().with_probe();
    for level in confining().await {
        let script = "echo > /dev/null; head -c1 /dev/urandom /dev/zero > $(mktemp); date; nproc
            ./probe thread; ./probe pair; ./probe localhost; nice true";
        let sandbox = project.sandbox(level).await;
        run(&sandbox, script).await;
        assert_eq!(run(&sandbox, "id -un 0").await, "root");
    }
}

#[tokio::test]
async fn at_full_a_command_has_its_own_network_terminals_and_shared_memory() {
    for level in full().await {
        let project = Project::new().with_probe();
        let sandbox = project.sandbox(level).await;
        for act in ["own-tcp", "own-udp", "own-unix", "pty", "semaphore", "sysv"] {
            run(&sandbox, &format!("./probe {act}")).await;
        }
    }
}

#[tokio::test]
async fn at_full_the_system_describes_the_sandbox_and_has_room_for_locks() {
    for level in full().await {
        let project = Project::new();
        let sandbox = start(project.policy(level).home(project.path("work"))).await;
        let script = ". /etc/profile; touch /var/lock/a /var/run/lock/b $XDG_RUNTIME_DIR/c
            for file in /etc/chromium.d/*; do . $file; done; test -s /etc/resolv.conf
            cat /etc/hostname; uname -n; stat -c %a $XDG_RUNTIME_DIR; wc -c < /etc/machine-id";
        assert_eq!(run(&sandbox, script).await, "praetor\npraetor\n700\n33");
        let hosts_id = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
        assert_ne!(run(&sandbox, "cat /etc/machine-id").await, hosts_id.trim());
        assert_eq!(run(&project.sandbox(level).await, "ls /run/lock").await, "");
    }
}

#[tokio::test]
async fn temporary_files_are_private_and_end_with_the_sandbox() {
    for level in confining().await {
        let project = Project::new();
        let (one, other) = (project.sandbox(level).await, project.sandbox(level).await);
        let script = "dir=$(mktemp -d); mkdir $dir/shut; echo x > $dir/shut/f; chmod 500 $dir/shut; echo $dir";
        let dir = run(&one, script).await;
        assert_eq!(run(&one, &format!("cat {dir}/shut/f")).await, "x");
        assert!(!attempt(&other, &format!("cat {dir}/shut/f")).await.0);
        assert_eq!(level == Level::Full, !std::path::Path::new(&dir).exists());

        one.stop(FOREVER).await.unwrap();
        other.stop(FOREVER).await.unwrap();
        assert_eq!(std::fs::read_dir(project.path("scratch")).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn two_sandboxes_listen_on_one_port_and_each_reaches_its_own_server() {
    for level in full().await {
        let project = Project::new().with_probe();
        let mut running = Vec::new();
        for name in ["first", "second"] {
            let sandbox = project.sandbox(level).await;
            let serve = Command::new("./probe").args(["serve", "3000", name]);
            let mut server = sandbox.spawn(serve).await.unwrap();
            assert_eq!(next_line(&mut server).await, "3000");
            running.push((name, sandbox, server));
        }
        for (name, sandbox, _) in &running {
            assert_eq!(run(sandbox, "./probe dial 3000").await, *name);
        }
    }
}

#[tokio::test]
async fn the_host_reaches_a_server_inside() {
    let project = Project::new().with_probe();
    for level in every_level().await {
        let sandbox = project.sandbox(level).await;
        let mut server = sandbox.spawn(shell("exec ./probe serve 0 inside")).await.unwrap();
        let port = next_line(&mut server).await.parse().unwrap();
        let mut answer = String::new();
        sandbox.connect(port).await.unwrap().read_to_string(&mut answer).await.unwrap();
        assert_eq!(answer, "inside");
    }
}
