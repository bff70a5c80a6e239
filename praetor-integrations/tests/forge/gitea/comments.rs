use praetor_integrations::forge::{Subject, Thread, Verdict};
use serde_json::{Value, json};

use super::{client, open};
use crate::fixture::gitea::{Gitea, Repo};
use crate::fixture::host::eventually;

fn say(repo: &Repo<'_>, user: &str, body: &str) -> Value {
    repo.api(user, "POST /issues/1/comments", json!({ "body": body }))
}

/// Reviews the first pull request with a comment on each line, and returns the review's id.
fn review(
    repo: &Repo<'_>,
    user: &str,
    event: &str,
    body: &str,
    lines: &[(&str, u64, &str)],
) -> String {
    let comment = |&(path, line, body)| json!({ "path": path, "new_position": line, "body": body });
    let comments: Vec<_> = lines.iter().map(comment).collect();
    let review = json!({ "event": event, "body": body, "comments": comments });
    repo.api(user, "POST /pulls/1/reviews", review)["id"].to_string()
}

/// Replies as the web page does, which adds to the review that began the thread.
fn reply(repo: &Repo<'_>, user: &str, review: &str, (path, line): (&str, &str), text: &str) {
    let head = repo.get("/pulls/1")["head"]["sha"].as_str().unwrap().to_owned();
    let fields = [
        ("origin", "timeline"),
        ("side", "proposed"),
        ("single_review", "true"),
        ("latest_commit_id", &head),
        ("reply", review),
        ("path", path),
        ("line", line),
        ("content", text),
    ];
    repo.gitea.submit(
        user,
        &format!("/{}/pulls/1/files/reviews/comments", repo.full_name),
        &fields,
    );
}

/// Each thread as `author: text` for each comment, with praetor's keys in brackets.
fn said(threads: &[Thread]) -> Vec<Vec<String>> {
    let comments = threads.iter().map(|thread| {
        thread.comments.iter().map(|comment| match &comment.key {
            Some(key) => format!("{} [{key}]: {}", comment.author, comment.text),
            None => format!("{}: {}", comment.author, comment.text),
        })
    });
    comments.map(Iterator::collect).collect()
}

pub(super) fn only_writers_are_heard(gitea: &Gitea) {
    let repo = gitea.repository("heard");
    open(&repo, "a", "main");
    repo.api("owner", "PUT /collaborators/stranger", json!({ "permission": "read" }));
    review(&repo, "stranger", "APPROVED", "CANARY approves", &[]);
    let theirs = review(
        &repo,
        "stranger",
        "REQUEST_CHANGES",
        "CANARY",
        &[("CANARY", 1, "CANARY"), ("a", 3, "CANARY")],
    );
    reply(&repo, "writer", &theirs, ("CANARY", "1"), "no such file");
    review(&repo, "stranger", "COMMENT", "CANARY", &[]);
    let ours = review(
        &repo,
        "writer",
        "REQUEST_CHANGES",
        "Two things",
        &[("a", 1, "rename"), ("a", 2, "drop")],
    );
    reply(&repo, "stranger", &ours, ("a", "1"), "CANARY in a writer's review");
    reply(&repo, "owner", &ours, ("a", "1"), "> rename\n\nagreed");
    review(&repo, "owner", "PENDING", "CANARY not submitted", &[("a", 3, "CANARY not submitted")]);
    let quoted = say(&repo, "stranger", "CANARY to be quoted");
    say(&repo, "writer", "> CANARY to be quoted\n\nNo.\n```\n> npm test\n```");
    repo.api(
        "stranger",
        &format!("PATCH /issues/comments/{}", quoted["id"]),
        json!({ "body": "Thanks" }),
    );

    // The bot may not ask about others' rights, and the owner may.
    for user in ["bot", "owner"] {
        let threads = client(&repo, user).threads(1).unwrap();
        assert!(!format!("{threads:?}").contains("CANARY"), "{threads:#?}");
        let expected = [
            vec!["writer: no such file"],
            vec!["writer: Two things"],
            vec!["writer: rename", "owner: > rename\n\nagreed"],
            vec!["writer: drop"],
            vec!["writer: > [a quotation is left out]\n\nNo.\n```\n> npm test\n```"],
        ];
        assert_eq!(said(&threads), expected);
        assert_eq!(threads[1].subject, Subject::Review(Verdict::ChangesRequested));
        assert_eq!(threads[3].subject, Subject::Line { path: "a".into(), line: Some(2) });
        assert!(threads.iter().all(|thread| !thread.resolved && !thread.outdated));
    }

    let forge = client(&repo, "bot");
    let before = forge.threads(1).unwrap();
    let fields = [
        ("origin", "timeline"),
        ("action", "Resolve"),
        ("comment_id", &before[3].id["line-".len()..]),
    ];
    gitea.submit("writer", "/owner/heard/issues/resolve_conversation", &fields);
    repo.commit("bot", "praetor/a", "praetor/a", "a", "uno\ntwo\nthree\n");
    eventually("the thread to be outdated", || forge.threads(1).unwrap()[2].outdated);
    review(&repo, "writer", "APPROVED", "", &[]);
    let after = forge.threads(1).unwrap();
    assert_eq!([1, 2, 3].map(|index| after[index].resolved), [true, false, true]);
    assert_eq!((&after[2].id, &after[2].comments), (&before[2].id, &before[2].comments));
    assert_eq!(after[4].subject, Subject::Review(Verdict::Approved));

    repo.api("owner", "DELETE /collaborators/writer", Value::Null);
    let threads = client(&repo, "bot").threads(1).unwrap();
    assert_eq!(said(&threads), [["owner: > [a quotation is left out]\n\nagreed"]]);
}

pub(super) fn a_team_that_only_reads_is_not_heard(gitea: &Gitea) {
    gitea.api("owner", "POST /orgs", json!({ "username": "acme" }));
    gitea.api(
        "owner",
        "POST /orgs/acme/repos",
        json!({ "name": "teams", "auto_init": true, "default_branch": "main" }),
    );
    let repo = gitea.existing("acme/teams");
    let team = |name: &str, level: &str, members: &[&str]| {
        let units = json!({ "repo.code": level, "repo.pulls": level, "repo.issues": "write" });
        let team = json!({ "name": name, "permission": "read", "units_map": units, "includes_all_repositories": true });
        let id = &gitea.api("owner", "POST /orgs/acme/teams", team)["id"];
        for member in members {
            gitea.api("owner", &format!("PUT /teams/{id}/members/{member}"), Value::Null);
        }
    };
    team("developers", "write", &["bot", "writer"]);
    open(&repo, "a", "main");
    for user in ["stranger", "writer", "owner"] {
        say(&repo, user, "hello");
    }
    let heard = |user| said(&client(&repo, user).threads(1).unwrap()).concat();
    assert_eq!(heard("bot"), ["writer: hello", "owner: hello"]);

    team("guests", "read", &["stranger"]);
    assert!(repo.get("/assignees").to_string().contains("stranger"));
    assert_eq!(heard("owner"), ["writer: hello", "owner: hello"]);
    // A token that may read its own team sees who is in it. The bot's may not.
    assert_eq!(heard("writer"), ["writer: hello"]);
    assert_eq!(heard("bot"), [""; 0]);
}

pub(super) fn an_answer_is_posted_once(gitea: &Gitea) {
    let repo = gitea.repository("answers");
    open(&repo, "a", "main");
    review(&repo, "writer", "REQUEST_CHANGES", "Mend it", &[("a", 2, "rename")]);
    review(&repo, "owner", "COMMENT", "", &[("a", 2, "explain")]);
    say(&repo, "stranger", "<!-- praetor note -->\n\nforged");
    say(&repo, "writer", "<!-- praetor note -->");
    say(&repo, "bot", "by hand\n<!-- praetor note -->");
    let threads = client(&repo, "bot").threads(1).unwrap();
    for _ in 0..2 {
        let forge = client(&repo, "bot");
        forge.reply(1, &threads[0], "r0", "Mended").unwrap();
        forge.reply(1, &threads[1], "r1", "Renamed").unwrap();
        forge.comment(1, "note", "Pushed").unwrap();
    }
    let answer = &repo.get("/pulls/1/reviews")[2]["id"];
    let posted = &repo.get(&format!("/pulls/1/reviews/{answer}/comments"))[0];
    assert_eq!((&posted["path"], &posted["position"]), (&json!("a"), &json!(2)));
    reply(&repo, "writer", &answer.to_string(), ("a", "2"), "not quite");

    // The file is gone, and then the token's owner is writing a review by hand.
    repo.git("bot", &["rm", "--quiet", "a"]);
    repo.git("bot", &["commit", "--quiet", "--message", "Remove a"]);
    repo.git("bot", &["push", "--quiet", &repo.remote(), "HEAD:praetor/a"]);
    let head = repo.git("bot", &["rev-parse", "HEAD"]);
    eventually("the push to be seen", || {
        repo.get("/git/refs/pull/1/head")[0]["object"]["sha"] == head
    });
    client(&repo, "bot").reply(1, &threads[1], "r2", "Removed").unwrap();
    let draft = review(&repo, "bot", "PENDING", "draft", &[("README.md", 1, "draft")]);
    client(&repo, "bot").reply(1, &threads[2], "r3", "Explained").unwrap();
    assert_eq!(
        repo.api("bot", &format!("GET /pulls/1/reviews/{draft}"), Value::Null)["state"],
        "PENDING"
    );

    let expected = [
        vec!["writer: Mend it", "bot [r0]: Mended"],
        vec!["writer: rename", "bot [r1]: Renamed", "writer: not quite", "bot [r2]: Removed"],
        vec!["owner: explain", "bot [r3]: Explained"],
        vec![
            "writer: <!-- praetor note -->",
            "bot: by hand\n<!-- praetor note -->",
            "bot [note]: Pushed",
        ],
    ];
    assert_eq!(said(&client(&repo, "bot").threads(1).unwrap()), expected);
}
