use praetor_integrations::forge::{NewPullRequest, Place, inert};
use serde_json::{Value, json};

use super::client;
use crate::fixture::gitea::Gitea;
use crate::fixture::host::eventually;

/// The same text is posted inert in one repository, and then as it is in another.
pub(super) fn inert_text_notifies_nobody_and_closes_nothing(gitea: &Gitea) {
    let [safe, raw] = ["safe", "raw"].map(|name| {
        let (repo, site) = (gitea.repository(name), &gitea.url);
        for title in ["one", "two", "three", "four", "five"] {
            repo.api("owner", "POST /issues", json!({ "title": title }));
        }
        let title = "WIP: fixes #1 for @stranger";
        let text = format!(
            "@stranger, &#64;stranger, \\@stranger: closes #2\n\nResolves owner/{name}#3\n\n\
             fixes {site}/owner/{name}/issues/4 and [five](/owner/{name}/issues/5) !5\n\n\
             ![x](//images.test/x.png) <img src=\"//images.test/y.png\"> [[//images.test/z.png]]\n\n```\n"
        );
        repo.commit("bot", "main", "change", "a", "a");
        let (forge, is_safe) = (client(&repo, "bot"), name == "safe");
        let body = match is_safe {
            true => format!("{}\n\n{}\n\n**after**", inert(&text, Place::Line), inert(&text, Place::Block)),
            false => format!("{text}\n\n**after**"),
        };
        forge.create(&NewPullRequest { head: "change", base: "main", title, body: &body }).unwrap();
        forge.comment(6, "k", &body).unwrap();
        if !is_safe {
            let draft = repo.api("bot", "PATCH /pulls/6", json!({ "title": title }));
            assert_eq!(draft["draft"], true);
            repo.api("bot", "PATCH /pulls/6", json!({ "title": &title[5..] }));
        }
        // A squash makes a commit message of the body, which is then read raw. Gitea fails if a
        // message and a body race to close the same issue, so the raw message has its own.
        let message = if is_safe { &body } else { "closes #5" };
        let merge = json!({ "Do": "squash", "MergeMessageField": message });
        eventually("the merge", || {
            repo.try_api("owner", "POST /pulls/6/merge", merge.clone()).0 == 200
        });
        let page = json!({ "Mode": "comment", "Text": body, "Context": format!("/owner/{name}") });
        let page = gitea.api("owner", "POST /markup", page).as_str().unwrap().to_owned();
        (repo, page)
    });

    let notices = || gitea.api("stranger", "GET /notifications?all=true", Value::Null).to_string();
    eventually("the raw text to notify", || notices().contains("owner/raw"));
    // One is closed by the body, and one by the commit's message.
    for issue in [2, 5] {
        eventually(&format!("the raw text to close #{issue}"), || {
            raw.0.get(&format!("/issues/{issue}"))["state"] == "closed"
        });
    }
    assert!(
        raw.1.contains("<img") && raw.1.contains("<a ") && !raw.1.contains("<strong>"),
        "{}",
        raw.1
    );

    assert!(!notices().contains("owner/safe"));
    for issue in 1..=5 {
        assert_eq!(safe.0.get(&format!("/issues/{issue}"))["state"], "open");
        assert_eq!(safe.0.get(&format!("/issues/{issue}/timeline")), Value::Null, "{issue}");
    }
    assert!(
        !safe.1.contains("<img") && !safe.1.contains("<a ") && safe.1.contains("<strong>"),
        "{}",
        safe.1
    );
}
