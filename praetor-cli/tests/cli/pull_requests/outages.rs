//! A forge that is down, is rate limited or refuses the token; and `loop`.

use serde_json::json;

use super::proxy::Fate;
use super::{RUN, Team, script, try_all};
use crate::fixture::{Ran, eventually};

#[test]
fn a_forge_that_cannot_be_used_parks_only_delivery() {
    try_all(&[
        an_outage_ends_by_itself,
        a_rate_limit,
        a_refused_token,
        a_loop_follows_beside_its_work,
    ]);
}

fn an_outage_ends_by_itself(team: &Team<'_>) {
    ["a", "b"].iter().for_each(|id| team.task(id, json!({})));
    team.proxy.set(|_| Fate::Stopped(""));
    team.praetor(&[RUN, &["--max-wait", "1ms"]].concat()).exits(3);
    assert_eq!(team.statuses(), "a=pending_merge b=pending_merge");
    team.praetor(&["sync"]).exits(3).says("pull requests wait until the forge is back");

    let run = team.start(RUN);
    run.reached("pull requests wait until the forge is back");
    team.proxy.set(|_| Fate::Passes);
    run.finish().exits(0);
    assert_eq!(team.pulls(), "a>main open, b>main open");
    assert_eq!([team.signal_count("a"), team.signal_count("b")], [1, 1]);
}

fn a_rate_limit(team: &Team<'_>) {
    team.task("a", json!({}));
    team.proxy.set(|request| match request.starts_with("POST /api") {
        true => Fate::Stopped("429 Too Many Requests\r\nretry-after: 3600"),
        false => Fate::Passes,
    });
    // It would not be over within `max-wait`.
    team.praetor(&[RUN, &["--max-wait", "30m"]].concat()).exits(3).says("rate limit");
    team.proxy.set(|_| Fate::Passes);
    team.sync();
    assert_eq!(team.pulls(), "a>main open");
}

fn a_refused_token(team: &Team<'_>) {
    ["a", "b", "c"].iter().for_each(|id| team.task(id, json!({})));
    let ran = Ran::of(team.praetor_command(RUN).env("GITEA_TOKEN", "canary-wrong"))
        .exits(3)
        .omits("canary-wrong");
    assert_eq!(ran.stderr.matches("refused the token").count(), 1, "{}", ran.stderr);
    assert_eq!(team.statuses(), "a=pending_merge b=pending_merge c=pending_merge");
    team.sync();
    assert_eq!(team.pulls(), "a>main open, b>main open, c>main open");

    team.proxy.set(|request| match request.contains("/issues/") {
        true => Fate::Stopped("403 Forbidden"),
        false => Fate::Passes,
    });
    team.praetor(&["sync"]).exits(3);
    team.ok(&["status"]).says("praetor cannot follow it").says("put that right");
    team.proxy.set(|_| Fate::Passes);
    team.sync();
    team.ok(&["status"]).omits("cannot follow");
}

fn a_loop_follows_beside_its_work(team: &Team<'_>) {
    let token = team.repo.gitea.token("bot");
    team.task("a", json!({"verify": "env"}));
    team.task("b", json!({"run": "cp a b", "depends_on": ["a"]}));
    script(
        team,
        "a",
        1,
        "env; cat /proc/*/environ /proc/*/cmdline .git/config; git config -l; echo 1 > a",
    );
    // The git that pushes has the token, but not among its arguments.
    let (arguments, folder) = (team.signal_path("arguments"), team.outside(""));
    team.proxy.set(move |request| {
        if request.ends_with("git-receive-pack") {
            let listed = std::process::Command::new("sh")
                .args(["-c", "cat /proc/[0-9]*/cmdline"])
                .output()
                .unwrap();
            std::fs::write(&arguments, listed.stdout).unwrap();
        }
        Fate::Passes
    });
    let flags = ["-vvv", "loop", "--merge-strategy", "pr", "--pull-request-poll", "300ms"];
    let running = team.start(&flags);
    running.reached("[pull_request] a");
    team.ci("praetor/a", "failure", &format!("leaked {token}"));
    eventually("the repair", || team.file("praetor/a", "a") == "1\n2");
    team.merge("a", "squash");
    running.reached("[pull_request] b");
    assert_eq!(team.file("praetor/b", "b"), "1\n2");

    // A forge that never answers holds no task up.
    let (release, released) = std::sync::mpsc::channel::<()>();
    let asked = team.signal_path("asked");
    team.proxy.set(move |_| {
        std::fs::write(&asked, "\n").unwrap();
        let _ = released.recv();
        Fate::Passes
    });
    team.reached("asked");
    team.task("c", json!({"run": "touch c"}));
    running.reached("[task_pending_merge] c");
    drop(release);
    running.reached("[pull_request] c");
    running.interrupt();
    running.finish().omits(token);

    assert!(team.shell("tr '\\0' ' ' < ../signals/arguments").contains(" push "));
    team.ok(&["logs", "a"]).says("PRAETOR_TASK=a");
    // The second is the start of the token's form in git's header.
    let found = team
        .command("grep")
        .args(["-rlF", "-e", token, "-e", "eC1hY2Nlc3MtdG9rZW46"])
        .arg(folder)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}
