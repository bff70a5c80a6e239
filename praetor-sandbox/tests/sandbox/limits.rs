//! Whatever `Sandbox::caps` claims is in force.

use praetor_sandbox::{Cap, Caps, Level};

use crate::fixture::*;

#[tokio::test]
async fn the_process_count_is_capped_where_it_says_so() {
    let project = Project::new().with_probe();
    for level in every_level().await {
        let sandbox = start(project.policy(level).max_processes(10)).await;
        let children = run(&sandbox, "exec ./probe children 30").await;
        match sandbox.caps().processes {
            Cap::Total(10) => assert_eq!(children, "9", "{level}"),
            cap => assert_eq!((cap, &*children), (Cap::Unlimited, "30"), "{level}"),
        }
        if level == Level::Full && !rustix::process::getuid().is_root() {
            assert_eq!(sandbox.caps().processes, Cap::Total(10));
        }
    }
}

#[tokio::test]
async fn memory_is_capped_but_address_space_is_not() {
    let project = Project::new().with_probe();
    for level in every_level().await {
        let sandbox = start(project.policy(level).max_memory(64 << 20)).await;
        assert!(
            matches!(sandbox.caps().memory, Cap::Total(cap) | Cap::PerProcess(cap) if cap == 64 << 20)
        );
        run(&sandbox, "./probe allocate 16; ./probe reserve 65536").await;
        assert_denied(&project, &sandbox, &["./probe allocate 128"]).await;
        assert_eq!(project.sandbox(level).await.caps(), Caps::default());
    }
}

#[tokio::test]
async fn absurd_limits_do_no_harm() {
    for level in every_level().await {
        let project = Project::new();
        let sandbox =
            start(project.policy(level).max_memory(u64::MAX).max_processes(u32::MAX)).await;
        assert_eq!(run(&sandbox, "echo fine").await, "fine");
    }
}
