//! Reviews and comments on GitHub. Only GraphQL says who edited one, or that a thread is resolved.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::GitHub;
use super::posts::{Page, Post, all_nodes, with_post};
use crate::forge::http::parse;
use crate::forge::threads::{RawComment, RawThread};
use crate::forge::{Result, Subject, Verdict};

const CONVERSATION: &str = with_post!(
    "query Conversation($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    comments(first: 100, after: $after) { pageInfo { hasNextPage endCursor }
      nodes { ...Post isMinimized } } } } }"
);

const REVIEWS: &str = with_post!(
    "query Reviews($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { headRefOid
    reviews(first: 100, after: $after) { pageInfo { hasNextPage endCursor }
      nodes { ...Post state commit { oid } } } } } }"
);

const THREADS: &str = with_post!(
    "query Threads($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 50, after: $after) { pageInfo { hasNextPage endCursor }
      nodes { id isResolved isOutdated path originalLine
        comments(first: 50) { pageInfo { hasNextPage endCursor }
          nodes { ...Post isMinimized state } } } } } } }"
);

const THREAD: &str = with_post!(
    "query Thread($id: ID!, $after: String) { node(id: $id) { ... on PullRequestReviewThread {
  comments(first: 100, after: $after) { pageInfo { hasNextPage endCursor }
    nodes { ...Post isMinimized state } } } } }"
);

const REPLY: &str = "mutation Reply($thread: ID!, $body: String!) {
  addPullRequestReviewThreadReply(input: { pullRequestReviewThreadId: $thread, body: $body }) {
    clientMutationId } }";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LineThread {
    id: String,
    is_resolved: bool,
    is_outdated: bool,
    path: String,
    original_line: Option<u64>,
    comments: Page<Post>,
}

/// The whole list `field` of a pull request, and the pull request as its first page had it.
fn list<T: DeserializeOwned>(
    github: &GitHub,
    number: u64,
    document: &str,
    field: &str,
) -> Result<(Vec<T>, Value)> {
    let fetch = |after: Option<String>| {
        let repository = github.query(document, json!({ "number": number, "after": after }));
        repository.map(|repository| repository["pullRequest"].clone())
    };
    let pull = fetch(None)?;
    Ok((all_nodes(parse(&pull[field])?, |after| Ok(fetch(after)?[field].clone()))?, pull))
}

pub(super) fn threads(github: &GitHub, number: u64) -> Result<Vec<RawThread>> {
    let comments = |posts: Vec<Post>| posts.into_iter().map(RawComment::from).collect();
    let mut threads = Vec::new();
    let (reviews, pull) = list::<Post>(github, number, REVIEWS, "reviews")?;
    for review in reviews {
        let verdict = match review.state.as_deref() {
            Some("APPROVED") => Verdict::Approved,
            Some("CHANGES_REQUESTED") => Verdict::ChangesRequested,
            _ => Verdict::Commented,
        };
        threads.push(RawThread {
            resolved: review.state.as_deref() == Some("DISMISSED"),
            outdated: review.commit["oid"] != pull["headRefOid"],
            ..RawThread::new(review.id.clone(), Subject::Review(verdict), vec![review.into()])
        });
    }
    for thread in list::<LineThread>(github, number, THREADS, "reviewThreads")?.0 {
        let posts = all_nodes(thread.comments, |after| {
            let data = github.http.graphql(THREAD, json!({ "id": thread.id, "after": after }))?;
            Ok(data["node"]["comments"].clone())
        })?;
        let subject = Subject::Line { path: thread.path, line: thread.original_line };
        threads.push(RawThread {
            resolved: thread.is_resolved,
            outdated: thread.is_outdated,
            ..RawThread::new(thread.id, subject, comments(posts))
        });
    }
    threads
        .push(RawThread::conversation(comments(list(github, number, CONVERSATION, "comments")?.0)));
    Ok(threads)
}

pub(super) fn reply(github: &GitHub, number: u64, thread: &str, body: &str) -> Result<bool> {
    // GitHub would put the answer in the review that the token's owner is still writing, unseen.
    let (reviews, _) = list::<Post>(github, number, REVIEWS, "reviews")?;
    if reviews.iter().any(|it| it.viewer_did_author && it.state.as_deref() == Some("PENDING")) {
        return Ok(false);
    }
    github.http.graphql(REPLY, json!({ "thread": thread, "body": body })).map(|_| true)
}
