//! When the author of an issue on Gitea edited its body.
//!
//! The API cannot tell: an edit leaves no event, any later comment overwrites `updated_at`, and an edit
//! in the label's own second leaves that as it is. The list behind the page's "edited" menu can. It
//! takes no token, so only public repositories show it.

use jiff::Timestamp;
use serde::Deserialize;

use super::Gitea;
use crate::forge::Result;
use crate::forge::discovery::join;
use crate::forge::http::if_visible;

/// Gitea drops entries from the middle of a list that is longer.
const MOST_KEPT: usize = 20;
const MAX_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Menu {
    /// Null for a body that was never edited. A missing field is an error.
    #[serde(deserialize_with = "Option::deserialize")]
    results: Option<Vec<Entry>>,
}

/// The first version of the body, or an edit. It stays when a person deletes that version.
#[derive(Deserialize)]
struct Entry {
    /// HTML: an avatar, a name in `strong`, a verb and a time. The name is escaped.
    name: String,
    /// Rises with each version.
    value: u64,
}

/// The times of the edits that may be the author's. `None` if Gitea does not show them.
pub(super) fn by_author(gitea: &Gitea, number: u64) -> Result<Option<Vec<Timestamp>>> {
    let url = join(&gitea.page, ["issues", &number.to_string(), "content-history", "list"]);
    Ok(if_visible(gitea.http.tail(url, MAX_BYTES))?.and_then(|menu| read(&menu)))
}

/// A name may be one that its bearer chose, so it cannot say who made an edit. But an edit under
/// another name than the first version's is not the author's, and others need the right to edit.
fn read(menu: &str) -> Option<Vec<Timestamp>> {
    let mut entries = serde_json::from_str::<Menu>(menu).ok()?.results.unwrap_or_default();
    entries.sort_by_key(|entry| entry.value);
    let versions = entries.iter().map(|entry| {
        let (name, rest) = entry.name.split_once("<strong>")?.1.split_once("</strong>")?;
        let time = rest.split_once(" datetime=\"")?.1.split_once('"')?.0;
        Some((name, time.parse::<Timestamp>().ok()?))
    });
    let versions: Vec<_> = versions.collect::<Option<_>>()?;
    let Some(((author, _), edits)) = versions.split_first() else { return Some(Vec::new()) };
    let is_whole = versions.len() < MOST_KEPT;
    Some(edits.iter().filter(|(name, _)| name == author || !is_whole).map(|(_, at)| *at).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_that_is_cut_or_strange_clears_nobody() {
        let menu = |names: &[&str]| {
            let entries = names.iter().enumerate().rev().map(|(at, name)| {
                let time = Timestamp::from_second(at as i64).unwrap();
                let name = format!("<img/><strong>{name}</strong> edited <t datetime=\"{time}\">");
                json!({ "name": name, "value": at })
            });
            json!({ "results": entries.collect::<Vec<_>>() }).to_string()
        };
        let last = |menu: &str| read(menu).map(|times| times.last().map(|at| at.as_second()));
        assert_eq!(last(&menu(&["eve", "eve", "ada"])), Some(Some(1)));
        assert_eq!(last(&menu(&[&["eve"; 19][..], &["ada"]].concat())), Some(Some(19)));
        assert_eq!(last(r#"{"results":null}"#), Some(None));
        for strange in ["{}", "Not found.", &menu(&["eve", "eve"]).replace("datetime", "title")] {
            assert_eq!(last(strange), None, "{strange}");
        }
    }
}
