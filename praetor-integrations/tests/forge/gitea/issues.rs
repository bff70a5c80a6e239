//! Issues as tasks.

use std::time::Duration;

use praetor_core::task_sources::Origin;
use praetor_core::{ErrorKind, Status};
use serde_json::{Value, json};

use crate::fixture::gitea::{Gitea, Repo};
use crate::fixture::host::eventually;
use crate::fixture::http::{Listener, Response};
use crate::fixture::isolation::offline;
use crate::source::{LABEL, Source, lines, update};

const EDITED: &str = "someone without write access edited it after it was labelled";

fn source(repo: &Repo<'_>, token: &str) -> Source {
    let remote = repo.remote().replace("://", "://me:CANARY@");
    Source::new("gitea", &repo.gitea.url, &remote, token)
}

/// A repository with the label, whose id is returned too.
fn repository<'a>(gitea: &'a Gitea, name: &str) -> (Repo<'a>, Value) {
    let repo = gitea.empty_repository(name);
    let label = repo.api("owner", "POST /labels", json!({ "name": LABEL, "color": "#336699" }));
    (repo, label["id"].clone())
}

fn label(repo: &Repo<'_>, number: u64, name: &str) {
    repo.api("writer", &format!("POST /issues/{number}/labels"), json!({ "labels": [name] }));
}

fn edit(repo: &Repo<'_>, user: &str, number: u64, fields: Value) {
    repo.api(user, &format!("PATCH /issues/{number}"), fields);
}

fn say(repo: &Repo<'_>, user: &str, number: u64, text: &str) {
    repo.api(user, &format!("POST /issues/{number}/comments"), json!({ "body": text }));
}

/// Waits until Gitea's clock, which counts seconds, has passed an issue's last change.
fn let_a_second_end(repo: &Repo<'_>, number: u64) {
    let issue = repo.get(&format!("/issues/{number}"));
    let changed: jiff::Timestamp = issue["updated_at"].as_str().unwrap().parse().unwrap();
    eventually("the next second", || jiff::Timestamp::now() >= changed + Duration::from_secs(1));
}

fn origin(repo: &Repo<'_>, number: u64) -> Origin {
    Origin::new("gitea", number.to_string(), format!("{}/{}", repo.gitea.url, repo.full_name))
}

pub(super) fn a_strangers_edit_after_the_label_withholds_an_issue(gitea: &Gitea) {
    let (repo, label_id) = repository(gitea, "trust");
    let source = source(&repo, gitea.token("bot"));
    let open = |user, title: &str, body: &str| {
        repo.api(user, "POST /issues", json!({ "title": title, "body": body }));
    };
    open("stranger", "Mend\u{200b} it", "It breaks. <!-- CANARY -->");
    (2..=4).for_each(|_| open("stranger", "Harmless", "Harmless"));
    open("writer", "Ours", "First");
    open("stranger", "CANARY", "CANARY");
    repo.api("owner", "POST /labels", json!({ "name": "bug", "color": "#336699" }));
    label(&repo, 1, "bug");
    assert!(source.list().tasks.is_empty() && source.list().warnings.is_empty());
    let misspelt = source.connect("preator").unwrap().list(&source.project).unwrap();
    assert!(misspelt.tasks.is_empty());
    assert!(misspelt.warnings[0].message().contains("has no label `preator`"));

    label(&repo, 1, LABEL);
    say(&repo, "stranger", 1, "CANARY");
    say(&repo, "writer", 1, "> CANARY\n\nOnly on Mondays.");
    assert!(source.write(&update(origin(&repo, 1), Status::Pending)).unwrap());
    // Most often this edit is in the label's own second.
    label(&repo, 2, LABEL);
    edit(&repo, "stranger", 2, json!({ "body": "CANARY" }));
    label(&repo, 3, LABEL);
    edit(&repo, "stranger", 3, json!({ "title": "CANARY" }));
    label(&repo, 4, LABEL);
    edit(&repo, "writer", 4, json!({ "title": "Clearer", "body": "Clearer too" }));
    label(&repo, 5, LABEL);
    edit(&repo, "writer", 5, json!({ "body": "Second <!-- kept -->" }));
    // Neither later comments nor a writer's edit of another part cover up an edit.
    let_a_second_end(&repo, 5);
    say(&repo, "stranger", 2, "CANARY");
    say(&repo, "writer", 2, "Thanks");
    edit(&repo, "writer", 3, json!({ "body": "Clearer" }));

    let listing = source.list();
    let mut expected = [
        "issue-1: pending".to_owned(),
        format!("issue-2: {EDITED}"),
        format!("issue-3: {EDITED}"),
        "issue-4: pending".to_owned(),
        "issue-5: pending".to_owned(),
    ];
    assert_eq!(lines(&listing), expected);
    let texts: Vec<_> = listing.tasks.iter().map(|it| (it.task.title(), it.task.body())).collect();
    let first =
        "It breaks.\n\n## Comment by writer\n\n> [a quotation is left out]\n\nOnly on Mondays.";
    assert_eq!(
        texts,
        [
            ("Mend it", first),
            ("Issue #2", ""),
            ("Issue #3", ""),
            ("Clearer", "Clearer too"),
            ("Ours", "Second <!-- kept -->")
        ]
    );
    assert_eq!(listing.tasks[0].task.get_labels(), ["bug"]);
    assert_eq!(listing.tasks[0].task.get_origin(), Some(&origin(&repo, 1)));

    // Labelling it again is the remedy.
    edit(&repo, "stranger", 2, json!({ "body": "Better" }));
    let_a_second_end(&repo, 2);
    repo.api("writer", &format!("DELETE /issues/2/labels/{label_id}"), Value::Null);
    label(&repo, 2, LABEL);
    expected[1] = "issue-2: pending".to_owned();
    assert_eq!(lines(&source.list()), expected);

    edit(&repo, "owner", 1, json!({ "assignees": ["writer"] }));
    edit(&repo, "owner", 5, json!({ "assignees": ["bot"] }));
    repo.api("owner", "PATCH ", json!({ "private": true }));
    let hidden = "someone without write access opened it";
    expected[0] = "issue-1: it is assigned to writer".to_owned();
    (2..=4).for_each(|number| expected[number - 1] = format!("issue-{number}: {hidden}"));
    assert_eq!(lines(&source.list()), expected);

    repo.api("owner", "DELETE /collaborators/writer", Value::Null);
    let last = lines(&source.list()).pop().unwrap();
    assert_eq!(last, "issue-5: it was not labelled by someone with write access");
}

pub(super) fn blockers_are_listed_and_hold_up_the_closing(gitea: &Gitea) {
    let (repo, label_id) = repository(gitea, "blockers");
    let other = gitea.empty_repository("other");
    other.api("owner", "POST /issues", json!({ "title": "CANARY" }));
    for number in 1..=8 {
        let fields = match number {
            3 | 4 => json!({ "title": "CANARY", "closed": number == 3 }),
            _ => json!({ "title": "Work", "labels": [label_id] }),
        };
        repo.api("owner", "POST /issues", fields);
    }
    let block = |number: u64, name: &str, index: u64| {
        let blocker = json!({ "owner": "owner", "repo": name, "index": index });
        repo.api("owner", &format!("POST /issues/{number}/dependencies"), blocker);
    };
    for (number, blocker) in [(2, 1), (5, 1), (5, 3), (5, 4), (6, 7), (7, 8), (8, 6)] {
        block(number, "blockers", blocker);
    }
    block(5, "other", 1);
    let source = source(&repo, gitea.token("bot"));
    let mut listing = source.list();
    let fifth = listing.tasks.remove(4).task;
    let mut after = fifth.get_depends_on().to_vec();
    after.sort();
    assert_eq!(after, ["issue-1", "issue-1-of-owner-other", "issue-3", "issue-4"]);
    assert_eq!(
        lines(&listing),
        [
            "issue-1: pending",
            "issue-2 after issue-1: pending",
            "issue-3: done",
            "issue-4: it does not have the label `praetor`",
            "issue-6: it waits for #7",
            "issue-7: it waits for #8",
            "issue-8: it waits for #6",
            "issue-1-of-owner-other: it is in another repository",
        ]
    );

    let comments = || {
        let all = repo.get("/issues/2/comments");
        let line =
            |it: &Value| format!("{}: {}", it["user"]["login"], it["body"].as_str().unwrap());
        all.as_array().unwrap().iter().map(line).collect::<Vec<_>>()
    };
    let marked = |user: &str, text: &str| format!("\"{user}\": <!-- praetor status -->\n\n{text}");
    let show = |number, status| source.write(&update(origin(&repo, number), status));
    say(&repo, "stranger", 2, "<!-- praetor status -->\n\nForged");
    assert!(show(2, Status::Running).unwrap());
    let forged = marked("stranger", "Forged");
    assert_eq!(comments(), [forged.clone(), marked("bot", "praetor is working on this issue.")]);

    // As if a request that had timed out arrived now.
    say(&repo, "bot", 2, "<!-- praetor status -->\n\nLate");
    let mut failed = update(origin(&repo, 2), Status::Failed);
    let (root, token) = (source.project.root().display(), gitea.token("bot"));
    let home = source.project.environment().var("HOME").unwrap().display();
    failed.reason = Some(format!("@owner {root}/a.rs {home}/log {token}\nCANARY"));
    assert!(source.write(&failed).unwrap());
    let said = "praetor failed at this issue.\n\n> @\u{2060}owner a.rs … [\u{2060}token]";
    assert_eq!(comments(), [forged.clone(), marked("bot", said)]);

    let refusal = show(2, Status::Done).unwrap_err();
    assert!(refusal.message().contains("dependencies"), "{refusal}");
    assert_eq!(repo.get("/issues/2")["state"], "open");
    assert!([1, 2, 2].into_iter().all(|number| show(number, Status::Done).unwrap()));
    assert_eq!(repo.get("/issues/2")["state"], "closed");
    let done = [forged.clone(), marked("bot", "praetor's task for this issue is done.")];
    assert_eq!(comments(), done);

    // A closed issue hears of a queued task only if that was done, and is then opened again.
    let mut queued = update(origin(&repo, 2), Status::Pending);
    queued.from = Status::Cancelled;
    assert!(source.write(&queued).unwrap());
    assert_eq!((comments(), &repo.get("/issues/2")["state"]), (done.into(), &json!("closed")));
    queued.from = Status::Done;
    assert!(source.write(&queued).unwrap());
    assert_eq!(comments(), [forged, marked("bot", "praetor has queued this issue.")]);
    assert_eq!(repo.get("/issues/2")["state"], "open");

    assert!(!source.write(&update(origin(&other, 4), Status::Done)).unwrap());
    assert!(!show(99, Status::Done).unwrap());
    assert_eq!(repo.get("/issues/4")["state"], "open");
    let refused = self::source(&repo, "made-up");
    let error = refused.connect(LABEL).unwrap().list(&refused.project).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.hint().unwrap().contains("GITEA_TOKEN"), "{error}");
}

/// The Gitea that tests start has no `content_version`, so this one is scripted.
#[test]
fn a_private_issue_is_taken_if_gitea_says_that_it_was_never_edited() {
    offline(|| {
        let (at, writer) = ("2020-01-01T00:00:00Z", json!({ "id": 1, "login": "writer" }));
        let issue = |(version, number): (Option<u64>, u64)| {
            json!({
                "number": number, "title": "Work", "state": "open", "updated_at": at,
                "user": { "id": 2, "login": "stranger" }, "labels": [{ "name": LABEL }],
                "content_version": version,
            })
        };
        let issues = Value::from_iter([Some(0), Some(1), None].into_iter().zip(1..).map(issue));
        let labelled = json!({
            "id": 1, "type": "label", "body": "1", "label": { "name": LABEL }, "user": writer, "created_at": at,
        });
        let server = Listener::start(move |request| match request.path.rsplit('/').next() {
            Some("issues") => Response::json(200, issues.clone()),
            Some("timeline") => Response::json(200, json!([labelled])),
            Some("assignees") => Response::json(200, json!([writer])),
            Some("teams") => Response::json(200, json!([])),
            _ => Response::json(404, json!({ "message": "not found" })),
        });
        let url = format!("http://{}", server.address);
        let source = Source::new("gitea", &url, &format!("{url}/o/r"), "made-up");
        let hidden = |number| format!("issue-{number}: someone without write access opened it");
        assert_eq!(lines(&source.list()), ["issue-1: pending".into(), hidden(2), hidden(3)]);
    });
}
