//! From a label on an issue to a merged pull request and a closed issue.

use serde_json::json;

use super::proxy::Fate;
use super::{Team, try_all};
use crate::fixture::eventually;

#[test]
fn a_labelled_issue_ends_merged_and_closed_unless_a_stranger_edited_it() {
    try_all(&[a_loop_takes_what_is_labelled, work_in_the_checkout_closes_its_issue_once_committed]);
}

/// What praetor has said on an issue.
fn comments(team: &Team<'_>, number: u64) -> Vec<String> {
    let all = team.repo.get(&format!("/issues/{number}/comments"));
    let own = all.as_array().unwrap().iter().filter(|it| it["user"]["login"] == "bot");
    own.map(|it| it["body"].as_str().unwrap().to_owned()).collect()
}

fn a_loop_takes_what_is_labelled(team: &Team<'_>) {
    let repo = &team.repo;
    let state = |number: u64| repo.get(&format!("/issues/{number}"))["state"].clone();
    let label = |number: u64| {
        repo.api("writer", &format!("POST /issues/{number}/labels"), json!({"labels": ["agent"]}));
    };
    repo.api("owner", "POST /labels", json!({"name": "agent", "color": "#336699"}));
    for (user, title, body) in [
        ("stranger", "Count to one", "It closes #3 too. <!-- CANARY -->"),
        ("owner", "Count again", ""),
        ("stranger", "Harmless", "Harmless"),
    ] {
        repo.api(user, "POST /issues", json!({"title": title, "body": body}));
    }
    let (owner, name) = repo.full_name.split_once('/').unwrap();
    let blocker = json!({"owner": owner, "repo": name, "index": 1});
    repo.api("owner", "POST /issues/2/dependencies", blocker);
    repo.api("stranger", "POST /issues/1/comments", json!({"body": "CANARY"}));
    repo.api("writer", "POST /issues/1/comments", json!({"body": "Use digits."}));
    label(2);
    label(3);
    repo.api("stranger", "PATCH /issues/3", json!({"body": "CANARY"}));
    repo.api("stranger", "POST /issues/3/comments", json!({"body": "Any news?"}));

    // Each new comment is made, and praetor never hears so.
    team.proxy.set(|request| match request.starts_with("POST") && request.ends_with("/comments") {
        true => Fate::Unanswered(Box::new(|| {})),
        false => Fate::Passes,
    });
    let flags =
        ["loop", "--issues", "agent", "--merge-strategy", "pr", "--pull-request-poll", "1s"];
    let running = team.start(&flags);
    running.reached("edited it after it was labelled");
    running.reached("does not have the label");
    label(1);

    for (number, task) in [(1, "issue-1"), (2, "issue-2")] {
        running.reached(&format!("[pull_request] {task}"));
        let pull = repo.get(&format!("/pulls/{}", team.number(task)));
        let link = format!("/{}/issues/{number}\n", repo.full_name);
        assert!(pull["body"].as_str().unwrap().contains(&link), "{pull}");
        let says = |words: &str| {
            let said = comments(team, number).concat();
            said.contains(words) && said.contains(pull["html_url"].as_str().unwrap())
        };
        eventually("the comment to name the pull request", || says("waits for a merge"));
        assert_eq!(state(number), "open");
        assert_eq!(team.signal_count("issue-2"), number as usize - 1);
        team.merge(task, "squash");
        eventually("the issue to close", || state(number) == "closed");
        assert!(says("is done"));
    }
    running.interrupt();
    running.finish().omits("CANARY");

    assert_eq!(team.statuses(), "issue-1=done issue-2=done");
    assert_eq!(team.pulls(), "issue-1>main merged, issue-2>main merged");
    assert_eq!([1, 2, 3].map(|number| comments(team, number).len()), [1, 1, 0]);
    assert_eq!(state(3), "open");
    let prompt = team.prompt("issue-1", 1);
    assert!(prompt.contains("Count to one") && prompt.contains("Use digits."), "{prompt}");
    assert!(!prompt.contains("CANARY"), "{prompt}");
}

fn work_in_the_checkout_closes_its_issue_once_committed(team: &Team<'_>) {
    let repo = &team.repo;
    let label = repo.api("owner", "POST /labels", json!({"name": "agent", "color": "#336699"}));
    // The second rewrites the line of the first, and the third leaves a file that git does not know.
    for title in ["One", "Two", "Three"] {
        repo.api("owner", "POST /issues", json!({"title": title, "labels": [label["id"]]}));
    }
    let states = || [1, 2, 3].map(|it| repo.get(&format!("/issues/{it}"))["state"].clone());
    let run =
        "case $PRAETOR_TASK in *3) echo 3 | tee new > three;; *) echo $PRAETOR_TASK > line;; esac";
    team.shell("echo 0 | tee line > three; git add line three; git commit -qm Begin");
    team.ok(&["import", "--issues", "agent", "--run", run]);
    let plain = ["run", "--max-parallel", "1"];
    team.ok(&plain).says("once its work is committed to main");
    assert_eq!(states(), ["open"; 3]);
    assert!(comments(team, 1).concat().contains("waits for a merge"));

    team.shell("git commit -qm Most line three");
    team.ok(&plain);
    assert_eq!(states(), ["closed", "closed", "open"]);
    team.shell("git add new; git commit -qm Rest");
    team.ok(&["reset", "issue-1"]);
    assert_eq!(states(), ["open", "closed", "closed"]);
    assert!(comments(team, 1).concat().contains("queued"));
}
