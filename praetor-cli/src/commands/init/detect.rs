//! Proposes gates, `setup` and registries for the project's stack, and a merge method for its history.

use praetor_core::{Detected, Result, Runtime, Suggestion};

use crate::menu;
use crate::terminal::{self, Text, say};

/// With `write`, stores every suggestion. Otherwise a person at a terminal chooses, and anyone else
/// is only told.
pub(super) async fn propose(runtime: &Runtime, write: bool) -> Result<()> {
    let Detected { mut stacks, mut suggestions, notes } =
        Detected::in_project(runtime.project(), runtime.settings());
    // A repository that cannot be read is for a run to report.
    if runtime.suits_squash().await.unwrap_or(false) {
        stacks.push("a linear history");
        suggestions.push(Suggestion::Squash);
    }
    let stacks = stacks.join(", ");
    if suggestions.is_empty() && write {
        say(match stacks.is_empty() {
            true => "Found no stack that praetor knows; add [gates] to .praetor/config.toml".into(),
            false => format!("Found {stacks}, and nothing to add to the settings"),
        })?;
    } else if write {
        say(format!("Found {stacks}"))?;
    } else if !suggestions.is_empty() {
        let heading = Text::new().line(format!("Found {stacks}, for which praetor proposes:"));
        let lines = suggestions.iter().map(|it| format!("  {}: {}", label(it), detail(it)));
        lines.fold(heading, Text::line).print()?;
        if menu::is_interactive() {
            let all: Vec<_> = suggestions.iter().map(label).collect();
            let chosen = menu::choose("Which of them should be set?", &all, &all)?;
            suggestions.retain(|it| chosen.iter().any(|name| name == label(it)));
        } else {
            suggestions.clear();
            say("`praetor init --detect` writes these")?;
        }
    }
    for suggestion in &suggestions {
        say(suggestion.store(runtime.project())?)?;
    }
    if suggestions.iter().any(|it| *it != Suggestion::Squash) {
        say("`praetor check` tries the gates in the sandbox, and calls no agent")?;
    }
    notes.iter().for_each(terminal::note);
    Ok(())
}

fn label(suggestion: &Suggestion) -> &str {
    match suggestion {
        Suggestion::Gate(name, _) => name,
        Suggestion::Setup(_) => "setup",
        Suggestion::Registry(name) => name,
        Suggestion::Squash => "merge-method",
    }
}

fn detail(suggestion: &Suggestion) -> String {
    match suggestion {
        Suggestion::Gate(_, command) => format!("the gate `{command}`"),
        Suggestion::Squash => "`squash`, which lands each task as one commit".into(),
        Suggestion::Setup(command) => format!("`{command}`"),
        Suggestion::Registry(name) => format!("the registry, as `praetor sandbox allow {name}`"),
    }
}
