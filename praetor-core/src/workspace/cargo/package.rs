//! The packages of a tree, and which changes outdate their output without Cargo's knowing.

use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item};

use super::target::{Profile, Unit};
use super::{Change, MANIFEST};
use crate::base::files;

const MAX_MANIFEST_BYTES: u64 = 4 << 20;

/// A package as it is on disk before the sync, and so as it was built.
pub(super) struct Package {
    pub(super) name: String,
    folder: PathBuf,
    /// The names of the packages that its build script links.
    build_dependencies: Vec<String>,
    /// Whether one of the build dependencies is a package of the tree.
    has_local_build_dependency: bool,
    /// The indices of the changes that are in this package's folder, and not in a nested package's.
    own_changes: Vec<usize>,
}

impl Package {
    pub(super) fn read_all(manifests: &[PathBuf], changes: &[Change]) -> Vec<Self> {
        let mut packages: Vec<_> = manifests.iter().filter_map(|path| Self::read(path)).collect();
        packages.sort_by(|one, other| one.folder.cmp(&other.folder));
        let names: Vec<_> = packages.iter().map(|package| package.name.clone()).collect();
        for package in &mut packages {
            package.has_local_build_dependency =
                package.build_dependencies.iter().any(|name| names.contains(name));
        }
        for (number, change) in changes.iter().enumerate() {
            let at = |folder| packages.binary_search_by(|it| it.folder.as_path().cmp(folder)).ok();
            if let Some(nearest) = change.path.ancestors().find_map(at) {
                packages[nearest].own_changes.push(number);
            }
        }
        packages
    }

    fn read(manifest: &Path) -> Option<Self> {
        let text = String::from_utf8(files::read_limited(manifest, MAX_MANIFEST_BYTES).ok()?);
        let document = text.ok()?.parse::<DocumentMut>().ok()?;
        let platforms = entries(document.get("target")).map(|(_, platform)| platform);
        let tables = platforms.chain([document.as_item()]).map(|it| it.get("build-dependencies"));
        let names = tables.flat_map(entries).map(|(key, dependency)| {
            dependency.get("package").and_then(Item::as_str).unwrap_or(key).to_owned()
        });
        Some(Self {
            name: document.get("package")?.get("name")?.as_str()?.to_owned(),
            folder: manifest.parent()?.to_owned(),
            build_dependencies: names.collect(),
            has_local_build_dependency: false,
            own_changes: Vec::new(),
        })
    }

    /// Whether `changes` outdate one of this package's units.
    pub(super) fn outdates(&self, profile: &Profile, unit: &Unit, changes: &[Change]) -> bool {
        let mut own = self.own_changes.iter().map(|number| &changes[*number]);
        if changes.iter().any(|change| change.is_global) {
            return true;
        }
        if !unit.is_script_run() {
            // Cargo never looks at a vendored package's files again.
            let is_vendored = own.len() > 0 && self.folder.join(".cargo-checksum.json").exists();
            // A macro may read any file, and a target may have gone with its file or its entry.
            let is_code = |path: &Path| {
                path.ends_with(MANIFEST) || path.extension().is_some_and(|it| it == "rs")
            };
            return is_vendored
                || own.any(|it| !it.is_rust_edit && (profile.has_macros || is_code(&it.path)));
        }
        // Cargo would run the script again over what it wrote before, or miss an input that was
        // deleted or never declared.
        let declared = profile.declared_inputs(unit);
        let is_declared = |change: &Change| {
            let mut paths = declared.iter().map(|path| files::normalized(&self.folder.join(path)));
            paths.any(|path| change.path.starts_with(&path) || path.starts_with(&change.path))
        };
        profile.may_have_written_stray_files(unit)
            || self.has_local_build_dependency && !changes.is_empty()
            || changes.iter().any(is_declared)
            || own.any(|change| {
                !change.is_rust_edit
                    || declared.is_empty()
                    || profile.is_script_source(unit, &change.path)
            })
    }
}

fn entries(table: Option<&Item>) -> impl Iterator<Item = (&str, &Item)> {
    table.and_then(Item::as_table_like).into_iter().flat_map(|table| table.iter())
}
