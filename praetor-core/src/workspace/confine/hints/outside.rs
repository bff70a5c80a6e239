//! The project's dependencies and links that lead out of the checkout, to what tasks cannot see.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use praetor_sandbox::Level;
use toml_edit::{DocumentMut, Item};

use super::{names, remedy};
use crate::base::{Error, files, text};
use crate::config::keys;
use crate::model::Id;
use crate::workspace::{Machine, default_target, revision};

/// A dependency's name, if its manifest gives one, and its path as written.
type Dependency = (Option<String>, String);

/// Each kind of manifest, and how to find the paths that it depends on.
#[allow(clippy::type_complexity)]
const MANIFESTS: &[(&str, fn(&str) -> Vec<Dependency>)] = &[
    ("package.json", in_package_json),
    ("Cargo.toml", in_toml),
    ("pyproject.toml", in_toml),
    ("requirements.txt", in_requirements),
    ("requirements-dev.txt", in_requirements),
    ("go.mod", in_go_mod),
];

/// A dependency or a link whose target is hidden.
pub(super) struct Lead {
    /// What leads there, in words.
    origin: String,
    /// What a failure would call it.
    name: String,
    target: PathBuf,
    /// Whether it finds its target from the workspace's place.
    is_relative: bool,
}

/// A warning for each dependency or link that leads to something hidden, in the checkout or in
/// the last commit that tasks would start from.
pub(crate) fn outside_warnings(machine: &Machine) -> Vec<Error> {
    let commit = default_target(machine).ok().and_then(|target| revision(machine, &target));
    let tree = commit.and_then(|it| machine.repo().ok()?.objects().ok()?.tree_of(it).ok());
    leads(machine, tree).iter().take(10).map(|lead| lead.warning(machine)).collect()
}

pub(super) fn is_manifest(path: &Path) -> bool {
    MANIFESTS.iter().any(|(name, _)| path.ends_with(name))
}

impl Lead {
    pub(super) fn holds(&self, real: &Path) -> bool {
        fs::canonicalize(&self.target).is_ok_and(|target| real.starts_with(target))
    }

    /// Whether a line of output, in lower case, is about it.
    pub(super) fn is_named_in(&self, line: &str) -> bool {
        let name = self.name.to_lowercase();
        let target = self.target.to_string_lossy().to_lowercase();
        [name.replace('-', "_"), name, target].iter().any(|it| !it.is_empty() && names(line, it))
    }

    pub(super) fn warning(&self, machine: &Machine) -> Error {
        let project = machine.project();
        let target = project.abbreviate(&self.target);
        let hint = match machine.settings.sandbox() {
            _ if !project.may_suggest(&self.target) => {
                "it may hold credentials or much else, so look at it before you allow any of it"
                    .into()
            }
            Ok(level) if self.is_relative && !level.remaps_paths() => {
                format!("at level {level}, only an absolute path can lead out of a workspace")
            }
            _ => remedy(machine, [target.as_str()]),
        };
        Error::invalid(format!("{} leads to {target}, which the sandbox hides", self.origin))
            .with_hint(hint)
    }
}

/// What leads to something hidden, in a tree or in the checkout.
pub(super) fn leads(machine: &Machine, tree: Option<Id>) -> Vec<Lead> {
    let project = machine.project();
    let objects = tree.and_then(|tree| Some((machine.repo().ok()?.objects().ok()?, tree)));
    let mut search = Search { machine, found: Vec::new() };
    let mut packages = BTreeSet::from([PathBuf::new(), project.prefix().into()]);
    if let Some((objects, tree)) = &objects {
        let names: Vec<_> = MANIFESTS.iter().map(|(name, _)| *name).collect();
        packages.extend(objects.folders_with(*tree, &names).unwrap_or_default());
        for (link, target) in objects.links(*tree).unwrap_or_default() {
            let name = link.file_name().unwrap_or_default().to_string_lossy();
            search.add(format!("the link {}", link.display()), &name, &link, &target);
        }
    }
    for package in packages {
        for (name, dependencies) in MANIFESTS {
            let path = package.join(name);
            let in_tree = objects.as_ref().and_then(|(objects, tree)| objects.file(*tree, &path));
            let in_checkout = files::read_limited(&project.checkout().join(&path), 1 << 22).ok();
            for bytes in BTreeSet::from_iter(in_tree.into_iter().chain(in_checkout)) {
                let Ok((contents, _)) = text::decode(&bytes, &path) else { continue };
                for (name, target) in dependencies(&text::plain(&contents)) {
                    let last = Path::new(&target).file_name().unwrap_or_default().to_string_lossy();
                    let name = name.unwrap_or(last.into());
                    let origin = format!("the dependency {name} in {}", path.display());
                    search.add(origin, &name, &path, Path::new(&target));
                }
            }
        }
        search.add_linked_packages(&package.join("node_modules"));
        for environment in [".venv", "venv"] {
            search.add_editable_installs(&package.join(environment));
        }
    }
    search.found
}

struct Search<'a> {
    machine: &'a Machine,
    found: Vec<Lead>,
}

impl Search<'_> {
    /// Adds a target that the file at `from` names, if the host has it and tasks do not.
    fn add(&mut self, origin: String, name: &str, from: &Path, written: &Path) {
        let (project, settings) = (self.machine.project(), &self.machine.settings);
        let folder = project.checkout().join(from.parent().unwrap_or(from));
        let target = files::normalized(&folder.join(written));
        let Ok(real) = fs::canonicalize(&target) else { return };
        let mut allowed =
            [keys::ALLOW_READ, keys::ALLOW_WRITE].into_iter().flat_map(|it| settings.list(&it));
        let holds_target = |listed: &String| {
            target.starts_with(files::normalized(
                &project.environment().expand(listed, project.root()),
            ))
        };
        let is_shown = target.starts_with(project.checkout())
            || real.starts_with(project.checkout())
            || settings.sandbox().is_ok_and(|level| level == Level::Off)
            || allowed.any(holds_target)
            || self.machine.toolchains().covers(&target);
        let is_plain =
            target.to_str().is_some_and(|it| !it.contains(|c: char| c.is_control() || c == '`'));
        if !is_shown && is_plain && !self.found.iter().any(|lead| lead.holds(&real)) {
            self.found.push(Lead {
                origin,
                name: name.into(),
                target,
                is_relative: written.is_relative(),
            });
        }
    }

    /// The links that `npm link` and its like leave in a folder of dependencies.
    fn add_linked_packages(&mut self, modules: &Path) {
        let folder = self.machine.project().checkout().join(modules);
        let Ok(real) = fs::canonicalize(&folder) else { return };
        let is_scope = |path: &PathBuf| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"@"))
        };
        let (scopes, packages): (Vec<_>, Vec<_>) =
            files::list(&folder).into_iter().partition(is_scope);
        for link in packages.into_iter().chain(scopes.iter().flat_map(|scope| files::list(scope))) {
            let (Ok(written), Ok(name)) = (fs::read_link(&link), link.strip_prefix(&folder)) else {
                continue;
            };
            let Some(end) = fs::canonicalize(&link).ok().filter(|end| !end.starts_with(&real))
            else {
                continue;
            };
            let (path, name) = (modules.join(name), name.to_string_lossy());
            // `npm link` goes by way of a second link, among the global packages.
            for target in [written, end] {
                self.add(format!("the link {}", path.display()), &name, &path, &target);
            }
        }
    }

    /// The folders that a Python environment imports from, by the records of their installs.
    fn add_editable_installs(&mut self, environment: &Path) {
        let versions =
            files::list(&self.machine.project().checkout().join(environment).join("lib"));
        for entry in versions.iter().flat_map(|version| files::list(&version.join("site-packages")))
        {
            let file = entry.file_name().unwrap_or_default().to_string_lossy();
            let read = |path: &Path| text::read(path).unwrap_or_default();
            let targets = if file.ends_with(".dist-info") {
                let record = read(&entry.join("direct_url.json"));
                let record: serde_json::Value = serde_json::from_str(&record).unwrap_or_default();
                let url = record["url"].as_str().filter(|_| record["dir_info"]["editable"] == true);
                Vec::from_iter(
                    url.and_then(|it| Some(it.strip_prefix("file://")?.replace("%20", " "))),
                )
            } else if file.ends_with(".pth") {
                read(&entry).lines().filter(|it| it.starts_with('/')).map(Into::into).collect()
            } else {
                continue;
            };
            let name =
                file.trim_start_matches("__editable__.").trim_start_matches("_editable_impl_");
            let name = name.trim_start_matches('_').split(['-', '.']).next().unwrap_or_default();
            for target in targets {
                let origin = format!("the editable install of {name} in {}", environment.display());
                self.add(origin, name, environment, Path::new(&target));
            }
        }
    }
}

/// The path in a dependency's version or address, if it has one.
fn local(written: &str) -> Option<String> {
    let mut schemes = ["file://", "file:", "link:", "portal:"].into_iter();
    let path = schemes.find_map(|scheme| written.strip_prefix(scheme));
    path.or(written.starts_with(['.', '/']).then_some(written)).map(Into::into)
}

fn in_package_json(manifest: &str) -> Vec<Dependency> {
    let manifest: serde_json::Value = serde_json::from_str(manifest).unwrap_or_default();
    let tables =
        ["dependencies", "devDependencies", "optionalDependencies", "overrides", "resolutions"];
    let all = tables.into_iter().filter_map(|table| manifest[table].as_object()).flatten();
    all.filter_map(|(name, version)| Some((Some(name.clone()), local(version.as_str()?)?)))
        .collect()
}

/// Cargo, uv and Poetry all write `NAME = { path = "…" }`, in tables of several names.
fn in_toml(manifest: &str) -> Vec<Dependency> {
    let manifest: DocumentMut = manifest.parse().unwrap_or_default();
    let (mut pending, mut found) = (vec![(manifest.as_item(), false)], Vec::new());
    while let Some((table, lists_dependencies)) = pending.pop() {
        for (name, item) in table.as_table_like().into_iter().flat_map(|table| table.iter()) {
            match item.get("path").and_then(Item::as_str).filter(|_| lists_dependencies) {
                Some(path) => found.push((Some(name.into()), path.into())),
                None => {
                    let is_list =
                        name.ends_with("dependencies") || ["patch", "sources"].contains(&name);
                    pending.push((item, lists_dependencies || is_list));
                }
            }
        }
    }
    found
}

fn in_requirements(manifest: &str) -> Vec<Dependency> {
    let lines = manifest.lines().filter_map(|line| line.split('#').next());
    let words = lines.flat_map(str::split_whitespace).filter_map(|word| word.split('[').next());
    words.filter_map(|word| Some((None, local(word)?))).collect()
}

fn in_go_mod(manifest: &str) -> Vec<Dependency> {
    let lines = manifest.lines().filter_map(|line| line.split("//").next()?.split_once("=>"));
    lines.filter_map(|(_, target)| Some((None, local(target.trim().trim_matches('"'))?))).collect()
}
