//! Tells the files that a program wrote from those that a person should read.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_attributes::StateRef;
use gix_attributes::glob::pattern::Case;
use gix_attributes::glob::{Pattern, wildmatch};
use gix_attributes::parse::Kind;

use crate::git::Objects;
use crate::model::Id;

const NAMES: &str = "Cargo.lock package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock \
    bun.lock bun.lockb deno.lock composer.lock Gemfile.lock Pipfile.lock poetry.lock uv.lock pdm.lock \
    pixi.lock go.sum go.work.sum flake.lock mix.lock pubspec.lock Podfile.lock Package.resolved \
    packages.lock.json gradle.lockfile MODULE.bazel.lock .terraform.lock.hcl";

const ENDINGS: [&str; 5] = [".min.js", ".min.mjs", ".min.css", ".js.map", ".css.map"];

/// The attributes come from the tree that a task started from, so that it cannot fold its own work away.
pub(super) struct Generated<'a> {
    objects: &'a Objects,
    trusted: Id,
    /// What each folder's `.gitattributes` says; `None` takes an outer rule back.
    rules: HashMap<PathBuf, Vec<(Pattern, Option<bool>)>>,
}

impl<'a> Generated<'a> {
    pub(super) fn new(objects: &'a Objects, trusted: Id) -> Self {
        Self { objects, trusted, rules: HashMap::new() }
    }

    pub(super) fn has(&mut self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_known = NAMES.split(' ').any(|known| known == name)
            || ENDINGS.iter().any(|ending| name.ends_with(ending));
        self.attribute(path).unwrap_or(is_known)
    }

    /// The last matching line of the nearest file decides, as in git.
    fn attribute(&mut self, path: &Path) -> Option<bool> {
        for folder in path.ancestors().skip(1) {
            let read = || {
                rules(
                    &self
                        .objects
                        .file(self.trusted, &folder.join(".gitattributes"))
                        .unwrap_or_default(),
                )
            };
            let inside = path.strip_prefix(folder).ok()?.as_os_str().as_bytes();
            let name_at = inside.iter().rposition(|byte| *byte == b'/').map(|slash| slash + 1);
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            let found = self.rules.entry(folder.into()).or_insert_with(read).iter().rfind(
                |(pattern, _)| {
                    pattern.matches_repo_relative_path(
                        inside.into(),
                        name_at,
                        None,
                        Case::Sensitive,
                        mode,
                    )
                },
            );
            if let Some((_, state)) = found {
                return *state;
            }
        }
        None
    }
}

fn rules(attributes: &[u8]) -> Vec<(Pattern, Option<bool>)> {
    let lines = gix_attributes::parse(attributes).flatten();
    let rules = lines.filter_map(|(kind, assignments, _)| {
        let Kind::Pattern(pattern) = kind else { return None };
        let ours = assignments.flatten().filter(|it| it.name.as_str() == "linguist-generated");
        let state = match ours.last()?.state {
            StateRef::Set => Some(true),
            StateRef::Unset => Some(false),
            StateRef::Value(value) => Some(value.as_bstr() != "false"),
            StateRef::Unspecified => None,
        };
        Some((pattern, state))
    });
    rules.collect()
}
