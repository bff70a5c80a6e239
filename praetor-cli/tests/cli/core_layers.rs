//! What each folder of `praetor-core` may use.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};

/// The folders from the bottom up. Each may use those before it, apart from the ones named here.
const FOLDERS: [(&str, &[&str]); 16] = [
    ("base", &[]),
    ("model", &[]),
    ("config", &[]),
    ("git", &[]),
    ("store", &["git"]),
    ("sources", &["store"]),
    ("workspace", &["store"]),
    ("agents", &[]),
    ("board", &[]),
    ("steps", &["store", "board"]),
    ("farm", &["board"]),
    ("delivery", &[]),
    ("scheduler", &[]),
    ("reports", &["scheduler"]),
    ("compat", &[]),
    ("api", &[]),
];

/// All of these but the scheduler's driver and recovery do no I/O.
const PURE: [&str; 2] = ["model", "scheduler"];
/// What such code may take from `base`.
const PURE_BASE: [&str; 8] = [
    "Cannot",
    "Error",
    "Result",
    "digest",
    "failure_line",
    "format_instant",
    "format_time",
    "text",
];
const IO: [&str; 9] =
    ["fs", "io", "net", "process", "thread", "env", "tokio", "rusqlite", "rustix"];

/// What one file names.
#[derive(Default)]
struct Uses {
    /// Every path, with `super` resolved.
    paths: Vec<Vec<String>>,
    declared: Vec<String>,
    /// The types that it gives methods to.
    extended: Vec<String>,
    /// The file's module, from the crate's root.
    module: Vec<String>,
}

impl Uses {
    fn add(&mut self, path: Vec<String>) {
        let ups = path.iter().take_while(|part| *part == "super").count();
        let above = self.module[..self.module.len() - ups].iter().cloned();
        self.paths.push(match ups {
            0 => path,
            _ => ["crate".into()].into_iter().chain(above).chain(path[ups..].to_vec()).collect(),
        });
    }

    fn add_tree(&mut self, mut path: Vec<String>, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(next) => {
                path.push(next.ident.to_string());
                self.add_tree(path, &next.tree);
            }
            syn::UseTree::Group(group) => {
                group.items.iter().for_each(|it| self.add_tree(path.clone(), it))
            }
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                self.add(path);
            }
            syn::UseTree::Glob(_) => self.add(path),
        }
    }
}

impl Visit<'_> for Uses {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            // Unit tests may use anything.
            syn::Item::Mod(module) if module.ident == "tests" => return,
            syn::Item::Use(import) => self.add_tree(Vec::new(), &import.tree),
            syn::Item::Struct(syn::ItemStruct { ident, .. })
            | syn::Item::Enum(syn::ItemEnum { ident, .. }) => self.declared.push(ident.to_string()),
            syn::Item::Impl(block) if block.trait_.is_none() => {
                if let syn::Type::Path(name) = &*block.self_ty {
                    self.extended.push(name.path.segments.last().unwrap().ident.to_string());
                }
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(path.segments.iter().map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// Paths in a macro's arguments are only tokens.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        for word in text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':') {
            if word.contains("::") {
                self.add(word.split("::").map(Into::into).collect());
            }
        }
    }
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../praetor-core/src")
}

/// Every file in the folders, by its path, without tests and fuzz targets.
fn files() -> BTreeMap<String, Uses> {
    let mut open: Vec<_> = FOLDERS.iter().map(|(name, _)| source().join(name)).collect();
    let mut found = BTreeMap::new();
    while let Some(path) = open.pop() {
        if ["tests", "fuzz"].map(Some).contains(&path.file_stem().unwrap().to_str()) {
            continue;
        } else if path.is_dir() {
            open.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|end| end == "rs") {
            let name = path.strip_prefix(source()).unwrap().to_str().unwrap().to_owned();
            let module = name.trim_end_matches(".rs").trim_end_matches("/mod").split('/');
            let mut uses = Uses { module: module.map(Into::into).collect(), ..Uses::default() };
            uses.visit_file(&syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap());
            found.insert(name, uses);
        }
    }
    found
}

#[test]
fn core_has_only_the_listed_folders() {
    let entries = fs::read_dir(source()).unwrap();
    let mut found: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    found.retain(|name| FOLDERS.iter().all(|(folder, _)| folder != name));
    found.sort();
    assert_eq!(found, ["fuzz.rs", "lib.rs"]);
}

/// A name from the crate's root would hide which folder it is from, so that fails too.
#[test]
fn a_folder_uses_only_those_below_it() {
    let (mut faults, mut crossings) = (Vec::new(), 0);
    for (file, uses) in files() {
        let place = FOLDERS.iter().position(|(name, _)| *name == uses.module[0]).unwrap();
        for path in uses.paths.iter().filter(|path| path.len() > 1 && path[0] == "crate") {
            let is_below = FOLDERS[..=place].iter().any(|(name, _)| *name == path[1]);
            crossings += usize::from(path[1] != uses.module[0]);
            if !is_below || FOLDERS[place].1.contains(&path[1].as_str()) {
                faults.push(format!("{file} uses {}", path.join("::")));
            }
        }
    }
    assert!(crossings > 500, "only {crossings} uses of other folders were found");
    assert_eq!(faults, [""; 0]);
}

/// A method can be called without any import, so one from a higher folder would go unseen.
#[test]
fn a_type_has_its_methods_in_its_own_folder() {
    let (files, mut strays) = (files(), Vec::new());
    for (file, uses) in &files {
        let siblings = files.values().filter(|other| other.module[0] == uses.module[0]);
        let declared: Vec<_> = siblings.flat_map(|other| &other.declared).collect();
        let foreign = uses.extended.iter().filter(|name| !declared.contains(name));
        strays.extend(foreign.map(|name| format!("{file}: {name}")));
    }
    // The released `Task::from_json` follows the rules of task files.
    assert_eq!(strays, ["sources/queue/mod.rs: Task"]);
}

#[test]
fn the_model_and_the_schedulers_decisions_do_no_io() {
    let mut faults = Vec::new();
    for (file, uses) in files() {
        let does_io = uses.module.get(1).is_some_and(|it| it == "driver" || it == "recovery");
        if !PURE.contains(&uses.module[0].as_str()) || does_io || file == "scheduler/mod.rs" {
            continue;
        }
        for path in &uses.paths {
            let is_allowed = match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["crate", "base", name, ..] => PURE_BASE.contains(name),
                ["crate", "scheduler", "driver" | "recovery", ..] => false,
                ["crate", folder, ..] => PURE.contains(folder),
                ["Instant" | "SystemTime", "now"] => false,
                ["std", name, ..] | [name, _, ..] => !IO.contains(name),
                _ => true,
            };
            faults.extend((!is_allowed).then(|| format!("{file} uses {}", path.join("::"))));
        }
    }
    assert_eq!(faults, [""; 0]);
}
