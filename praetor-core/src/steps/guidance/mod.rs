//! Reads the instructions, skills and subagents that a project keeps for its agents.
//!
//! All of it comes from a stored tree, so no link or import can lead to a file of the host.

mod copied_context;
mod document;
mod imports;
mod instructions;
mod loader;
mod not_loaded;
mod note;
mod put_back;
mod set_aside;
mod settings;
mod skills;
mod tree;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use praetor_turn::guidance::{Abilities, Adds, Conventions, Guidance};

pub(crate) use self::copied_context::{context, copied_context_notice};
use self::loader::Loader;
pub(crate) use self::not_loaded::not_loaded;
pub(super) use self::put_back::put_back;
pub(super) use self::tree::Tree;
use crate::base::Result;
use crate::git::Repo;
use crate::model::Id;
use crate::workspace::Machine;

const NOTHING: Conventions = Conventions {
    name: "",
    files: &[],
    fallback: &[],
    decisive: 0,
    skills: &[],
    commands: &[],
    subagents: &[],
    keys: &[],
    unused: &[],
    self_loaded: &[],
    loads_imports: &[],
    max_bytes: 4 << 20,
    abilities: Abilities::Instructions,
};

/// The files that any agent can ask its turn for by name.
static BY_NAME: [Conventions; 2] = [
    Conventions { name: "AGENTS.md", files: &[&["AGENTS.md"]], ..NOTHING },
    Conventions { name: "CLAUDE.md", files: &[&["CLAUDE.md"]], ..NOTHING },
];

/// The usual places from which a link or an import can lead to guidance under any other name.
static USUAL: Conventions = Conventions {
    files: &[
        &["AGENTS.md"],
        &["AGENTS.override.md"],
        &["CLAUDE.md"],
        &["GEMINI.md"],
        &[".claude/CLAUDE.md"],
        &[".claude/rules/"],
        &[".github/copilot-instructions.md"],
        &[".github/instructions/"],
    ],
    skills: &[".claude/skills", ".agents/skills"],
    commands: &[".claude/commands"],
    subagents: &[".claude/agents"],
    keys: &[
        (".codex/config.toml", "/project_doc_fallback_filenames", Adds::Names),
        (".gemini/settings.json", "/context/fileName", Adds::Names),
        ("opencode.json", "/instructions", Adds::Paths),
        ("opencode.jsonc", "/instructions", Adds::Paths),
    ],
    ..NOTHING
};

/// What one turn is given, for its agent and for each fallback.
#[derive(Default)]
pub(super) struct TurnGuidance {
    pub(super) by_name: Vec<(String, String)>,
    pub(super) by_conventions: Vec<Guidance>,
    /// The files that a program would load by itself, and that must be shown as they are trusted.
    self_loaded: set_aside::SelfLoaded,
}

impl TurnGuidance {
    /// `trusted` is a commit.
    pub(super) fn load(
        machine: &Machine,
        trusted: Id,
        all: &[&'static Conventions],
    ) -> Result<Self> {
        let (repo, project) = (machine.repo()?, machine.project());
        let (tree, mut loaded) = (repo.objects()?.tree_of(trusted)?, Self::default());
        let loader = |it| Loader::new(repo, tree, project.checkout(), project.prefix(), it);
        for conventions in &BY_NAME {
            let mut loader = loader(conventions);
            loader.outer_instructions();
            let texts: Vec<_> = loader.guidance.instructions.iter().map(|it| &*it.text).collect();
            if !texts.is_empty() {
                loaded.by_name.push((conventions.name.into(), texts.join("\n\n")));
            }
        }
        for conventions in all {
            let loader = loader(conventions).load()?;
            loaded.self_loaded.add(&loader);
            loaded.by_conventions.push(loader.guidance);
        }
        Ok(loaded)
    }
}

/// The files of a tree whose text reaches agents as guidance, after all links.
pub(super) fn sources(repo: &Repo, tree: Id, prefix: &Path) -> Result<HashSet<PathBuf>> {
    let checkout = repo.git().map_or(Path::new("/dev/null"), |git| &git.checkout);
    Ok(Loader::new(repo, tree, checkout, prefix, &USUAL).load()?.sources)
}
