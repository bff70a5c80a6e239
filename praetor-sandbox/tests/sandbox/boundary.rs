//! What a command cannot do. The self-test holds most of the acts; the rest are here.

use std::os::fd::AsRawFd;

use praetor_sandbox::{Level, Mount, Policy, self_test};

use crate::fixture::*;

#[tokio::test]
async fn the_self_test_finds_exactly_the_gaps_that_a_level_names() {
    for level in every_level().await {
        let project = Project::new();
        // Deeper than the address of a unix socket can hold.
        let scratch = project.dir(&"deep/".repeat(30));
        let findings = self_test(level, &scratch).await.unwrap();
        assert!(findings.len() >= 22, "{findings:#?}");
        for finding in &findings {
            assert!(!finding.is_breach(), "{level}: {finding:?}");
            assert_eq!(finding.denied, !finding.known_gap, "{level}: {finding:?}");
        }
        assert_eq!(level.gaps().is_empty(), findings.iter().all(|finding| finding.denied));
        assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn hidden_files_stay_hidden_by_every_way_of_naming_them() {
    for level in confining().await {
        let project = Project::new();
        let secret = project.file("checkout/.env", "canary");
        project.link("work/up", "..");
        let sandbox = project.sandbox(level).await;
        let scripts = [
            "cat ../checkout/.env",
            "cat up/checkout/.env",
            "ls ../checkout",
            "echo hook > ../checkout/pre-commit",
            &format!("cat /proc/self/root{}", secret.display()),
            "cat /proc/self/cwd/../checkout/.env",
            "mv ../checkout/.env .",
        ];
        assert_denied(&project, &sandbox, &scripts).await;
    }
}

#[tokio::test]
async fn a_read_only_mount_cannot_be_changed() {
    for level in confining().await {
        let project = Project::new();
        project.file("objects/pack", "data");
        let sandbox =
            start(project.policy(level).mount(Mount::read_only(project.path("objects")))).await;
        assert_eq!(run(&sandbox, "cat ../objects/pack").await, "data");
        let scripts = ["echo x >> ../objects/pack", "mkdir ../objects/new", "rm ../objects/pack"];
        assert_denied(&project, &sandbox, &scripts).await;
    }
}

#[tokio::test]
async fn protected_paths_in_the_workspace_cannot_be_changed_or_replaced() {
    for level in full().await {
        let project = Project::new();
        let pointer = project.file("work/.git", "real");
        project.file("work/.praetor/config.toml", "");
        let policy = (project.policy(level))
            .mount(Mount::read_only(project.file("shadow", "shadow")).at(pointer))
            .mount(Mount::read_only(project.path("work/.praetor")));
        let sandbox = start(policy).await;
        assert_eq!(run(&sandbox, "cat .git").await, "shadow");
        let scripts = ["echo x > .git", "touch .praetor/x", "mv .praetor aside", "rm .git"];
        assert_denied(&project, &sandbox, &scripts).await;
    }
}

#[tokio::test]
async fn the_keeper_is_out_of_reach() {
    let project = Project::new().with_probe();
    for level in confining().await {
        let sandbox = project.sandbox(level).await;
        let keeper = run(&sandbox, "echo $PPID").await;
        // The same acts work on a process that is a command's to touch.
        let mut peer = sandbox.spawn(shell("echo $$; exec cat")).await.unwrap();
        let peer = next_line(&mut peer).await;
        for act in ["cat /proc/PID/environ", "readlink /proc/PID/fd/0", "head -c0 /proc/PID/maps"] {
            assert!(!attempt(&sandbox, &act.replace("PID", &keeper)).await.0, "{level}: {act}");
            run(&sandbox, &act.replace("PID", &peer)).await;
        }
        for act in ["trace", "take-descriptor", "starve"] {
            let (succeeded, output) = attempt(&sandbox, &format!("./probe {act} {keeper}")).await;
            assert!(!succeeded && output.ends_with("not permitted"), "{level}: {act}: {output}");
        }
        attempt(&sandbox, &format!("kill -STOP {keeper} || true; kill -KILL {keeper}")).await;
        assert_eq!(run(&sandbox, "echo $PPID").await, keeper);
    }
}

#[tokio::test]
async fn no_descriptor_of_the_host_or_the_keeper_is_inherited() {
    let project = Project::new();
    let leak = std::fs::File::open(project.file("secret", "canary")).unwrap();
    let leak = rustix::io::dup(leak).unwrap();
    let script = format!("cat /proc/self/fd/{}", leak.as_raw_fd());
    let plain = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
    assert_eq!(plain.stdout, b"canary");
    for level in every_level().await {
        // The fourth is the listing itself.
        assert_eq!(run(&project.sandbox(level).await, "ls /proc/self/fd").await, "0\n1\n2\n3");
    }
}

#[tokio::test]
async fn commands_have_no_privileges() {
    for level in confining().await {
        let sandbox = start(Policy::new(level)).await;
        let status = run(&sandbox, "cat /proc/self/status").await;
        for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
            assert!(status.contains(&format!("{set}:\t0000000000000000")), "{status}");
        }
        assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");
    }
}

/// These only ask whether an act would be allowed, so that a failure here harms nothing.
#[tokio::test]
async fn root_gains_nothing_from_owning_the_systems_files() {
    for level in full().await {
        let project = Project::new();
        let sandbox = project.sandbox(level).await;
        let mounts = run(&sandbox, "cat /proc/self/mountinfo").await;
        let writable = mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        let mut writable: Vec<_> =
            writable.filter(|f| !f[5].starts_with("ro")).map(|f| f[4]).collect();
        writable.sort_unstable();
        let work = project.path("work");
        let own = run(&sandbox, "echo /run/user/$(id -u)").await;
        let mut expected = vec!["/dev/pts", "/dev/shm", "/tmp", work.to_str().unwrap()];
        expected.extend(["/run/lock", "/run/postgresql", &own]);
        expected.sort_unstable();
        assert_eq!(writable, expected);

        if rustix::process::getuid().is_root() {
            let scripts = ["test -w /usr/bin", "test -w /etc/passwd", "test -w /proc/self/comm"];
            assert_denied(&project, &sandbox, &scripts).await;
            run(
                &sandbox,
                "test ! -e /etc/shadow -a ! -e /etc/ssl/private -a ! -f /proc/kpageflags",
            )
            .await;
        }
    }
}

#[tokio::test]
async fn the_filter_answers_for_dangerous_calls() {
    let project = Project::new().with_probe();
    let control = run(&project.sandbox(Level::Off).await, "./probe filtered").await;
    for level in confining().await {
        let answers = run(&project.sandbox(level).await, "./probe filtered").await;
        assert_eq!(answers.lines().count(), 10);
        for (index, (inside, outside)) in answers.lines().zip(control.lines()).enumerate() {
            let expected = if index < 3 { libc::ENOSYS } else { libc::EPERM };
            assert!(inside.ends_with(&format!("={expected}")), "{level}: {inside}");
            if inside == outside {
                skip(&format!("the host gives the filter's answer by itself: {outside}"));
            }
        }
    }
}

#[tokio::test]
async fn landlock_closes_what_namespaces_would_have_made_private() {
    for level in available(&[Level::Landlock]).await {
        let project = Project::new().with_probe();
        let sandbox = project.sandbox(level).await;
        let scripts = ["./probe sysv", "./probe own-udp", "./probe pty", "./probe semaphore"];
        assert_denied(&project, &sandbox, &scripts).await;
        assert_denied(&project, &sandbox, &["rm $(mktemp -p ..)"]).await;
        if attempt(&project.sandbox(Level::Off).await, "./probe xattr ../probe.c").await.0 {
            assert_denied(&project, &sandbox, &["./probe xattr ../probe.c"]).await;
        }
    }
}
