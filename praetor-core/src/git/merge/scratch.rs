//! A throwaway repository in which git makes one merge.
//!
//! It shares the project's objects and nothing else. Its configuration names none of the user's
//! programs, and its work tree starts with only the trusted attributes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::{OLDER_OURS, OURS, THEIRS};
use crate::base::{Cannot, Error, Result, files, path_of};
use crate::git::program::{Call, Program};
use crate::git::{Entry, Objects, Repo};
use crate::model::Id;

/// The first git with `merge-tree --write-tree`.
const MERGE_TREE: (u32, u32) = (2, 38);

/// The user's settings that affect a merge's outcome. None of them can name a program.
const PASSED_ON: &[&str] = &[
    "core.ignorecase",
    "diff.renamelimit",
    "diff.renames",
    "merge.default",
    "merge.directoryrenames",
    "merge.renamelimit",
    "merge.renames",
];

/// Settings that always apply. The scratch repository has none of the project's refs, so git must
/// never collect garbage in it.
const FIXED: &[(&str, &str)] = &[
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("core.hooksPath", "/dev/null"),
    ("user.name", crate::git::NAME),
    ("user.email", crate::git::EMAIL),
];

/// Overrides every other attribute file: markers have their usual length, and no file is converted.
const LAST_ATTRIBUTES: &[u8] = b"\n* !conflict-marker-size -text -ident !working-tree-encoding\n";

/// The conflicts for which git marks no file as unmerged.
const FOLDER_CONFLICTS: [&str; 2] =
    ["CONFLICT (directory rename split)", "CONFLICT (implicit dir rename)"];

/// What git made of a merge.
pub(super) struct Outcome {
    pub(super) tree: Id,
    pub(super) is_clean: bool,
    /// For each path in conflict, what the ancestor, `ours` and `theirs` have there.
    pub(super) unmerged: BTreeMap<PathBuf, [Option<Entry>; 3]>,
    /// Whether git could not decide where a renamed folder's new files belong.
    pub(super) has_folder_conflict: bool,
    /// What git's markers and file names call `ours`.
    pub(super) our_label: &'static str,
}

pub(super) struct Scratch {
    program: Program,
    folder: tempfile::TempDir,
    objects: PathBuf,
}

impl Scratch {
    /// A repository whose two branches are at these commits.
    pub(super) fn new(repo: &Repo, program: Program, ours: Id, theirs: Id) -> Result<Self> {
        let (program, objects) = (program.with_only(settings(repo)), repo.view.join("objects"));
        let scratch = Self { program, folder: repo.scratch()?, objects };
        let read = |path: PathBuf| files::if_present(fs::read(&path)).cannot_at("read", &path);
        let own_attributes = repo.git().map(|git| read(git.common_folder.join("info/attributes")));
        let own_attributes = own_attributes.transpose()?.flatten().unwrap_or_default();
        scratch.write("git/info/attributes", [&own_attributes, LAST_ATTRIBUTES].concat())?;
        scratch.write("git/HEAD", format!("ref: refs/heads/{OURS}\n"))?;
        scratch.write(format!("git/refs/heads/{OURS}"), format!("{ours}\n"))?;
        scratch.write(format!("git/refs/heads/{THEIRS}"), format!("{theirs}\n"))?;
        if let Some(shallow) = read(repo.view.join("shallow"))? {
            scratch.write("git/shallow", shallow)?;
        }
        files::create_folder(&scratch.folder.path().join("work")).map(|()| scratch)
    }

    /// Writes those attribute files of `tree` that govern `paths`. A merge reads them from disk.
    pub(super) fn take_attributes<'a>(
        &self,
        objects: &Objects,
        tree: Id,
        paths: impl Iterator<Item = &'a Path>,
    ) -> Result<()> {
        let mut folders: BTreeSet<_> = paths.flat_map(|path| path.ancestors().skip(1)).collect();
        folders.retain(|path| path.components().all(|part| matches!(part, Component::Normal(_))));
        for name in folders.into_iter().map(|folder| folder.join(".gitattributes")) {
            if let Some(text) = objects.file(tree, &name) {
                self.write(Path::new("work").join(name), text)?;
            }
        }
        Ok(())
    }

    pub(super) fn merge(&self) -> Result<Outcome> {
        if self.program.is_older_than(MERGE_TREE) {
            return self.merge_in_work_tree();
        }
        let durable = self.call(["-c", "core.fsync=loose-object"]);
        let (is_clean, output_text) =
            finish(durable.args(["merge-tree", "--write-tree", "-z", OURS, THEIRS]))?;
        let mut fields = output_text.split(|&byte| byte == 0);
        let tree = String::from_utf8_lossy(fields.next().unwrap_or_default()).parse()?;
        let (unmerged, has_folder_conflict) =
            (unmerged(fields)?, names_folder_conflict(&output_text));
        Ok(Outcome { tree, is_clean, unmerged, has_folder_conflict, our_label: OURS })
    }

    /// The same merge by an older git, which also writes out the files that it changes.
    fn merge_in_work_tree(&self) -> Result<Outcome> {
        self.call(["read-tree", OURS]).run()?;
        let durable = self.call(["-c", "core.fsyncObjectFiles=true"]);
        let (is_clean, output_text) =
            finish(durable.args(["merge", "--strategy=ort", "--no-commit", "--no-ff", THEIRS]))?;
        let tree = self.call(["rev-parse", "--verify", "AUTO_MERGE"]).id()?;
        let listed = self.call(["ls-files", "--unmerged", "-z"]).run()?;
        let unmerged = unmerged(listed.split(|&byte| byte == 0))?;
        let has_folder_conflict = names_folder_conflict(&output_text);
        Ok(Outcome { tree, is_clean, unmerged, has_folder_conflict, our_label: OLDER_OURS })
    }

    fn call<const N: usize>(&self, args: [&str; N]) -> Call {
        let work = self.folder.path().join("work");
        self.program
            .call(&work)
            .args(args)
            .env("GIT_DIR", self.folder.path().join("git"))
            .env("GIT_WORK_TREE", &work)
            .env("GIT_OBJECT_DIRECTORY", &self.objects)
    }

    fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.path().join(name);
        files::create_folder(path.parent().unwrap_or(&path))?;
        fs::write(&path, contents).cannot_at("write", &path)
    }
}

/// The whole configuration of the merge.
fn settings(repo: &Repo) -> Vec<(String, OsString)> {
    let mut settings: Vec<_> =
        FIXED.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let attributes = repo.user_file("core.attributesfile", "attributes");
    settings.push(("core.attributesFile".into(), attributes.unwrap_or("/dev/null".into()).into()));
    let Some(git) = repo.git() else { return settings };
    settings
        .extend(PASSED_ON.iter().filter_map(|&key| Some((key.into(), git.config(key)?.into()))));
    // A custom driver may run or load a file that a task wrote, so each reports a conflict instead.
    let drivers =
        git.config_keys().filter(|key| key.starts_with("merge.") && key.ends_with(".driver"));
    settings.extend(drivers.map(|key| (key.into(), "exit 1".into())));
    settings
}

/// Runs a merge, and gives whether it was clean and what git printed.
fn finish(mut call: Call) -> Result<(bool, Vec<u8>)> {
    let output = call.output()?;
    match output.status.code() {
        Some(0) => Ok((true, output.stdout)),
        Some(1) if !output.stdout.is_empty() => Ok((false, output.stdout)),
        _ => Err(call.failure(&output)),
    }
}

fn names_folder_conflict(output_text: &[u8]) -> bool {
    let output_text = String::from_utf8_lossy(output_text);
    FOLDER_CONFLICTS.iter().any(|kind| output_text.contains(kind))
}

/// Reads records of the form `MODE ID STAGE\tPATH`, up to an empty one.
fn unmerged<'a>(
    records: impl Iterator<Item = &'a [u8]>,
) -> Result<BTreeMap<PathBuf, [Option<Entry>; 3]>> {
    let mut found = BTreeMap::<_, [_; 3]>::new();
    for record in records.take_while(|record| !record.is_empty()) {
        let mut read = || {
            let mut halves = record.splitn(2, |&byte| byte == b'\t');
            let mut words = str::from_utf8(halves.next()?).ok()?.split(' ');
            let mode = u32::from_str_radix(words.next()?, 8).ok()?;
            let entry = Entry { mode, id: words.next()?.parse().ok()? };
            let stage = words.next()?.parse::<usize>().ok()?.checked_sub(1)?;
            let stages = found.entry(path_of(halves.next()?).to_owned()).or_default();
            stages.get_mut(stage).map(|place| *place = Some(entry))
        };
        read().ok_or_else(|| Error::host("git listed a conflict in an unknown form"))?;
    }
    Ok(found)
}
