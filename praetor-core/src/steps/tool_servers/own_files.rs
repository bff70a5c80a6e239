//! Finds the files of a project that make up a local server, as against those that are its data.
//!
//! Reading cannot find them all. It adds to `watch` what a server loads only in a call, and what it
//! needs where it cannot be started.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{code, imports};
use crate::base::{Result, files};
use crate::config::{ToolServer, Transport};
use crate::git::{Change, Entry, Objects};
use crate::model::Id;
use crate::steps::checks::scripts::{NamedPaths, is_script_name, is_shell_like};
use crate::steps::guidance::Tree;
use crate::workspace::{Ignores, Machine};

/// How many files are read for further names, and how much of each.
const MAX_FILES: usize = 500;
const MAX_BYTES: usize = 1 << 20;
/// Programs that find a project's sources by themselves.
const BUILDERS: &[&str] = &[
    "cargo", "go", "dotnet", "mvn", "mvnw", "gradle", "gradlew", "sbt", "swift", "dart", "mix",
    "zig", "stack", "cabal", "dune", "bazel", "lein", "clojure", "deno", "bun", "yarn", "pnpm",
    "poetry", "bundle",
];

/// Ignored folders that hold what is installed, and not what is built.
const INSTALLED: &[&str] = &["node_modules", ".venv", "venv", "vendor"];

#[derive(Default)]
pub(crate) struct OwnFiles {
    /// Whether it runs an ignored file, which `setup` has to build.
    pub(super) is_built: bool,
    /// Whether it runs any code of the project, and so may load more than is listed here.
    pub(super) runs_project_code: bool,
    /// Its code, with some files that the tree lacks, which would be loaded if they were there.
    paths: BTreeSet<PathBuf>,
    /// Folders of its own, from which a call may load any code.
    folders: BTreeSet<PathBuf>,
    /// Other text files that it names. They may steer it, and it may keep its records in them.
    texts: BTreeSet<PathBuf>,
    /// A manifest, and the name of the command in it that starts the server. Ordinary work changes
    /// the rest of such a file.
    commands: BTreeSet<(PathBuf, String)>,
}

impl OwnFiles {
    /// The files that a server has in a tree. A remote one has none.
    pub(crate) fn of(machine: &Machine, id: Id, server: &ToolServer) -> Result<Self> {
        let (project, mut own) = (machine.project(), Self::default());
        let tree = Tree { repo: machine.repo()?, id, checkout: project.checkout() };
        let folder = project.prefix().ancestors().nth(server.folders_up.unwrap_or(0));
        let folder = folder.unwrap_or(Path::new(""));
        let inside = project.checkout().join(folder).to_string_lossy().into_owned();
        let known = |name: &str| super::FOLDER_VARS.contains(&name).then(|| inside.clone());
        let transport = (server.expanded(known))
            .or_else(|_| server.expanded(|name| known(name).or(Some("$".into()))));
        if let Ok(Transport::Local { command, env }) = transport {
            let (places, pending) = (vec![folder.to_owned()], Vec::new());
            let mut search =
                Search { tree: &tree, own: &mut own, places, pending, run: Vec::new() };
            search.start_from(&command, &env);
            search.follow();
            let (run, objects) = (search.run, tree.repo.objects()?);
            let mut ignores = Ignores::of_tree(tree.repo, &objects, id);
            own.is_built = run.iter().any(|path| {
                !path.iter().any(|part| INSTALLED.iter().any(|it| part == *it))
                    && !path.starts_with("..")
                    && tree.find(path).is_err()
                    && ignores.covers(path, false)
            });
        }
        own.runs_project_code |= own.is_built || own.has_known_code();
        Ok(own)
    }

    pub(super) fn has_known_code(&self) -> bool {
        self.code().next().is_some()
    }

    fn code(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().chain(self.commands.iter().map(|(manifest, _)| manifest))
    }

    pub(crate) fn is_changed_by(&self, objects: &Objects, change: &Change) -> bool {
        self.texts.contains(&change.path)
            || is_of_link(change) && self.texts.iter().any(|it| it.starts_with(&change.path))
            || self.has_code_changed_by(objects, change)
    }

    pub(super) fn has_code_changed_by(&self, objects: &Objects, change: &Change) -> bool {
        let Change { path, old, new } = change;
        let command = |file: &Option<Entry>, name| {
            command_in(
                path,
                &String::from_utf8_lossy(objects.blob(file.as_ref()?.id).ok()?.content()),
                name,
            )
        };
        let mut names = self.commands.iter().filter(|(manifest, _)| manifest == path);
        self.paths.contains(path)
            || code::is_code_name(path) && self.folders.iter().any(|it| path.starts_with(it))
            || is_of_link(change) && self.code().any(|own| own.starts_with(path))
            || names.any(|(_, name)| command(old, name) != command(new, name))
    }
}

fn is_of_link(Change { old, new, .. }: &Change) -> bool {
    [old, new].iter().any(|it| it.is_some_and(|it| it.mode == Entry::LINK))
}

/// The shell text that a `package.json` or a `pyproject.toml` has under a name.
fn command_in(manifest: &Path, text: &str, name: &str) -> Option<String> {
    if manifest.ends_with("package.json") {
        let all: serde_json::Value = serde_json::from_str(text).ok()?;
        let script = |name: &str| all["scripts"][name].as_str();
        return Some(format!("{}\n{}", script(&format!("pre{name}")).unwrap_or(""), script(name)?));
    }
    let all: toml_edit::DocumentMut = text.parse().ok()?;
    let entry = all.get("project")?.get("scripts")?.get(name)?.as_str()?;
    Some(format!("python -m {}", entry.replace(':', " ")))
}

/// The search for one server's files.
struct Search<'a> {
    tree: &'a Tree<'a>,
    own: &'a mut OwnFiles,
    /// The folders from which its paths may count. It starts in the first.
    places: Vec<PathBuf>,
    /// Files that have yet to be read for further names.
    pending: Vec<PathBuf>,
    /// The paths that its commands may run, whether the tree has them or not.
    run: Vec<PathBuf>,
}

impl Search<'_> {
    fn start_from(&mut self, command: &[String], env: &[(String, String)]) {
        let values = command.iter().map(|word| word.rsplit('=').next().unwrap_or(word));
        let searched = env.iter().filter(|(name, _)| name.ends_with("PATH"));
        for folder in values.clone().chain(searched.flat_map(|(_, list)| list.split(':'))) {
            self.add_place(folder);
        }
        self.add_shell_text(&command.join(" "));
        for (_, value) in env {
            self.add_scripts_among(value);
        }
        // An argument may define the tools, as a file of settings does. A database does not.
        for word in values {
            for path in self.candidates(word) {
                self.add_text(path);
            }
        }
    }

    fn follow(&mut self) {
        for _ in 0..MAX_FILES {
            let Some(path) = self.pending.pop() else { return };
            let Some(text) = self.text(&path) else { continue };
            let beside = path.parent().unwrap_or(Path::new(""));
            if is_shell_like(&path, text.as_bytes()) {
                self.add_place(&self.tree.checkout.join(beside).to_string_lossy());
                self.add_shell_text(&text);
                continue;
            }
            for name in imports::imported(&path, &text) {
                let file = files::normalized(&beside.join(&name));
                if name.ends_with(".json") && !file.ends_with("package.json") {
                    self.add_text(file);
                    continue;
                }
                // A new file beside a script hides a library of the same name.
                self.add(file, true);
                if name.ends_with(".py") && !name.starts_with('.') {
                    self.add_existing(&name);
                }
            }
            // What a server keeps in a folder of its own may be the text that it gives the model.
            let has_own_folder = self.places.first().is_some_and(|it| !it.starts_with(beside));
            if has_own_folder && imports::has_late_computed_import(&text) {
                self.own.folders.insert(beside.to_owned());
            }
            for name in imports::quoted_names(&text) {
                let neighbour = files::normalized(&beside.join(name));
                let is_kept = has_own_folder && neighbour.starts_with(beside);
                if is_script_name(name) {
                    self.add(neighbour, false);
                } else if is_kept {
                    self.add_text(neighbour);
                }
                self.add_scripts_among(name);
            }
        }
    }

    fn add_shell_text(&mut self, text: &str) {
        let NamedPaths { run, folders } = NamedPaths::in_text(text);
        // `python -m` seeks every module in the working folder first.
        self.own.runs_project_code |= run.iter().any(|name| name.ends_with(".py"))
            || words(text).any(|it| BUILDERS.contains(&it.rsplit('/').next().unwrap_or(it)));
        for folder in &folders {
            self.add_place(folder);
        }
        for name in run.iter().filter(|name| *name != "package.json") {
            self.run.extend(self.candidates(name));
            let module = name.strip_suffix(".py").map(|it| it.replace('/', "."));
            let packages = module.iter().flat_map(|it| imports::files_of_python_module(it));
            for file in imports::files_of_module(name).into_iter().chain(packages) {
                self.add_existing(&file);
            }
            // Python seeks modules beside the script that it is given.
            if let Some((folder, _)) = name.rsplit_once('/').filter(|_| name.ends_with(".py")) {
                self.add_place(folder);
            }
            for folder in self.candidates(name) {
                let found = self.tree.find(&folder).ok();
                let names = found.map(|it| self.tree.names(&it)).unwrap_or_default();
                for name in names.iter().filter(|it| it.extension().is_some_and(|it| it == "go")) {
                    self.add(folder.join(name), false);
                }
            }
        }
        self.add_scripts_among(text);
        let has_runner = run.iter().any(|name| name == "package.json");
        for name in ["pyproject.toml"].into_iter().chain(has_runner.then_some("package.json")) {
            for manifest in self.candidates(name) {
                let Some(all) = self.text(&manifest) else { continue };
                for word in words(text).collect::<BTreeSet<_>>() {
                    if let Some(command) = command_in(&manifest, &all, word)
                        && self.own.commands.insert((manifest.clone(), word.into()))
                    {
                        self.add_shell_text(&command);
                    }
                }
            }
        }
    }

    fn add_scripts_among(&mut self, text: &str) {
        for name in words(text).filter(|word| is_script_name(word) || word.ends_with(".ts")) {
            self.add_existing(name);
        }
    }

    fn add_place(&mut self, name: &str) {
        for folder in self.candidates(name) {
            let is_folder = self.tree.find(&folder).is_ok_and(|it| it.entry.folder().is_some());
            if is_folder && !self.places.contains(&folder) {
                self.places.push(folder);
            }
        }
    }

    /// The paths of the tree that a name may stand for.
    fn candidates(&self, name: &str) -> Vec<PathBuf> {
        let name = Path::new(name);
        if name.is_absolute() {
            return name
                .strip_prefix(self.tree.checkout)
                .map(files::normalized)
                .into_iter()
                .collect();
        }
        self.places.iter().map(|place| files::normalized(&place.join(name))).collect()
    }

    fn add_existing(&mut self, name: &str) {
        // Python packages are often installed from there.
        let installed = name.ends_with(".py").then(|| self.candidates(&format!("src/{name}")));
        for path in self.candidates(name).into_iter().chain(installed.into_iter().flatten()) {
            self.add(path, false);
        }
    }

    /// Adds a file that may be code or not, if it is a text file.
    fn add_text(&mut self, path: PathBuf) {
        let (Some(text), Ok(file)) = (self.text(&path), self.tree.find(&path)) else { return };
        if text.starts_with("#!") || code::is_code_name(&path) {
            return self.add(path, false);
        }
        if self.own.texts.insert(file.path.clone()) {
            self.pending.push(file.path);
        }
        self.own.texts.insert(path);
    }

    fn add(&mut self, path: PathBuf, may_be_absent: bool) {
        match self.tree.find(&path) {
            Ok(file) if file.entry.folder().is_none() => {
                if self.own.paths.insert(file.path.clone()) {
                    self.pending.push(file.path);
                }
                self.own.paths.insert(path);
            }
            Err(_) if may_be_absent => _ = self.own.paths.insert(path),
            _ => {}
        }
    }

    fn text(&self, path: &Path) -> Option<String> {
        let bytes = self.tree.bytes(&self.tree.find(path).ok()?, MAX_BYTES)?;
        (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "\"'=:;&|()".contains(c)).filter(|it| !it.is_empty())
}
