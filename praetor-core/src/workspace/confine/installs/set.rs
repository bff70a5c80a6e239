//! The sets of dependencies that a tree asks for: one for each lock file, with the packages that it
//! serves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::audit::python_names;
use super::essence::{Essence, words};
use crate::base::{files, hex};
use crate::workspace::confine::ecosystems::{ECOSYSTEMS, Ecosystem, Recipe};

/// Gives a file's contents, from a tree or from the checkout.
pub(super) type Reader<'a> = &'a dyn Fn(&Path) -> Option<Vec<u8>>;

pub(in crate::workspace::confine) struct Set {
    pub(in crate::workspace::confine) ecosystem: &'static Ecosystem,
    pub(super) recipe: &'static Recipe,
    /// The folder in which the install runs.
    pub(super) root: PathBuf,
    /// The folders of its packages, the root included.
    pub(in crate::workspace::confine) packages: Vec<PathBuf>,
    /// The files that decide the install.
    pub(super) files: BTreeSet<PathBuf>,
    /// A digest of what those files say.
    pub(super) digest: String,
    /// For Python, the words in them that could name a package.
    pub(super) names: BTreeSet<String>,
    /// Whether a package has install scripts of its own, which may read any file of the tree.
    pub(super) has_scripts: bool,
    /// The further files that those scripts mention, and a digest of their contents.
    pub(super) mentioned: (BTreeSet<PathBuf>, String),
}

/// More files than this are not followed from install scripts.
const MOST_MENTIONED: usize = 500;
/// The ends of the names of files that can be scripts.
const SCRIPTS: &[&str] = &["cjs", "js", "mjs", "py", "sh", "ts"];

/// A tree's files.
pub(super) struct Listing<'a> {
    /// Sorted by their bytes, as git sorts them.
    pub(super) paths: Vec<&'a Path>,
    pub(super) read: Reader<'a>,
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn essence(path: &Path, read: Reader<'_>) -> Option<Essence> {
    Some(Essence::of(&path.file_name()?.to_string_lossy(), &read(path)?))
}

impl<'a> Listing<'a> {
    fn has(&self, path: &Path) -> bool {
        self.paths.binary_search_by(|it| bytes(it).cmp(bytes(path))).is_ok()
    }

    /// The files that a name in a folder stands for. A `*` at its end stands for any ending.
    fn matching(&self, folder: &Path, name: &str) -> Vec<&'a Path> {
        let start = folder.join(name.trim_end_matches('*'));
        let first = self.paths.partition_point(|path| bytes(path) < bytes(&start));
        let fits = |path: &&Path| match name.ends_with('*') {
            true => bytes(path).starts_with(bytes(&start)),
            false => *path == start,
        };
        self.paths[first..].iter().copied().take_while(fits).collect()
    }

    /// `manifests` are the listing's files that may mark a package.
    pub(super) fn sets(&self, manifests: &[&Path]) -> Vec<Set> {
        ECOSYSTEMS.iter().flat_map(|ecosystem| self.sets_of(ecosystem, manifests)).collect()
    }

    fn sets_of(&self, ecosystem: &'static Ecosystem, manifests: &[&Path]) -> Vec<Set> {
        let own = manifests.iter().filter(|it| ecosystem.manifests.iter().any(|n| it.ends_with(n)));
        let mut drafts: Vec<Draft> = Vec::new();
        for package in own.filter_map(|path| path.parent()).collect::<BTreeSet<_>>() {
            let stands_alone = ecosystem.locks.iter().any(|lock| self.has(&package.join(lock)));
            let above = drafts.iter().rposition(|it| !stands_alone && it.includes(package));
            let index = above.unwrap_or_else(|| {
                drafts.push(Draft { root: package.into(), ..Draft::default() });
                drafts.len() - 1
            });
            drafts[index].add(self, ecosystem, package);
        }
        let finish = |Draft { root, packages, texts, has_scripts }| {
            let recipe = ecosystem.recipes.iter().find(|it| self.has(&root.join(it.file)))?;
            let of_python = texts.values().filter(|_| ecosystem.name == "python");
            let names = of_python.flat_map(|text| python_names(text)).collect();
            let (digest, files) = (digest(&texts), texts.into_keys().collect());
            let mentioned =
                if has_scripts { self.mentioned(&files, &root) } else { BTreeSet::new() };
            let contents = contents_digest(&mentioned, self.read);
            let mentioned = (mentioned, contents);
            Some(Set {
                ecosystem,
                recipe,
                root,
                packages,
                files,
                digest,
                names,
                has_scripts,
                mentioned,
            })
        };
        drafts.into_iter().filter_map(finish).collect()
    }

    /// The files that the scripts among a set's files name, at any depth, as a path, a module or a
    /// folder. Nobody has watched the user's own install, so this stands for what it read.
    fn mentioned(&self, own: &BTreeSet<PathBuf>, root: &Path) -> BTreeSet<PathBuf> {
        let is_script =
            |path: &&Path| SCRIPTS.iter().any(|end| path.extension() == Some(end.as_ref()));
        let mut pending: Vec<_> = own.iter().map(PathBuf::as_path).filter(is_script).collect();
        let mut found = BTreeSet::new();
        while let Some(script) = pending.pop() {
            let text = (self.read)(script).unwrap_or_default();
            let words: BTreeSet<_> = words(&String::from_utf8_lossy(&text)).collect();
            let places =
                words.iter().filter(|it| it.contains(char::is_alphanumeric)).flat_map(|word| {
                    [root, script.parent().unwrap_or(root)]
                        .map(|it| files::normalized(&it.join(word)))
                });
            let names = places
                .flat_map(|place| ["", ".*", "/*"].map(|end| format!("{}{end}", place.display())));
            for path in names.flat_map(|name| self.matching(Path::new(""), &name)) {
                if found.len() < MOST_MENTIONED
                    && !own.contains(path)
                    && found.insert(path.to_owned())
                {
                    pending.extend(Some(path).filter(is_script));
                }
            }
        }
        found
    }
}

#[derive(Default)]
struct Draft {
    root: PathBuf,
    packages: Vec<PathBuf>,
    /// The essence of each file that decides the install.
    texts: BTreeMap<PathBuf, String>,
    has_scripts: bool,
}

impl Draft {
    /// Whether a package below the root is one of its workspace, and not just a fixture or an
    /// example. It is if the root's files name the folder below the root that it is in.
    fn includes(&self, package: &Path) -> bool {
        let below = package.strip_prefix(&self.root).ok().and_then(|rest| rest.iter().next());
        let Some(name) = below.map(|name| name.to_string_lossy()) else { return false };
        let names_it = |text: &String| {
            let is_named = text.match_indices(&*name).any(|(at, _)| {
                let (before, after) = (&text[..at], &text[at + name.len()..]);
                (before.ends_with(['"', '\'', ' ', ':']) || before.ends_with("./"))
                    && after.starts_with(['/', '"', '\'', ':', '\n'])
            });
            is_named || ["[\"*", "['*", "- '*", "- \"*"].iter().any(|glob| text.contains(glob))
        };
        self.texts.iter().any(|(path, text)| path.parent() == Some(&self.root) && names_it(text))
    }

    fn add(&mut self, listing: &Listing<'_>, ecosystem: &Ecosystem, package: &Path) {
        self.packages.push(package.into());
        let names = ecosystem.manifests.iter().chain(ecosystem.inputs);
        let mut pending: Vec<_> = names.flat_map(|name| listing.matching(package, name)).collect();
        // npm links a local package, so its files are always the tree's own.
        let copies_packages = ["pnpm-lock.yaml", "yarn.lock", "bun.lock"]
            .iter()
            .any(|lock| listing.has(&self.root.join(lock)));
        while let Some(path) = pending.pop() {
            if self.texts.contains_key(path) {
                continue;
            }
            let Some(Essence { text, named, local, has_scripts }) = essence(path, listing.read)
            else {
                continue;
            };
            self.texts.insert(path.into(), text);
            self.has_scripts |= has_scripts;
            let folder = path.parent().unwrap_or(package);
            let resolve = |word: &String| files::normalized(&folder.join(word));
            for file in named.iter().map(resolve) {
                pending.extend(listing.matching(Path::new(""), &file.to_string_lossy()).first());
            }
            let local = local.iter().filter(|_| copies_packages).map(resolve);
            for inner in local.filter(|inner| !self.root.starts_with(inner)) {
                pending.extend(listing.matching(&inner, "*"));
            }
        }
    }
}

pub(super) fn digest(texts: &BTreeMap<PathBuf, String>) -> String {
    let mut hash = Sha256::new();
    for (path, text) in texts {
        hash.update(format!("{path:?} {}\n{text}", text.len()));
    }
    hex(&hash.finalize())
}

/// A digest of those of the files that exist.
pub(super) fn contents_digest(paths: &BTreeSet<PathBuf>, read: Reader<'_>) -> String {
    let text = |path: &PathBuf| {
        Some((path.clone(), String::from_utf8_lossy(&read(path)?).replace('\r', "")))
    };
    digest(&paths.iter().filter_map(text).collect())
}

impl Set {
    /// The essence of the same files in another place.
    pub(super) fn texts_in(&self, read: Reader<'_>) -> BTreeMap<PathBuf, String> {
        let text = |path: &PathBuf| Some((path.clone(), essence(path, read)?.text));
        self.files.iter().filter_map(text).collect()
    }

    /// The paths at which its packages may have a folder of dependencies.
    pub(in crate::workspace::confine) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let names = self.ecosystem.folders;
        self.packages.iter().flat_map(move |package| names.iter().map(|name| package.join(name)))
    }
}
