//! The project's manifest and `context.md`, which go into every prompt.

use std::path::Path;

use super::fenced;
use crate::base::front_matter::{self, Node, Value};
use crate::base::{Result, text};
use crate::config::Project;

/// What `init` writes to `context.md`.
pub(crate) const CONTEXT_PLACEHOLDER: &str =
    "<!-- What you write here goes before every task's prompt. -->\n";

const NAMES: [&str; 3] = ["praetor.yaml", "praetor.yml", "praetor.md"];
const MANIFEST_BYTES: usize = 16 << 10;
const LISTS: [(&str, &str); 3] = [
    ("instructions", "Instructions"),
    ("constraints", "Constraints"),
    ("test_commands", "Commands that test the project"),
];

/// The manifest, then what is `written` in `.praetor/context.md`.
pub(crate) fn context(project: &Project, written: Option<String>) -> Result<String> {
    // A link could have come with the repository, and lead to any file of the user's.
    let mut paths = NAMES.iter().map(|name| project.root().join(name));
    let is_own = |path: &std::path::PathBuf| {
        path.canonicalize().is_ok_and(|real| {
            real.starts_with(project.checkout()) && real.extension() == path.extension()
        })
    };
    let manifest = paths.find(is_own).map(|path| manifest(&path)).transpose()?;
    let parts: Vec<_> = manifest.into_iter().chain(written.filter(|it| !it.is_empty())).collect();
    Ok(parts.iter().map(|part| part.trim()).collect::<Vec<_>>().join("\n\n"))
}

fn manifest(path: &Path) -> Result<String> {
    let whole = text::read(path)?;
    let text = &whole[..whole.floor_char_boundary(MANIFEST_BYTES)];
    let is_yaml = path.extension().is_some_and(|end| end != "md");
    let shown =
        if is_yaml { as_lists(text, path).unwrap_or_else(|| fenced(text)) } else { text.into() };
    Ok(if text.len() < whole.len() {
        format!("{shown}\n(The rest of this file is left out.)")
    } else {
        shown
    })
}

/// Renders a YAML manifest as headed lists; `None` if it holds anything but the known lists of
/// text.
fn as_lists(text: &str, path: &Path) -> Option<String> {
    let plain =
        |node: &Node| if let Value::Text(text) = &node.value { Some(text.clone()) } else { None };
    let mut sections = Vec::new();
    for (key, value) in front_matter::parse(text, 0..text.len(), path).ok()? {
        let key = plain(&key)?;
        if key != "version" {
            let (_, heading) = LISTS.iter().find(|(name, _)| *name == key)?;
            let Value::List(items) = &value.value else { return None };
            let items = items.iter().map(|item| Some(format!("\n- {}", plain(item)?)));
            sections.push(format!("{heading}:{}", items.collect::<Option<String>>()?));
        }
    }
    Some(sections.join("\n\n"))
}

/// The text of `context.md`, unless it is missing or still the placeholder.
pub(crate) fn context_file(project: &Project) -> Result<Option<String>> {
    let path = project.file("context.md");
    let context = path.exists().then(|| text::read(&path)).transpose()?;
    Ok(context.filter(|context| context != CONTEXT_PLACEHOLDER && !context.trim().is_empty()))
}
