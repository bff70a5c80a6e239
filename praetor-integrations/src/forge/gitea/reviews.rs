//! Reviews and comments on Gitea, which has no threads of its own: comments of one review on one
//! line are shown together.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::User;
use crate::forge::http::{Http, if_found};
use crate::forge::threads::{RawComment, RawThread};
use crate::forge::{Result, Subject, Verdict};

/// What a review and both kinds of comment have.
#[derive(Deserialize)]
struct Post {
    id: u64,
    user: Option<User>,
    body: String,
    /// Who wrote it on another forge, from which `user` imported it.
    #[serde(default)]
    original_author: String,
}

#[derive(Deserialize)]
struct Review {
    #[serde(flatten)]
    post: Post,
    state: String,
    comments_count: u64,
    dismissed: bool,
    stale: bool,
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    post: Post,
    path: String,
    /// The line of the new file, or 0.
    position: u64,
    /// The line of the old file, or 0.
    original_position: u64,
    resolver: Option<User>,
}

impl Post {
    fn author(&self) -> Option<&str> {
        self.user.as_ref().filter(|_| self.original_author.is_empty()).map(|user| &*user.login)
    }

    fn to_comment(&self, kind: &str, user: &str) -> RawComment {
        RawComment {
            id: format!("{kind}-{}", self.id),
            author: self.author().unwrap_or_default().to_owned(),
            written_by: vec![self.author().map(str::to_owned)],
            is_own: self.author() == Some(user),
            text: self.body.clone(),
        }
    }
}

pub(super) fn threads(http: &Http, number: u64, user: &str) -> Result<Vec<RawThread>> {
    let number = number.to_string();
    let mut threads = Vec::new();
    for review in http.list::<Review>(http.repo(&["pulls", &number, "reviews"]), None)? {
        let verdict = match review.state.as_str() {
            "APPROVED" => Verdict::Approved,
            "REQUEST_CHANGES" => Verdict::ChangesRequested,
            "COMMENT" => Verdict::Commented,
            _ => continue,
        };
        let summary = review.post.to_comment("review", user);
        let thread = RawThread::new(summary.id.clone(), Subject::Review(verdict), vec![summary]);
        threads.push(RawThread { resolved: review.dismissed, outdated: review.stale, ..thread });
        if review.comments_count > 0 {
            threads.extend(line_threads(http, &number, &review, user)?);
        }
    }
    threads.push(RawThread::conversation(conversation(http, &number, user)?));
    Ok(threads)
}

/// The comments of an issue, or those of a pull request that are in no review.
pub(super) fn conversation(http: &Http, number: &str, user: &str) -> Result<Vec<RawComment>> {
    let posts: Vec<Post> = http.list(http.repo(&["issues", number, "comments"]), None)?;
    Ok(posts.iter().map(|post| post.to_comment("comment", user)).collect())
}

/// A review holds other people's replies too, so each comment has its own author.
fn line_threads(http: &Http, number: &str, review: &Review, user: &str) -> Result<Vec<RawThread>> {
    let url = http.repo(&["pulls", number, "reviews", &review.post.id.to_string(), "comments"]);
    let mut comments: Vec<LineComment> = if_found(http.get(url))?.unwrap_or_default();
    comments.sort_by_key(|comment| comment.post.id);
    let mut threads: Vec<RawThread> = Vec::new();
    for LineComment { post, path, position, original_position, resolver } in comments {
        let line = Some(position.max(original_position)).filter(|line| *line > 0);
        let (subject, on_old_side) = (Subject::Line { path, line }, original_position > 0);
        let comment = post.to_comment("comment", user);
        let is_here = |thread: &&mut RawThread| {
            thread.subject == subject && thread.on_old_side == on_old_side
        };
        match threads.iter_mut().find(is_here) {
            Some(thread) => thread.comments.push(comment),
            None => threads.push(RawThread {
                on_old_side,
                path_by: Some(review.post.author().unwrap_or("Ghost").to_owned()),
                resolved: resolver.is_some(),
                outdated: review.stale,
                ..RawThread::new(format!("line-{}", post.id), subject, vec![comment])
            }),
        }
    }
    Ok(threads)
}

/// Answers with a review of one comment on the same line.
pub(super) fn reply(
    http: &Http,
    number: u64,
    thread: &RawThread,
    body: &str,
    user: &str,
) -> Result<bool> {
    let Subject::Line { path, line: Some(line) } = &thread.subject else { return Ok(false) };
    let url = http.repo(&["pulls", &number.to_string(), "reviews"]);
    // Gitea would submit with it the review that the token's owner is still writing.
    let reviews: Vec<Review> = http.list(url.clone(), None)?;
    if reviews.iter().any(|review| review.state == "PENDING" && review.post.author() == Some(user))
    {
        return Ok(false);
    }
    let side = if thread.on_old_side { "old_position" } else { "new_position" };
    let fields =
        json!({ "event": "COMMENT", "comments": [{ "path": path, side: line, "body": body }] });
    http.write(Method::POST, url, Some(fields)).map(|_| true)
}
