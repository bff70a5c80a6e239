//! What a server's tools are called: to a model, and in a task's tool rules.

use std::collections::HashSet;

use crate::base::digest;

/// Providers allow 64 characters, and agent programs add a prefix.
const NAME_LIMIT: usize = 48;
const DIGEST_CHARS: usize = 6;

/// The names that were given out, as programs that ignore case and punctuation see them.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    /// `SERVER__TOOL`, in characters that every provider allows. A name that is too long or taken
    /// ends in a digest.
    pub(super) fn give(&mut self, server: &str, tool: &str) -> String {
        let full = format!("{server}__{tool}");
        let lead = if full.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "mcp_" };
        let mut name = lead.to_owned() + &plain(&full);
        if name.len() > NAME_LIMIT || !self.0.insert(name.to_lowercase().replace('_', "")) {
            name.truncate(NAME_LIMIT - DIGEST_CHARS - 1);
            name = format!("{name}_{:.DIGEST_CHARS$}", digest(full.as_bytes()));
        }
        name
    }
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Whether an entry of `allowed_tools` or `denied_tools` stands for this tool. Claude Code's
/// spellings count: `mcp__SERVER__TOOL`, and `mcp__SERVER` for all of a server's tools.
pub(super) fn covers(rule: &str, server: &str, tool: &str) -> bool {
    let (rule, has_star) = parsed(rule);
    let [server, tool] = [server, tool].map(|name| plain(name).to_lowercase());
    let names = [format!("{server}__{tool}"), format!("mcp__{server}__{tool}")];
    rule == format!("mcp__{server}")
        || names.iter().any(|name| if has_star { name.starts_with(&rule) } else { *name == rule })
}

/// Whether a task's rules leave it none of a server's tools, whichever those are.
pub(crate) fn is_barred(server: &str, allowed: &[String], denied: &[String]) -> bool {
    // Only a rule for all tools covers one with no name.
    let covers_all = |rule: &String| covers(rule, server, "");
    let may_cover_one = |rule: &String| {
        ["", "mcp_", "mcp__"].iter().any(|lead| {
            let mut start = format!("{lead}{}__", plain(server).to_lowercase());
            start.truncate(NAME_LIMIT - DIGEST_CHARS - 1);
            parsed(rule).0.starts_with(&start)
        })
    };
    denied.iter().any(covers_all)
        || !allowed.is_empty() && !allowed.iter().any(|it| covers_all(it) || may_cover_one(it))
}

/// A rule in plain characters, and whether it ends in a `*`.
fn parsed(rule: &str) -> (String, bool) {
    let stem = rule.trim().strip_suffix('*');
    (plain(stem.unwrap_or(rule.trim())).to_lowercase(), stem.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tool_gets_a_name_of_its_own_that_providers_accept() {
        let (mut names, long) = (Names::default(), "語".repeat(60));
        assert_eq!(names.give("my-docs", "look.up"), "my_docs__look_up");
        assert_eq!(names.give("21st", "a"), "mcp_21st__a");
        let tools = ["look_up", "Lookup", &long, &format!("{long}2")];
        let given = tools.map(|tool| names.give("my-docs", tool));
        assert_eq!(HashSet::from(given.clone()).len(), 4);
        assert!(given[0].starts_with("my_docs__look_up_") && given[2].len() == NAME_LIMIT);
    }

    #[test]
    fn a_rule_names_one_tool_or_a_whole_server() {
        let covers = |rule: &&str| covers(rule, "my-docs", "look_up");
        let fitting = "my_docs__look_up mcp__My-Docs__look_up mcp__my-docs my-docs__* mcp__* \
                       mcp__my-docs__look*";
        assert!(fitting.split(' ').all(|rule| covers(&rule)));
        let others = "my-docs look_up mcp__my mcp__my-docs__look mcp__other__* search";
        assert_eq!(others.split(' ').find(covers), None);
    }

    #[test]
    fn a_server_is_barred_only_if_no_tool_of_it_could_be_called() {
        let barred = |allowed: &[&str], denied: &[&str]| {
            let [allowed, denied] =
                [allowed, denied].map(|it| it.iter().map(|&it| it.into()).collect::<Vec<_>>());
            is_barred("my-docs", &allowed, &denied)
        };
        for whole in ["mcp__my-docs", "my_docs__*", "mcp__*"] {
            assert!(barred(&[], &[whole]) && !barred(&[whole], &[]), "{whole}");
        }
        for part in ["my_docs__look", "mcp__my-docs__l*"] {
            assert!(!barred(&[], &[part]) && !barred(&["bash", part], &[]), "{part}");
        }
        assert!(barred(&["bash", "mcp__my"], &[]) && !barred(&[], &["mcp__my"]));
    }
}
