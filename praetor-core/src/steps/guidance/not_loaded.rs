//! What a project has set up for an agent, and the agent does not get.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use praetor_turn::guidance::{Abilities, Conventions};
use serde_json::Value;

use super::imports::imports;
use super::loader::{Loader, owned};
use super::tree::Missing;
use crate::base::{Result, text};
use crate::model::Id;
use crate::workspace::Machine;

const MAX_NAMED: usize = 30;

/// The keys that are off even in a settings file which the program reads by itself.
const NEVER_USED: [&str; 2] = ["hooks", "mcpServers"];

/// One phrase for each thing, with the reason unless it is a setting. `start` is a commit.
pub(crate) fn not_loaded(
    machine: &Machine,
    start: Id,
    conventions: &'static Conventions,
) -> Result<Vec<String>> {
    let (repo, project) = (machine.repo()?, machine.project());
    let tree = repo.objects()?.tree_of(start)?;
    let mut loader =
        Loader::new(repo, tree, project.checkout(), project.prefix(), conventions).load()?;
    loader.note_uncommitted();
    loader.note_unused_settings();
    loader.note_beyond_abilities();
    let mut all: Vec<_> = std::mem::take(&mut loader.left_out).into_iter().collect();
    all.extend(loader.passed_over());
    if all.len() > MAX_NAMED {
        let more = all.drain(MAX_NAMED..).count();
        all.push(format!("and {more} more"));
    }
    Ok(all)
}

impl Loader<'_> {
    /// Only the names of the checkout's files are looked at.
    fn note_uncommitted(&mut self) {
        let (checkout, mut wanted) = (self.tree.checkout, self.absent.clone());
        for folder in self.outer_folders() {
            for place in self.places().map(|place| folder.join(place)) {
                match fs::read_dir(checkout.join(&place)) {
                    Ok(inner) => {
                        wanted.extend(inner.flatten().map(|it| place.join(it.file_name())))
                    }
                    Err(_) if checkout.join(&place).is_file() => drop(wanted.insert(place)),
                    Err(_) => {}
                }
            }
        }
        // What `init` installs is for driving praetor, which no task does.
        let is_for_tasks = |path: &&PathBuf| {
            !path.file_name().unwrap_or_default().to_string_lossy().starts_with("praetor-")
                && !path.ends_with(".DS_Store")
        };
        let mut uncommitted = BTreeSet::new();
        for path in wanted.iter().filter(is_for_tasks) {
            let Err(Missing::Absent(target)) = self.tree.find(path) else { continue };
            if checkout.join(&target).symlink_metadata().is_ok() {
                uncommitted.insert(self.shown(&target));
            } else if target.extension().is_some_and(|end| end == "md") {
                self.leave_out(&target, "no such file");
            }
        }
        if !uncommitted.is_empty() {
            let paths = text::enumerate(uncommitted);
            self.left_out.insert(format!("{paths} (ignored, or not committed)"));
        }
    }

    fn note_unused_settings(&mut self) {
        for folder in self.outer_folders() {
            for name in self.conventions.unused {
                let path = folder.join(name);
                let what = match self.settings(&path) {
                    Some(Value::Object(settings)) => {
                        let keys =
                            settings.iter().filter(|(key, it)| self.is_unused(name, key, it));
                        let keys = text::enumerate(keys.map(|(key, _)| format!("`{key}`")));
                        (!keys.is_empty()).then(|| format!("{keys} in {}", self.shown(&path)))
                    }
                    _ => self.tree.find(&path).is_ok().then(|| self.shown(&path)),
                };
                self.left_out.extend(what);
            }
        }
    }

    fn is_unused(&self, file: &str, key: &str, value: &Value) -> bool {
        let Conventions { keys, self_loaded, .. } = self.conventions;
        let is_used = keys.iter().any(|it| it.0 == file && it.1.split('/').nth(1) == Some(key));
        let is_read = self_loaded.iter().any(|own| Path::new(file).starts_with(own));
        let is_only_ours = value.as_object().is_some_and(|it| it.keys().all(|it| it == "praetor"));
        !(is_used || is_only_ours || key == "$schema") && (!is_read || NEVER_USED.contains(&key))
    }

    fn note_beyond_abilities(&mut self) {
        let (abilities, guidance) = (self.conventions.abilities, &self.guidance);
        let skills = text::enumerate(guidance.skills.iter().map(|it| &it.name));
        let subagents = text::enumerate(guidance.subagents.iter().map(|it| &it.name));
        if abilities < Abilities::Skills && !skills.is_empty() {
            self.left_out.insert(format!("the skills {skills} (this program takes no tools)"));
        }
        if abilities < Abilities::Subagents && !subagents.is_empty() {
            self.left_out.insert(match abilities {
                Abilities::Instructions => format!("the subagents {subagents}"),
                _ => format!("the subagents {subagents} as such (the model gets each as a skill)"),
            });
        }
    }

    /// The fallback's files that say more than the agent's own do.
    fn passed_over(mut self) -> Option<String> {
        let known = self.guidance.instructions.len();
        self.groups = owned(self.conventions.fallback);
        for folder in self.outer_folders().into_iter().filter(|_| known > 0) {
            self.instructions_in(folder);
        }
        let more = self.guidance.instructions[known..].iter();
        let more = more.filter(|it| it.text.split_whitespace().count() > imports(&it.text).len());
        let paths = text::enumerate(more.map(|it| &it.path));
        let own = &self.guidance.instructions.first()?.path;
        (!self.uses_fallback && !paths.is_empty())
            .then(|| format!("{paths} (it reads {own} instead)"))
    }
}
