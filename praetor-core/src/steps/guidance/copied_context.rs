//! Finds the copy of `CLAUDE.md` with which earlier versions of `init` started `context.md`.

use std::collections::HashSet;

use super::tree::Tree;
use crate::base::{Result, text};
use crate::config::prompts;
use crate::model::Id;
use crate::workspace::Machine;

/// How far back the history is searched for the version that was copied.
const MAX_COMMITS: usize = 5000;
const MAX_BYTES: usize = text::TEXT_LIMIT as usize;

/// The manifest and `context.md`, without any such copy. `start` is a commit.
pub(crate) fn context(machine: &Machine, start: Id) -> Result<String> {
    let written = prompts::context_file(machine.project())?;
    let rest = written.as_ref().map(|it| without_copy(machine, start, it)).transpose()?.flatten();
    prompts::context(machine.project(), rest.or(written))
}

/// What to tell the user, if `context.md` holds such a copy.
pub(crate) fn copied_context_notice(machine: &Machine, start: Id) -> Result<Option<String>> {
    let Some(written) = prompts::context_file(machine.project())? else { return Ok(None) };
    Ok(without_copy(machine, start, &written)?.map(|rest| {
        let remedy = match rest.is_empty() {
            true => "It is left out; delete the file",
            false => "Only its other lines are sent; delete the copy, and any rule that is stale",
        };
        format!(
            ".praetor/context.md holds a copy of CLAUDE.md, which goes stale, and agents get the \
             project's instruction files anyway. {remedy}"
        )
    }))
}

/// What is left of `context` without the copy. `None` if it holds none, or if the copy is all that
/// agents would get.
fn without_copy(machine: &Machine, start: Id, context: &str) -> Result<Option<String>> {
    let (repo, project) = (machine.repo()?, machine.project());
    let objects = repo.objects()?;
    let tree = |id| Tree { repo, id, checkout: project.checkout() };
    let (now, path) = (tree(objects.tree_of(start)?), project.prefix().join("CLAUDE.md"));
    let heirs = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"];
    let heirs = heirs.iter().filter_map(|name| now.find(&project.prefix().join(name)).ok());
    let Some(heir) = heirs.into_iter().find_map(|file| now.text(&file, MAX_BYTES).ok()) else {
        return Ok(None);
    };
    let earlier = machine.earlier_instructions.get_or_init(|| {
        let (mut seen, mut walk) = (HashSet::new(), objects.0.revwalk().ok());
        let commits = walk.iter_mut().filter_map(|walk| walk.push(start.0).ok().map(|()| walk));
        let texts = commits.flatten().flatten().take(MAX_COMMITS).filter_map(|commit| {
            let then = tree(objects.tree_of(Id(commit)).ok()?);
            let file = then.find(&path).ok().filter(|file| seen.insert(file.entry.id))?;
            then.text(&file, MAX_BYTES).ok()
        });
        texts.collect()
    });
    Ok(remove_copy(&text::plain(context), &heir, earlier))
}

fn remove_copy(context: &str, current: &str, earlier: &[String]) -> Option<String> {
    let own = statements(context);
    let copied = earlier.iter().map(String::as_str).chain([current]).filter_map(|version| {
        let its = statements(version);
        let shared = its.intersection(&own).count();
        let is_copied = shared == its.len() || shared * 2 >= its.len().max(own.len());
        (shared > 0 && is_copied).then_some(((shared, shared == its.len()), version))
    });
    let (_, version) = copied.max_by_key(|(likeness, _)| *likeness)?;
    let rest = format!("\n{context}\n").replacen(&format!("\n{}\n", version.trim()), "\n", 1);
    let known = &statements(version) | &statements(current);
    let lines: Vec<_> = rest.lines().filter(|line| !known.contains(line.trim())).collect();
    let rest = lines.join("\n");
    Some(if statements(&rest).is_empty() { String::new() } else { rest.trim().into() })
}

/// The lines that say something, unlike headings, fences and blank lines.
fn statements(text: &str) -> HashSet<&str> {
    let lines = text.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
    lines.filter(|line| !line.starts_with('#') && !line.starts_with("```")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_goes_and_the_users_own_lines_stay() {
        let (now, earlier) = ("# Rules\nSpaces.\nTest.\n", ["# Rules\nTabs.\nTest.\n".to_owned()]);
        let rest = |context| remove_copy(context, now, &earlier);
        assert_eq!(rest("# Rules\nTabs.\nTest.\n").unwrap(), "");
        assert_eq!(rest(now).unwrap(), "");
        assert_eq!(
            rest("One.\nTwo.\n# Rules\nTabs.\nTest.\nThree.").unwrap(),
            "One.\nTwo.\nThree."
        );
        assert_eq!(rest("Tabs.\nMine.\nTest.\n").unwrap(), "Mine.");
        assert_eq!(rest("# Rules\nOne.\nTwo.\nTest.\n"), None);
    }
}
