//! Instruction files and rules, with what they import.

use std::collections::HashSet;
use std::path::Path;

use praetor_turn::guidance::Instruction;

use super::document::Document;
use super::imports::imports;
use super::loader::{Loader, owned};
use super::tree::{Found, Missing};
use crate::steps::screen::covers;
use crate::workspace::patterns;

impl Loader<'_> {
    /// Adds the instructions of the project's folder and those above it.
    pub(super) fn outer_instructions(&mut self) {
        let folders = self.outer_folders();
        let mut decisive = self.groups.iter().take(self.conventions.decisive).flatten();
        let exists = |name| folders.iter().any(|it| self.tree.find(&it.join(name)).is_ok());
        self.uses_fallback = !decisive.any(exists);
        if self.uses_fallback {
            self.groups.extend(owned(self.conventions.fallback));
        }
        for folder in folders {
            self.instructions_in(folder);
        }
    }

    pub(super) fn instructions_in(&mut self, folder: &Path) {
        let inner = (!self.prefix.starts_with(folder)).then(|| self.shown(folder));
        let scope = inner.map(|folder| format!("files in {folder}/"));
        for group in self.groups.clone() {
            for name in group {
                let path = folder.join(&name);
                if name.ends_with('/') {
                    for (name, file) in self.files_in(&path, &["md"]) {
                        let scope = self.scope_of_rule(folder, &file).or(scope.clone());
                        self.add_file(&path.join(name), file, scope);
                    }
                } else if let Some(file) = self.find(&path).filter(|it| it.entry.is_file()) {
                    self.add_file(&path, file, scope.clone());
                    break;
                }
            }
        }
    }

    /// The files that a rule's front matter limits it to.
    fn scope_of_rule(&mut self, folder: &Path, rule: &Found) -> Option<String> {
        let text = self.text(rule)?;
        let document = Document::parse(&text);
        let globs = document.text("paths").or(document.text("applyTo"));
        let globs = globs.filter(|globs| !matches!(&**globs, "**" | "**/*"))?;
        Some(match self.shown(folder) {
            from if from.is_empty() => format!("files that match {globs}"),
            from => format!("files in {from}/ that match {globs}"),
        })
    }

    /// Adds a file that was found at `path`, and after it all that it imports.
    pub(super) fn add_file(&mut self, path: &Path, file: Found, scope: Option<String>) {
        let own = self.conventions.self_loaded;
        let is_self_loaded = covers(&patterns(own.iter().copied()), path)
            || (!own.is_empty() && self.added_names.iter().any(|name| path.ends_with(name)));
        let loads_imports = covers(&patterns(self.conventions.loads_imports.iter().copied()), path);
        let (mut pending, mut visited) = (vec![file], HashSet::new());
        while let Some(file) = pending.pop() {
            let is_import = !visited.is_empty();
            let Some(text) = visited.insert(file.path.clone()).then(|| self.text(&file)).flatten()
            else {
                continue;
            };
            let is_self_loaded = is_self_loaded && (!is_import || loads_imports);
            if is_self_loaded {
                self.self_loaded.insert(file.path.clone());
            }
            if !is_import || file.path.extension().is_none_or(|end| end == "md" || end == "txt") {
                let imported = imports(&text).into_iter().rev();
                pending.extend(imported.filter_map(|paths| self.import(&file, paths)));
            }
            let path = if is_import { &*file.path } else { path };
            let scopes = scope.iter().cloned().collect();
            let shown = self.shown(path);
            self.add(path, Instruction { path: shown, text, scopes, is_self_loaded });
        }
    }

    /// A text that is there already only comes to apply more widely.
    pub(super) fn add(&mut self, path: &Path, new: Instruction) {
        let mut all = self.guidance.instructions.iter_mut();
        if let Some(known) = all.find(|known| known.text.trim() == new.text.trim()) {
            if new.scopes.is_empty() {
                known.scopes.clear();
                known.is_self_loaded |= new.is_self_loaded;
            } else if !known.scopes.is_empty() && !known.scopes.ends_with(&new.scopes) {
                known.scopes.extend(new.scopes);
            }
        } else if !new.text.trim().is_empty()
            && self.take_room(path, new.text.len(), !new.scopes.is_empty())
        {
            self.guidance.instructions.push(new);
        }
    }

    /// The file that an import in `by` means. Many words with an `@` mean none, such as `@team`.
    fn import(&mut self, by: &Found, [written, bare]: [String; 2]) -> Option<Found> {
        let folder = by.path.parent()?;
        let find = |path: &str| match path.starts_with("~/") {
            true => Err(Missing::Outside),
            false => self.tree.find(&folder.join(path)),
        };
        let why = match find(&written).or_else(|_| find(&bare)) {
            Ok(found) => return Some(found).filter(|it| it.entry.is_file()),
            Err(Missing::Absent(path)) => {
                self.absent.insert(path);
                return None;
            }
            // `@/components` is an alias in many JavaScript projects.
            Err(Missing::Outside) if bare.starts_with('/') && !bare.contains('.') => return None,
            Err(Missing::Outside) => "outside the repository",
            Err(Missing::Loop) => "a loop of links",
        };
        self.left_out.insert(format!("@{bare} in {} ({why})", self.shown(&by.path)));
        None
    }
}
