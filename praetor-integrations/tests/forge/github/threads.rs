//! Whose comments are returned, and how answers are posted.

use praetor_integrations::forge::{Subject, Verdict};
use serde_json::{Value, json};

use super::Reply::{Json, Raw};
use super::{GitHub, HEAD, OTHER, failure, mutated, ok, pull_data, with_github};

pub(super) fn user(login: &str) -> Value {
    json!({ "__typename": "User", "login": login })
}

/// A review or a comment, with `more` fields added or replaced.
pub(super) fn post(login: &str, body: &str, more: Value) -> Value {
    let mut post = json!({
        "id": format!("ID_{}", body.len()), "body": body, "viewerDidAuthor": login == "bot",
        "lastEditedAt": null, "author": user(login), "editor": null,
    });
    post.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    post
}

pub(super) fn page(nodes: Vec<Value>, next: Option<&str>) -> Value {
    json!({ "pageInfo": { "hasNextPage": next.is_some(), "endCursor": next }, "nodes": nodes })
}

fn review(login: &str, body: &str, state: &str, commit: &str) -> Value {
    post(login, body, json!({ "state": state, "commit": { "oid": commit } }))
}

fn on_line(login: &str, body: &str) -> Value {
    post(login, body, json!({ "isMinimized": false, "state": "SUBMITTED" }))
}

fn line_thread(comments: Value) -> super::Reply {
    let thread = json!({
        "id": "PRRT_a-1=", "isResolved": true, "isOutdated": false, "path": "a.rs", "originalLine": 3, "comments": comments,
    });
    pull_data(json!({ "reviewThreads": page(vec![thread], None) }))
}

fn conversation(comments: Vec<Value>, next: Option<&str>) -> super::Reply {
    pull_data(json!({ "comments": page(comments, next) }))
}

pub(super) fn grant(github: &GitHub) {
    for (login, level) in [("writer", "write"), ("bot", "admin"), ("stranger", "read")] {
        github.on(
            &format!("GET /collaborators/{login}/permission"),
            [ok(json!({ "permission": level }))],
        );
    }
}

#[test]
fn only_what_writers_wrote_is_returned() {
    with_github(|github, forge| {
        grant(github);
        let reviews = vec![
            review("stranger", "CANARY", "APPROVED", HEAD),
            review("bot", "CANARY", "PENDING", HEAD),
            review("writer", "", "COMMENTED", HEAD),
            review("writer", "Mend it", "CHANGES_REQUESTED", OTHER),
        ];
        github.on(
            "Reviews",
            [pull_data(json!({ "headRefOid": HEAD, "reviews": page(reviews, None) }))],
        );
        github.on("Threads", [line_thread(page(vec![on_line("stranger", "CANARY")], Some("c1")))]);
        let rest = page(vec![on_line("writer", "> CANARY\r\n> CANARY\rCANARY\r\n\r\nNo")], None);
        github.on("Thread", [ok(json!({ "data": { "node": { "comments": rest } } }))]);
        let shown = || json!({ "isMinimized": false });
        let edited = |by| json!({ "isMinimized": false, "lastEditedAt": "2026-01-01T00:00:00Z", "editor": by });
        let ignored = vec![
            post("stranger", "<!-- praetor k -->\n\nCANARY", shown()),
            post("unknown", "CANARY", shown()),
            post("writer", "CANARY", json!({ "isMinimized": true })),
            post("writer", "CANARY", json!({ "isMinimized": false, "author": null })),
            post(
                "writer",
                "CANARY",
                json!({ "isMinimized": false, "author": { "__typename": "Bot", "login": "writer" } }),
            ),
            post("writer", "CANARY", edited(user("stranger"))),
            post("writer", "CANARY", edited(Value::Null)),
            post("stranger", "CANARY", edited(user("writer"))),
        ];
        let heard = vec![
            post("bot", "By hand", edited(user("writer"))),
            post("bot", "<!-- praetor k -->\n\nPushed", shown()),
        ];
        github.on("Conversation", [conversation(ignored, Some("c2")), conversation(heard, None)]);

        let threads = forge.threads(1).unwrap();
        let comments = threads.iter().flat_map(|thread| &thread.comments);
        let said: Vec<_> =
            comments.map(|comment| (&*comment.text, comment.key.as_deref())).collect();
        let reply = "> [a quotation is left out]\n\nNo";
        assert_eq!(
            said,
            [("Mend it", None), (reply, None), ("By hand", None), ("Pushed", Some("k"))]
        );
        let places: Vec<_> = threads
            .iter()
            .map(|thread| (thread.subject.clone(), thread.resolved, thread.outdated))
            .collect();
        let line = Subject::Line { path: "a.rs".into(), line: Some(3) };
        let review = Subject::Review(Verdict::ChangesRequested);
        assert_eq!(
            places,
            [(review, false, true), (line, true, false), (Subject::Conversation, false, false)]
        );
        assert_eq!(
            [&github.sent("Thread")[0]["after"], &github.sent("Conversation")[1]["after"]],
            ["c1", "c2"]
        );
        assert_eq!(github.requests("GET /collaborators/writer/permission").len(), 1);

        // Not knowing someone's rights is an error, so that their review is not lost.
        github.on("GET /collaborators/writer/permission", [Raw(failure(500, ""))]);
        assert!(github.client().threads(1).unwrap_err().is_temporary());
    });
}

#[test]
fn an_answer_is_sent_once_whatever_becomes_of_it() {
    with_github(|github, forge| {
        grant(github);
        let asked = || line_thread(page(vec![on_line("writer", "Why?")], None));
        let answer = "<!-- praetor k in PRRT_a-1= -->\n\nBecause";
        let answered =
            line_thread(page(vec![on_line("writer", "Why?"), on_line("bot", answer)], None));
        github.on(
            "Reviews",
            [pull_data(json!({ "headRefOid": HEAD, "reviews": page(vec![], None) }))],
        );
        github.on("Conversation", [conversation(vec![], None)]);
        github.on("Threads", [asked(), asked(), asked(), asked(), answered]);
        github.on(
            "Reply",
            [
                Raw(failure(502, "")),
                Raw(failure(502, "")),
                mutated("addPullRequestReviewThreadReply"),
            ],
        );
        let thread = &forge.threads(1).unwrap()[0];

        // The first is lost on the way there, and the second on the way back.
        assert!(forge.reply(1, thread, "k", "Because").unwrap_err().is_temporary());
        forge.reply(1, thread, "k", "Because").unwrap();
        github.client().reply(1, thread, "k", "Because").unwrap();
        assert_eq!(github.sent("Reply"), vec![json!({ "thread": thread.id, "body": answer }); 2]);
        github.client().reply(1, thread, "next", "And so").unwrap();
        assert_eq!(github.sent("Reply").len(), 3);

        github.on("POST /issues/1/comments", [Json(201, json!({ "id": 1 }))]);
        assert!(forge.comment(1, "a --> b", "Hello").is_err());
        github.client().comment(1, "note", "Hello").unwrap();
        assert_eq!(
            github.sent("POST /issues/1/comments"),
            [json!({ "body": "<!-- praetor note -->\n\nHello" })]
        );

        // While the token's owner is writing a review, the answer goes to the conversation.
        let pending = page(vec![review("bot", "", "PENDING", HEAD)], None);
        github.on("Reviews", [pull_data(json!({ "headRefOid": HEAD, "reviews": pending }))]);
        github.client().reply(1, thread, "last", "Done").unwrap();
        assert_eq!(
            [github.sent("Reply").len(), github.sent("POST /issues/1/comments").len()],
            [3, 2]
        );
    });
}
