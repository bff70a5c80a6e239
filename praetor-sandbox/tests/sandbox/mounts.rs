//! Where things appear inside, and what becomes of writes to them.

use praetor_sandbox::{Error, Level, Mount, Policy, Sandbox};

use crate::fixture::*;

async fn refusal(policy: Policy) -> String {
    match Sandbox::start(policy).await {
        Err(Error::Mount { cause, .. }) => cause,
        other => panic!("expected a refused mount, got {other:?}"),
    }
}

#[tokio::test]
async fn parents_are_mounted_first_and_the_later_of_two_wins() {
    for level in full().await {
        let project = Project::new();
        let policy = Policy::new(level)
            .mount(Mount::read_only(project.file("early", "early")).at("/home/u/app/sub/file"))
            .mount(Mount::read_only(project.file("late", "late")).at("/home/u/app/sub/../sub/file"))
            .mount(Mount::read_only(project.path("missing")).at("/home/u/app/sub/file").optional())
            .mount(Mount::writable(project.path("work")).at("/home/u/app"));
        let sandbox = start(policy).await;
        assert_eq!(run(&sandbox, "cd /home/u/app; echo made > new; cat sub/file").await, "late");
        assert_eq!(project.read("work/new"), "made\n");
        for beside in ["/stray", "/home/u/stray", "/etc/stray", "/dev/stray"] {
            let (succeeded, output) = attempt(&sandbox, &format!("mkdir {beside}")).await;
            assert!(!succeeded && output.contains("Read-only"), "{output}");
        }
    }
}

#[tokio::test]
async fn a_mount_point_can_be_anywhere_and_leaves_read_only_folders_untouched() {
    for level in full().await {
        let project = Project::new();
        let file = project.file("file", "x");
        project.file("tree/src/lib", "y");
        project.link("tree/link", "src/lib");
        let places = [
            "/tmp/a/b",
            "/run/praetor/a",
            "/usr/new/a",
            "/etc/new",
            "/tree/.git",
            "/tree/src/a/b",
            "/tree/z",
        ];
        let policy = Policy::new(level).mount(Mount::read_only(project.path("tree")).at("/tree"));
        let policy =
            places.iter().fold(policy, |p, place| p.mount(Mount::read_only(&file).at(place)));
        let sandbox = start(policy).await;

        assert_eq!(
            run(&sandbox, &format!("cat {} /tree/link", places.join(" "))).await,
            "xxxxxxxy"
        );
        for script in ["touch /tree/new", "touch /tree/src/new", "echo > /tree/src/lib"] {
            assert!(attempt(&sandbox, script).await.1.contains("Read-only"), "{script}");
        }
        assert!(!project.path("tree/.git").exists() && !project.path("tree/src/a").exists());
    }
}

#[tokio::test]
async fn a_source_behind_symlinks_appears_at_the_path_as_given() {
    for level in confining().await {
        let project = Project::new();
        project.file("versions/1/tool", "tool");
        project.file("store/other", "other");
        project.dir("bin");
        let policy = (project.policy(level))
            .mount(Mount::read_only(project.link("current", "versions/1")))
            .mount(Mount::read_only(project.path("bin")))
            .mount(Mount::read_only(project.link("bin/other", "../store/other")));
        assert_eq!(
            run(&start(policy).await, "cat ../current/tool ../bin/other").await,
            "toolother"
        );
    }
}

#[tokio::test]
async fn a_symlink_left_in_the_workspace_redirects_no_mount_point() {
    for level in full().await {
        let project = Project::new();
        let file = project.file("file", "x");
        let planted = project.link("work/planted", project.dir("victim"));
        for place in [planted.clone(), planted.join("below")] {
            let policy = project.policy(level).mount(Mount::read_only(&file).at(place));
            assert!(refusal(policy).await.contains("symlink"));
        }
        assert_eq!(std::fs::read_dir(project.path("victim")).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_symlink_left_in_the_workspace_exposes_no_source() {
    for level in confining().await {
        let project = Project::new();
        let planted = project.link("work/.praetor", project.dir("secrets"));
        assert!(
            refusal(project.policy(level).mount(Mount::read_only(planted)))
                .await
                .contains("symlink")
        );
    }
}

#[tokio::test]
async fn a_bad_mount_is_the_policys_fault_and_not_the_hosts() {
    for level in every_level().await {
        let project = Project::new();
        let with = |mount| project.policy(level).mount(mount);
        assert!(refusal(with(Mount::read_only(project.path("missing")))).await.contains("No such"));
        assert!(refusal(with(Mount::read_only("relative"))).await.contains("absolute"));
        let dir = project.dir("dir");
        if level.remaps_paths() {
            assert!(refusal(with(Mount::read_only(&dir).at("/"))).await.contains("at /"));
            assert!(
                refusal(with(Mount::read_only(&dir).at("/etc/passwd"))).await.contains("folder")
            );
            assert!(
                refusal(with(Mount::overlay(project.file("file", "")))).await.contains("folder")
            );
            assert!(
                refusal(with(Mount::overlay("/proc").at("/x")))
                    .await
                    .contains("refused an overlay")
            );
            assert!(
                refusal(Policy::new(level).mount(Mount::overlay(&dir))).await.contains("scratch")
            );
        } else {
            assert!(refusal(with(Mount::read_only(&dir).at("/x"))).await.contains("cannot show"));
            assert!(refusal(with(Mount::overlay(&dir))).await.contains("no overlays"));
        }
    }
}

#[tokio::test]
async fn deleting_and_reinstalling_dependencies_leaves_the_users_copy_unchanged() {
    for level in full().await {
        let project = Project::new();
        project.file("a:b,c/node_modules/left/index.js", "left");
        project.file("a:b,c/node_modules/right/index.js", "right");
        let overlay = Mount::overlay(project.path("a:b,c/node_modules"));
        let policy = project.policy(level).mount(overlay.at(project.path("work/node_modules")));

        let sandbox = start(policy.clone()).await;
        let script = "cd node_modules; rm -r left; mkdir left; echo new > left/main.js
            echo ' edited' >> right/index.js; cat */*";
        assert_eq!(run(&sandbox, script).await, "new\nright edited");
        sandbox.stop(FOREVER).await.unwrap();

        assert_eq!(project.read("a:b,c/node_modules/left/index.js"), "left");
        assert_eq!(project.read("a:b,c/node_modules/right/index.js"), "right");
        assert_eq!(std::fs::read_dir(project.path("scratch")).unwrap().count(), 0);
        assert_eq!(run(&start(policy).await, "cat node_modules/*/*").await, "leftright");
    }
}

#[tokio::test]
async fn level_off_hides_nothing() {
    let project = Project::new();
    project.file("beside", "seen");
    assert_eq!(run(&project.sandbox(Level::Off).await, "cat ../beside").await, "seen");
}
