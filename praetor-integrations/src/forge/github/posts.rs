//! Comments and paged lists, as GitHub's GraphQL has them on pull requests and issues alike.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::forge::Result;
use crate::forge::http::{MAX_PAGES, endless_list, parse};
use crate::forge::threads::RawComment;

/// Adds to a query the fields of a [`Post`].
macro_rules! with_post {
    ($query:literal) => {
        concat!(
            $query,
            "\nfragment Post on Comment {
  id body viewerDidAuthor lastEditedAt author { __typename login } editor { __typename login } }"
        )
    };
}
pub(super) use with_post;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page<T> {
    page_info: PageInfo,
    nodes: Vec<Option<T>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

/// A review, or either kind of comment.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Post {
    pub(super) id: String,
    body: String,
    pub(super) viewer_did_author: bool,
    last_edited_at: Option<String>,
    author: Option<Actor>,
    editor: Option<Actor>,
    #[serde(default)]
    is_minimized: bool,
    pub(super) state: Option<String>,
    #[serde(default)]
    pub(super) commit: Value,
}

#[derive(Deserialize)]
pub(super) struct Actor {
    #[serde(rename = "__typename")]
    kind: String,
    login: String,
}

/// The login of a user. A bot or an imported account can have the same one, and gives `None`.
pub(super) fn person(actor: &Option<Actor>) -> Option<String> {
    actor.as_ref().filter(|actor| actor.kind == "User").map(|actor| actor.login.clone())
}

impl From<Post> for RawComment {
    fn from(post: Post) -> Self {
        let is_shown = !post.is_minimized && post.state.as_deref() != Some("PENDING");
        let mut written_by = vec![person(&post.author).filter(|_| is_shown)];
        written_by.extend(post.last_edited_at.map(|_| person(&post.editor)));
        Self {
            id: post.id,
            author: post.author.map(|actor| actor.login).unwrap_or_default(),
            written_by,
            is_own: post.viewer_did_author,
            text: post.body,
        }
    }
}

/// The nodes of `page` and of those after it, which `fetch` gets by their cursor.
pub(super) fn all_nodes<T: DeserializeOwned>(
    mut page: Page<T>,
    mut fetch: impl FnMut(Option<String>) -> Result<Value>,
) -> Result<Vec<T>> {
    let mut nodes = Vec::new();
    for _ in 0..MAX_PAGES {
        nodes.extend(page.nodes.into_iter().flatten());
        if !page.page_info.has_next_page {
            return Ok(nodes);
        }
        page = parse(&fetch(page.page_info.end_cursor)?)?;
    }
    Err(endless_list())
}
