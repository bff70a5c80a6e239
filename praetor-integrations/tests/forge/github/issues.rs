//! Issues as tasks.

use praetor_core::task_sources::Origin;
use praetor_core::{ErrorKind, Status};
use serde_json::{Value, json};

use super::Reply::{Json, Raw};
use super::threads::{grant, page, post, user};
use super::{GitHub, Reply, TOKEN, failure, mutated, ok, with_github};
use crate::fixture::host::eventually;
use crate::source::{LABEL, Source, lines, update};

const BEFORE: &str = "2020-01-01T00:00:01Z";
const LABELLED: &str = "2020-01-01T00:00:02Z";
const AFTER: &str = "2020-01-01T00:00:03Z";

fn source(github: &GitHub) -> Source {
    grant(github);
    Source::new("github", &github.url, "git@github.test:o/r", TOKEN)
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A stranger's open issue with the label, as REST has it, with `more` fields replaced.
fn issue(number: u64, more: Value) -> Value {
    let issue = json!({
        "number": number, "repository_url": "https://github.test/api/v3/repos/o/r",
        "title": "CANARY", "body": null, "state": "open", "comments": 0, "updated_at": AFTER,
        "user": { "login": "stranger", "type": "User" }, "labels": [{ "name": "Praetor" }, "bug"],
        "issue_dependencies_summary": { "total_blocked_by": 0 }, "sub_issues_summary": { "total": 0 },
    });
    with(issue, more)
}

fn issue_data(issue: Value) -> Reply {
    ok(json!({ "data": { "repository": { "issue": issue } } }))
}

fn labelled(actor: Value, name: &str) -> Value {
    json!({
        "__typename": "LabeledEvent", "createdAt": LABELLED, "actor": actor, "label": { "name": name },
    })
}

/// An issue that a writer labelled, with `later` events, and `edits` of its body, newest first.
fn history(later: &[Value], edits: &[(&str, &str)], next: Option<&str>) -> Reply {
    let nodes = edits.iter().map(|(login, at)| json!({ "editedAt": at, "editor": user(login) }));
    let events = [&[labelled(user("writer"), "Praetor")], later].concat();
    issue_data(json!({
        "title": "Work", "body": "Do it.\r\n<!-- CANARY -->",
        "lastEditedAt": edits.first().map(|(_, at)| at),
        "editor": edits.first().map(|(login, _)| user(login)),
        "userContentEdits": page(nodes.collect(), next), "timelineItems": { "nodes": events },
    }))
}

fn comments(said: &[(&str, &str)]) -> Reply {
    let posts = said.iter().map(|(login, body)| post(login, body, json!({ "isMinimized": false })));
    issue_data(json!({ "comments": page(posts.collect(), None) }))
}

#[test]
fn an_issue_is_taken_on_a_writers_label_and_read_once_while_it_is_unchanged() {
    with_github(|github, _| {
        let source = source(github);
        let mut all: Vec<_> = (1..=7).map(|number| issue(number, json!({}))).collect();
        all[0]["comments"] = json!(4);
        all.push(issue(8, json!({ "pull_request": { "url": null } })));
        all.push(issue(9, json!({ "labels": ["bug"] })));
        github.on("GET /issues", [ok(json!(all))]);
        let renamed = |login| json!({ "__typename": "RenamedTitleEvent", "createdAt": AFTER, "actor": user(login) });
        let bot = json!({ "__typename": "Bot", "login": "writer" });
        github.on(
            "IssueHistory",
            [
                history(&[renamed("writer")], &[("writer", AFTER), ("stranger", BEFORE)], None),
                history(&[], &[("stranger", LABELLED)], None),
                history(&[], &[("writer", AFTER)], Some("c1")),
                history(&[], &[("stranger", AFTER)], None),
                history(&[renamed("stranger")], &[], None),
                history(&[labelled(user("stranger"), LABEL)], &[], None),
                history(&[labelled(bot, LABEL)], &[], None),
                history(&[labelled(user("stranger"), "bug")], &[], None),
            ],
        );
        let marked = "<!-- praetor status -->\n\nCANARY";
        let said = [("stranger", "CANARY"), ("bot", marked), ("writer", marked), ("bot", "Soon")];
        github.on("IssueComments", [comments(&said)]);

        let issues = source.connect(LABEL).unwrap();
        let listing = issues.list(&source.project).unwrap();
        let edited = "someone without write access edited it after it was labelled";
        let unchosen = "it was not labelled by someone with write access";
        let states = ["pending", edited, edited, edited, unchosen, unchosen, "pending"];
        let expected: Vec<_> =
            (1..).zip(states).map(|(n, it)| format!("issue-{n}: {it}")).collect();
        assert_eq!(lines(&listing), expected);
        let task = &listing.tasks[0].task;
        assert_eq!((task.title(), task.body()), ("Work", "Do it.\n\n## Comment by bot\n\nSoon"));
        assert_eq!(task.get_labels(), ["bug"]);
        let origin = Origin::new("github", "1", format!("{}/o/r", github.url));
        assert_eq!(task.get_origin(), Some(&origin));

        let asked = || ["IssueHistory", "IssueComments"].map(|call| github.sent(call).len());
        assert_eq!((asked(), github.requests("GET /issues/1/sub_issues").len()), ([8, 1], 0));
        assert_eq!(lines(&issues.list(&source.project).unwrap()), expected);
        assert_eq!(asked(), [8, 1]);

        // While its time is not yet past, an issue can change again and keep it.
        all[1]["updated_at"] = json!("2999-01-01T00:00:00Z");
        github.on("GET /issues", [ok(json!(all))]);
        for count in [9, 10] {
            assert_eq!(lines(&issues.list(&source.project).unwrap())[1], "issue-2: pending");
            assert_eq!(asked(), [count, 1]);
        }
    });
}

#[test]
fn an_issue_waits_for_its_blockers_and_sub_issues() {
    with_github(|github, _| {
        let source = source(github);
        let summaries = json!({
            "issue_dependencies_summary": { "total_blocked_by": 3 }, "sub_issues_summary": { "total": 3 },
        });
        let assigned = json!({ "assignees": [{ "login": "writer", "type": "User" }] });
        github.on("GET /issues", [ok(json!([issue(1, summaries), issue(2, assigned)]))]);
        github.on("IssueHistory", [history(&[], &[], None)]);
        let closed = |number, why| issue(number, json!({ "state": "closed", "state_reason": why }));
        let elsewhere = json!({ "repository_url": "https://github.test/api/v3/repos/o/lib" });
        let blockers = [closed(3, "completed"), closed(4, "not_planned"), issue(1, elsewhere)];
        github.on("GET /issues/1/dependencies/blocked_by", [ok(json!(blockers))]);
        let parts = [issue(2, json!({})), closed(3, "completed"), closed(5, "duplicate")];
        github.on("GET /issues/1/sub_issues", [ok(json!(parts))]);
        assert_eq!(
            lines(&source.list()),
            [
                "issue-1 after issue-3 after issue-4 after issue-1-of-o-lib after issue-2: pending",
                "issue-2: it is assigned to writer",
                "issue-3: done",
                "issue-4: it was closed without being done",
                "issue-1-of-o-lib: it is in another repository",
            ]
        );

        // A listing that lacks a blocker would start the task.
        for (status, kind) in [
            (502, ErrorKind::Unavailable),
            (429, ErrorKind::Unavailable),
            (401, ErrorKind::Invalid),
        ] {
            github.on("GET /issues/1/sub_issues", [Raw(failure(status, "No"))]);
            let listed = source.connect(LABEL).unwrap().list(&source.project);
            assert_eq!(listed.unwrap_err().kind(), kind);
        }
        github.on("GET /issues", [ok(json!([]))]);
        github.on("GET /labels", [ok(json!([{ "name": "bug" }])), ok(json!([{ "name": LABEL }]))]);
        assert_eq!([source.list().warnings.len(), source.list().warnings.len()], [1, 0]);
    });
}

#[test]
fn one_comment_is_kept_and_the_issue_is_closed_once() {
    with_github(|github, _| {
        let source = source(github);
        let origin = Origin::new("github", "1", format!("{}/o/r", github.url));
        let writes = || {
            ["POST /issues/1/comments", "EditComment", "DeleteComment", "PATCH /issues/1"]
                .map(|call| github.sent(call).len())
        };
        let queued = "<!-- praetor status -->\n\npraetor has queued this issue.";
        github.on("GET /issues/1", [ok(issue(1, json!({})))]);
        // The comment is made, and the answer is lost.
        github.on("POST /issues/1/comments", [Raw(failure(502, "Bad Gateway"))]);
        github
            .on("IssueComments", [comments(&[("stranger", queued)]), comments(&[("bot", queued)])]);
        for _ in 0..2 {
            assert!(source.write(&update(origin.clone(), Status::Pending)).unwrap());
            assert_eq!(writes(), [1, 0, 0, 0]);
        }
        assert_eq!(github.sent("POST /issues/1/comments"), [json!({ "body": queued })]);

        let double = "<!-- praetor status -->";
        github.on("IssueComments", [comments(&[("bot", queued), ("bot", double)])]);
        github.on("EditComment", [mutated("updateIssueComment")]);
        github.on("DeleteComment", [mutated("deleteIssueComment")]);
        let closed = issue(1, json!({ "state": "closed", "state_reason": "completed" }));
        github.on("PATCH /issues/1", [Json(200, closed.clone())]);
        let mut done = update(origin, Status::Done);
        done.pull_request = Some("https://github.test/o/r/pull/2".into());
        assert!(source.write(&done).unwrap());
        let body = "<!-- praetor status -->\n\npraetor's task for this issue is done.\n\n\
                    Its pull request is https://github.test/o/r/pull/2";
        let id = |text: &str| format!("ID_{}", text.len());
        assert_eq!(github.sent("EditComment"), [json!({ "id": id(queued), "body": body })]);
        assert_eq!(github.sent("DeleteComment"), [json!({ "id": id(double) })]);
        let completed = json!({ "state": "closed", "state_reason": "completed" });
        assert_eq!(github.sent("PATCH /issues/1"), [completed]);

        github.on("IssueComments", [comments(&[("bot", body)])]);
        github.on("GET /issues/1", [ok(closed)]);
        assert!(source.write(&done).unwrap());
        // It was transferred, and GitHub has redirected.
        let moved = json!({ "repository_url": "https://github.test/api/v3/repos/o/lib" });
        github.on("GET /issues/1", [ok(issue(1, moved))]);
        assert!(!source.write(&done).unwrap());
        assert_eq!(writes(), [1, 1, 1, 1]);
    });
}

#[test]
fn connecting_and_stamping_send_nothing() {
    with_github(|github, _| {
        let mut source = source(github);
        source.settings.set("pull-request-poll", "1h").unwrap();
        let slow = source.connect(LABEL).unwrap();
        source.settings.set("pull-request-poll", "1s").unwrap();
        let quick = source.connect(LABEL).unwrap();
        eventually("an interval to pass", || quick.stamp(&source.project) > 0);
        assert_eq!(slow.stamp(&source.project), 0);
        for label in [" ", "a,b"] {
            assert_eq!(source.connect(label).unwrap_err().kind(), ErrorKind::Usage);
        }
        source.settings.set("forge", "gitlab").unwrap();
        assert!(source.connect(LABEL).unwrap_err().message().contains("GitLab"));
        assert!(github.script.lock().unwrap().seen.is_empty());
    });
}
