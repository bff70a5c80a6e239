use std::process::Command;

use praetor_core::sandbox::Upstream;
use praetor_integrations::forge::{
    CheckState, Error, MergeMethod, Mergeability, NewPullRequest, State, Status, Update, connect,
    overall,
};
use serde_json::json;

use super::{client, open, token};
use crate::fixture::gitea::Gitea;
use crate::fixture::host::eventually;

pub(super) fn one_is_opened_once_and_followed_to_its_end(gitea: &Gitea) {
    let repo = gitea.repository("life");
    let forge = client(&repo, "bot");
    assert_eq!(forge.user().unwrap(), "bot");

    // A stranger's fork has a branch of the same name.
    repo.api("stranger", "POST /forks", json!({}));
    gitea.existing("stranger/life").commit("stranger", "main", "praetor/a", "theirs", "x");
    repo.api(
        "stranger",
        "POST /pulls",
        json!({ "head": "stranger:praetor/a", "base": "main", "title": "x" }),
    );
    assert_eq!(forge.find("praetor/a").unwrap(), None);

    let a = open(&repo, "a", "main");
    assert_eq!((a.number, a.state, &*a.head, &*a.base), (2, State::Open, "praetor/a", "main"));
    assert_eq!(a.url, format!("{}/owner/life/pulls/2", gitea.url));
    let [child, b, c] = [("child", "praetor/a"), ("b", "main"), ("c", "main")]
        .map(|(name, base)| open(&repo, name, base));
    // By now it is on the second page, and another base makes no new one.
    let again = NewPullRequest { head: "praetor/a", base: "praetor/b", title: "again", body: "" };
    assert_eq!(forge.create(&again).unwrap().number, a.number);
    let becomes = |number, wanted| {
        eventually(&format!("{wanted:?}"), || forge.read(number).unwrap().mergeability == wanted);
    };
    becomes(a.number, Mergeability::Clean);

    let long = "é".repeat(70_000);
    forge.update(a.number, &Update { title: Some("New"), body: Some(&long), base: None }).unwrap();
    let stored = repo.get("/pulls/2");
    assert_eq!(stored["title"], "New");
    assert!((50_000..65_536).contains(&stored["body"].as_str().unwrap().len()));

    repo.commit("bot", "praetor/c", "praetor/c", "a", "another text");
    repo.merge(a.number, "squash");
    let merged = forge.read(a.number).unwrap();
    assert_eq!(merged.state, State::Merged);
    assert_eq!(json!(merged.merge_commit), repo.get("/commits?sha=main")[0]["sha"]);
    forge.close(a.number).unwrap();
    becomes(b.number, Mergeability::Behind);
    becomes(c.number, Mergeability::Conflict);

    forge.update(child.number, &Update { base: Some("main"), ..Update::default() }).unwrap();
    for _ in 0..2 {
        forge.close(b.number).unwrap();
    }
    repo.api("owner", "DELETE /branches/praetor/a", json!({}));
    assert_eq!(forge.find("praetor/a").unwrap(), Some(merged));
    let child = forge.read(child.number).unwrap();
    assert_eq!((child.state, &*child.base), (State::Open, "main"));

    let closed = forge.find("praetor/b").unwrap().unwrap();
    assert_eq!((closed.number, closed.state, closed.merge_commit), (b.number, State::Closed, None));
    let second = NewPullRequest { head: "praetor/b", base: "main", title: "b", body: "" };
    let second = forge.create(&second).unwrap().number;
    assert!(second > c.number);
    assert_eq!(forge.find("praetor/b").unwrap().unwrap().number, second);
}

pub(super) fn the_rules_hold_up_a_merge_that_is_pinned_to_its_head(gitea: &Gitea) {
    let repo = gitea.repository("rules");
    let (forge, admin) = (client(&repo, "bot"), client(&repo, "owner"));
    let free = forge.rules("main").unwrap();
    assert_eq!((free.protected, free.can_land_unchecked()), (false, Some(true)));
    repo.protect(&["ci/*"], 0);
    let rules = forge.rules("main").unwrap();
    assert_eq!((rules.protected, rules.can_land_unchecked()), (true, None));
    assert_eq!(rules.required_checks, ["ci/*"]);
    assert_eq!(admin.rules("main").unwrap().can_land_unchecked(), Some(true));

    let [a, b, c] = ["a", "b", "c"].map(|name| open(&repo, name, "main"));
    let post = |commit: &str, name: &str, state| {
        forge.set_status(commit, &Status { name, state, description: "2 tests failed" }).unwrap();
    };
    let state = || overall(&forge.checks(&a.head_commit).unwrap(), &rules.required_checks);
    assert_eq!(overall(&forge.checks(&a.head_commit).unwrap(), &[]), CheckState::Pending);
    for name in ["one", "two", "three", "four"] {
        post(&a.head_commit, name, CheckState::Passed);
    }
    assert_eq!(state(), CheckState::Pending);
    post(&a.head_commit, "ci/test", CheckState::Failed);
    assert_eq!(state(), CheckState::Failed);
    let checks = forge.checks(&a.head_commit).unwrap();
    assert_eq!(checks.len(), 5);
    let failed = checks.iter().find(|check| check.state == CheckState::Failed).unwrap();
    assert_eq!(forge.failure_log(failed, 100).unwrap(), "2 tests failed");

    let stale = forge.auto_merge(a.number, &b.head_commit, MergeMethod::Squash);
    assert!(matches!(stale, Err(Error::Refused(_))), "{stale:?}");
    let ask = |number, head: &str| {
        eventually("Gitea to take the request", || {
            match forge.auto_merge(number, head, MergeMethod::Squash) {
                Err(error) if error.is_temporary() => false,
                other => other.map(|()| true).unwrap(),
            }
        });
    };
    for _ in 0..2 {
        ask(a.number, &a.head_commit);
        ask(b.number, &b.head_commit);
    }
    for _ in 0..2 {
        forge.cancel_auto_merge(b.number).unwrap();
    }
    assert_eq!(forge.read(a.number).unwrap().state, State::Open);
    assert_eq!([&a, &b].map(|it| forge.has_dropped_auto_merge(it.number).unwrap()), [false, true]);
    post(&b.head_commit, "ci/test", CheckState::Passed);
    post(&a.head_commit, "ci/test", CheckState::Passed);
    assert_eq!(state(), CheckState::Passed);
    eventually("the merge", || forge.read(a.number).unwrap().state == State::Merged);
    assert_eq!(repo.get("/commits?sha=main")[0]["parents"].as_array().unwrap().len(), 1);

    // With nothing to wait for, it merges at once.
    post(&c.head_commit, "ci/test", CheckState::Passed);
    ask(c.number, &c.head_commit);
    assert_eq!(forge.read(c.number).unwrap().state, State::Merged);
    assert_eq!(forge.read(b.number).unwrap().state, State::Open);

    repo.api(
        "owner",
        "PATCH /branch_protections/main",
        json!({ "block_on_outdated_branch": true }),
    );
    assert_eq!(admin.rules("main").unwrap().can_land_unchecked(), Some(false));
}

pub(super) fn failures_are_typed_and_git_can_push_with_the_token(gitea: &Gitea) {
    let repo = gitea.repository("failures");
    let (repository, wrong) = token(&repo, "canary-that-gitea-never-made");
    let error = connect(&repository, wrong, Upstream::default()).unwrap().user().unwrap_err();
    assert!(matches!(error, Error::Unauthorized(_)), "{error:?}");
    assert!(!format!("{error} {error:?}").contains("canary"), "{error}");
    assert!(matches!(client(&repo, "bot").read(7), Err(Error::NotFound(_))));

    let a = open(&repo, "a", "main");
    let error = client(&repo, "stranger").close(a.number).unwrap_err();
    assert!(matches!(error, Error::Forbidden(_)), "{error:?}");

    let push = |settings: &[(String, String)]| {
        let mut git = Command::new("git");
        git.current_dir(repo.clone_folder()).env("GIT_TERMINAL_PROMPT", "0");
        git.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (index, (key, value)) in settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        git.args(["push", &repo.remote(), "HEAD:refs/heads/pushed"])
            .output()
            .unwrap()
            .status
            .success()
    };
    let settings = token(&repo, gitea.token("bot")).1.git_config();
    let elsewhere =
        settings.iter().map(|(key, value)| (key.replace("127.0.0.1", "other.test"), value.clone()));
    assert!(!push(&elsewhere.collect::<Vec<_>>()));
    assert!(push(&settings));

    // The remote still has the old name.
    repo.api("owner", "PATCH ", json!({ "name": "renamed" }));
    let forge = client(&repo, "bot");
    forge.comment(a.number, "k", "still here").unwrap();
    assert_eq!(forge.threads(a.number).unwrap()[0].comments[0].text, "still here");
}
