//! Packs of objects, on their way to and from another machine.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::program::Program;
use super::{Git, Objects, Repo};
use crate::base::{Cannot, Error, Result, files, path_of};
use crate::config::Environment;
use crate::model::Id;

/// A pack of fewer objects is taken apart, as git's own `fetch` does.
const FEW_OBJECTS: u32 = 100;

impl Repo {
    /// A temporary file beside the view, which has no name.
    pub(crate) fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.view).cannot_at("create a file in", &self.view)
    }

    /// All that `wanted` leads to, for a repository that has the commits `known`.
    pub(crate) fn pack_for(&self, wanted: &[Id], known: &[Id]) -> Result<File> {
        let (mut list, mut pack) = (self.scratch_file()?, self.scratch_file()?);
        let lines = wanted.iter().map(|id| format!("{id}\n"));
        let lines: String = lines.chain(known.iter().map(|id| format!("^{id}\n"))).collect();
        list.write_all(lines.as_bytes()).and_then(|()| list.rewind()).cannot("list objects")?;
        self.require_git()?
            .call(["--no-replace-objects", "pack-objects", "--quiet", "--revs", "--stdout"])
            .args(["--thin", "--delta-base-offset", "--no-use-bitmap-index"])
            .between(list, pack.try_clone()?)?;
        pack.rewind().cannot("read a pack").map(|()| pack)
    }

    /// Stores the objects of a pack. Git computes each one's id from its contents.
    pub(crate) fn take_pack(&self, mut pack: File) -> Result<()> {
        let mut header = [0; 12];
        pack.read_exact(&mut header).and_then(|()| pack.rewind()).cannot("read a pack")?;
        let [.., a, b, c, d] = header;
        let call = self.require_git()?.call(["-c", "core.fsync=objects,pack-metadata"]);
        match u32::from_be_bytes([a, b, c, d]) {
            ..FEW_OBJECTS => call.args(["-c", "core.fsyncMethod=batch", "unpack-objects", "-q"]),
            _ => call.args(["index-pack", "--stdin", "--fix-thin"]),
        }
        .between(pack, Stdio::null())
    }

    /// The filters of the user's, such as `lfs`, that attributes ask for at a commit.
    pub(crate) fn filters_at(&self, commit: Id) -> Result<BTreeSet<String>> {
        let Some(git) = self.git().filter(|git| git.has_filters()) else {
            return Ok(BTreeSet::new());
        };
        let (objects, mut texts) = (self.objects()?, Vec::from(self.outside_attributes()));
        let tree = objects.tree_of(commit)?;
        for folder in objects.folders_with(tree, &[".gitattributes"])? {
            texts.extend(objects.file(tree, &folder.join(".gitattributes")));
        }
        let lines = texts.iter().flat_map(|text| gix_attributes::parse(text).flatten());
        let assigned = lines.flat_map(|(_, assignments, _)| assignments.flatten());
        let names = assigned.filter(|it| it.name.as_str() == "filter");
        let names = names.filter_map(|it| Some(it.state.as_bstr()?.to_string()));
        let is_defined =
            |name: &String| git.config_keys().any(|it| it.starts_with(&format!("filter.{name}.")));
        Ok(names.filter(is_defined).collect())
    }
}

impl Git {
    /// Makes an empty repository with no hooks, unless there is one.
    pub(crate) fn create(environment: &Environment, checkout: &Path) -> Result<()> {
        if checkout.join(".git/HEAD").exists() {
            return Ok(());
        }
        let program = Program::find(environment)?.ok_or_else(|| {
            Error::unavailable("git is not on PATH").with_hint("install git 2.34 or newer")
        })?;
        files::create_folder(checkout)?;
        let init =
            ["init", "--quiet", "--template=", "--object-format=sha1", "--initial-branch=none"];
        program.call(checkout).args(init).env("GIT_DEFAULT_REF_FORMAT", "files").run().map(drop)
    }
}

impl Objects {
    /// The commit that an object is, or that it tags.
    pub(crate) fn commit_behind(&self, id: Id) -> Option<Id> {
        Some(Id(self.0.find_object(id.0, None).ok()?.peel_to_commit().ok()?.id()))
    }

    /// The submodules of a tree that its `.gitmodules` lists, each with its commit.
    pub(crate) fn submodules(&self, tree: Id) -> Vec<(PathBuf, Id)> {
        let listing = self.file(tree, Path::new(".gitmodules")).unwrap_or_default();
        let paths = listing.split(|byte| *byte == b'\n').filter_map(|line| {
            let value = line.trim_ascii().strip_prefix(b"path")?.trim_ascii().strip_prefix(b"=")?;
            let value = value.trim_ascii();
            let unquoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
            Some(path_of(unquoted.unwrap_or(value)))
        });
        let entries = paths.filter_map(|path| Some((path, self.entry(tree, path)?)));
        let modules = entries.filter(|(_, entry)| entry.mode == super::Entry::SUBMODULE);
        modules.map(|(path, entry)| (path.to_owned(), entry.id)).collect()
    }
}
