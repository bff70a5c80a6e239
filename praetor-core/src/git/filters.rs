//! Converts files between their stored and their working form, as git would: line ends, LFS and any
//! other filter. git2 silently skips external filters.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::program::Call;
use super::{Entry, Git, Objects, Repo};
use crate::base::{Cannot, Error, Result, files, path_of};
use crate::model::Id;

/// Files that configure filters. They count only from the trusted tree.
const FILTER_CONFIG_FILES: [&str; 2] = [".gitattributes", ".lfsconfig"];

/// The filters that a trusted tree asks for.
///
/// A filter is a program of the user's that runs on the host, and it may load code from the folder
/// that it runs in. So that folder never holds a file of a task's: contents reach it by a pipe.
pub(crate) struct Filters<'a> {
    repo: &'a Repo,
    objects: &'a Objects,
    trusted: Id,
    /// Whether the configuration alone can convert any file.
    converts_everywhere: bool,
    /// Whether attributes govern a folder, for those looked at so far.
    folders: HashMap<PathBuf, bool>,
}

/// Files in their working form, in a temporary folder that is removed on drop.
pub(crate) struct Staging<'a> {
    git: &'a Git,
    objects: &'a Objects,
    trusted: Id,
    scratch: tempfile::TempDir,
    paths: Vec<PathBuf>,
}

impl<'a> Filters<'a> {
    pub(crate) fn new(repo: &'a Repo, objects: &'a Objects, trusted: Id) -> Self {
        let converts_everywhere = repo.git().is_some_and(|git| {
            git.config("core.autocrlf").is_some_and(|mode| mode == "input")
                || git.config_is_on("core.autocrlf")
                || git.common_folder.join("info/attributes").exists()
                || repo.user_file("core.attributesfile", "attributes").is_some_and(|f| f.exists())
        });
        Self { repo, objects, trusted, converts_everywhere, folders: HashMap::new() }
    }

    /// Whether git might convert the regular file at this path.
    pub(crate) fn may_convert(&mut self, path: &Path) -> bool {
        let configures_filters =
            FILTER_CONFIG_FILES.iter().any(|name| path.file_name() == Some(OsStr::new(name)));
        self.repo.git().is_some()
            && !configures_filters
            && (self.converts_everywhere || self.has_attributes(path.parent()))
    }

    fn has_attributes(&mut self, folder: Option<&Path>) -> bool {
        let Some(folder) = folder else { return false };
        if let Some(&known) = self.folders.get(folder) {
            return known;
        }
        let has_attributes = self.has_attributes(folder.parent())
            || self.objects.entry(self.trusted, &folder.join(FILTER_CONFIG_FILES[0])).is_some();
        self.folders.insert(folder.to_owned(), has_attributes);
        has_attributes
    }

    /// An empty staging folder, with the trusted tree as its index.
    pub(crate) fn staging(&self) -> Result<Staging<'a>> {
        let (git, scratch) = (self.repo.require_git()?, self.repo.scratch()?);
        let staging = Staging {
            git,
            objects: self.objects,
            trusted: self.trusted,
            scratch,
            paths: Vec::new(),
        };
        files::create_folder(&staging.folder())?;
        files::create_folder(&staging.filter_folder())?;
        // Link in the scripts that filters run. The screen keeps tasks from changing them.
        for path in &git.obeyed {
            let link = staging.filter_folder().join(path);
            let real = git.checkout.join(path);
            if real.is_file() {
                files::create_folder(link.parent().unwrap_or(&link))?;
                symlink(real, &link).cannot_at("link", path)?;
            }
        }
        let mut index = staging.index()?;
        let tree = self.objects.tree(self.trusted)?;
        index.read_tree(&tree).and_then(|()| index.write()).cannot("write an index")?;
        Ok(staging)
    }
}

impl Git {
    /// Whether the configuration names any filter program.
    pub(crate) fn has_filters(&self) -> bool {
        self.config_keys().any(|key| key.starts_with("filter."))
    }
}

impl Staging<'_> {
    /// Writes the working form of stored files, for [`Staging::open`].
    pub(crate) fn check_out(&self, entries: &[&(PathBuf, Entry)]) -> Result<()> {
        let mut index = self.index()?;
        let mut added = entries.iter().map(|(path, entry)| entry.indexed_at(path));
        added
            .try_for_each(|entry| index.add(&entry))
            .and_then(|()| index.write())
            .cannot("write an index")?;
        let call = self.call(
            &self.filter_folder(),
            ["checkout-index", "--force", "-z", "--stdin", "--prefix"],
        );
        let call = call.arg(self.folder().join(""));
        call.paths(entries.iter().map(|(path, _)| path)).run().map(drop)
    }

    pub(crate) fn open(&self, path: &Path) -> Result<File> {
        File::open(self.folder().join(path)).cannot_at("read the filtered", path)
    }

    /// Takes a copy of a working file, for [`Staging::check_in`].
    pub(crate) fn add(&mut self, path: &Path, contents: &mut dyn Read) -> Result<()> {
        let copy = self.folder().join(path);
        files::create_folder(copy.parent().unwrap_or(&copy))?;
        File::create(&copy)
            .and_then(|mut file| std::io::copy(contents, &mut file))
            .cannot_at("copy", path)?;
        self.paths.push(path.to_owned());
        Ok(())
    }

    /// Stores the added files, and returns their ids in the same order.
    pub(crate) fn check_in(&self) -> Result<Vec<Id>> {
        let filtered = self.filtered()?;
        // For files without a filter, git only converts line ends and encodings, and starts no
        // program.
        self.call(&self.folder(), ["update-index", "--add", "--replace", "-z", "--stdin"])
            .paths(self.paths.iter().filter(|path| !filtered.contains(*path)))
            .run()?;
        let index = self.index()?;
        let stored = self.paths.iter().map(|path| {
            if filtered.contains(path) {
                return self.clean(path);
            }
            let entry = index.get_path(path, 0).map(|entry| Id(entry.id));
            entry.ok_or_else(|| Error::host(format!("git did not store {}", path.display())))
        });
        stored.collect()
    }

    /// Those of the added paths whose attributes name a filter.
    fn filtered(&self) -> Result<HashSet<PathBuf>> {
        if !self.git.has_filters() {
            return Ok(HashSet::new());
        }
        let asked = self.call(&self.filter_folder(), ["check-attr", "-z", "--stdin", "filter"]);
        let answer = asked.paths(&self.paths).run()?;
        let fields: Vec<_> = answer.split(|&byte| byte == 0).collect();
        let named = fields.as_chunks().0.iter().filter(|[_, _, name]| *name != b"unspecified");
        Ok(named.map(|[path, ..]| path_of(path).to_owned()).collect())
    }

    /// Stores one added file through its filter.
    fn clean(&self, path: &Path) -> Result<Id> {
        // This command reads attributes from files alone, not from the index.
        for folder in path.ancestors().skip(1) {
            let name = folder.join(FILTER_CONFIG_FILES[0]);
            let copy = self.filter_folder().join(&name);
            if let Some(text) = self.objects.file(self.trusted, &name).filter(|_| !copy.exists()) {
                files::create_folder(&self.filter_folder().join(folder))?;
                fs::write(&copy, text).cannot_at("copy", &name)?;
            }
        }
        let contents = fs::read(self.folder().join(path)).cannot_at("read", path)?;
        let store = self.call(&self.filter_folder(), ["hash-object", "-w", "--stdin", "--path"]);
        store.arg(path).input(contents).id()
    }

    /// Where the working forms are.
    fn folder(&self) -> PathBuf {
        self.scratch.path().join("files")
    }

    /// Where filters run.
    fn filter_folder(&self) -> PathBuf {
        self.scratch.path().join("filters")
    }

    fn index(&self) -> Result<git2::Index> {
        git2::Index::open(&self.scratch.path().join("index")).cannot("read an index")
    }

    fn call<const N: usize>(&self, folder: &Path, args: [&str; N]) -> Call {
        // git2 must be able to read the index back.
        let plain = [
            "core.splitIndex",
            "core.sparseCheckout",
            "index.sparse",
            "index.skipHash",
            "core.safecrlf",
        ];
        self.git
            .call(plain.iter().flat_map(|key| ["-c".into(), format!("{key}=false")]))
            .args(args)
            .in_folder(folder)
            .env("GIT_DIR", &self.git.own_folder)
            .env("GIT_WORK_TREE", folder)
            .env("GIT_INDEX_FILE", self.scratch.path().join("index"))
    }
}
