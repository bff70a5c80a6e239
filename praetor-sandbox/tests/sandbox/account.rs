//! Who commands run as.

use std::os::unix::fs::MetadataExt;

use praetor_sandbox::{Level, Mount};
use rustix::process::{getgid, getuid};

use crate::fixture::*;

#[tokio::test]
async fn commands_keep_their_user_except_that_nobody_is_root_at_full() {
    for level in confining().await {
        let project = Project::new();
        let sandbox = project.sandbox(level).await;
        let host = [getuid().as_raw(), getgid().as_raw()];
        let [user, group] = host.map(|id| if id == 0 && level == Level::Full { 1000 } else { id });
        let seen = run(&sandbox, "touch made; echo $(id -u):$(id -g) $(stat -c %u:%g made)").await;
        assert_eq!(seen, format!("{user}:{group} {user}:{group}"), "{level}");
        let made = project.path("work/made").metadata().unwrap();
        assert_eq!([made.uid(), made.gid()], host);
    }
}

#[tokio::test]
async fn the_password_database_agrees_with_the_variables() {
    for level in full().await {
        let project = Project::new();
        let home = Mount::writable(project.dir("home")).at("/run/own home");
        let sandbox = start(project.policy(level).mount(home).home("/run/own home")).await;
        let script = r#"test "$(whoami) $(whoami)" = "$USER $LOGNAME"; id -gn > /dev/null
            getent passwd $(id -u) | cut -d: -f6; eval "echo ~$USER"; echo $HOME"#;
        assert_eq!(run(&sandbox, script).await, ["/run/own home"; 3].join("\n"));
    }
}
