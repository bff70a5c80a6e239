//! Reads the files that a task lists for its prompt.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use praetor_turn::{FileContent, Image};

use crate::base::{Cannot, Error, Result, files, text};
use crate::config::FOLDER;
use crate::config::prompts::fenced;
use crate::git::Objects;
use crate::model::Id;
use crate::workspace::{Ignores, Machine};

/// How much of a file that no prompt could hold is read, to tell whether it is text.
const HEAD_BYTES: u64 = 64 << 10;
/// git gives a file only whole, so a larger one is not looked at.
const BLOB_LIMIT: u64 = 100 << 20;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// What a prompt gets of one file.
pub(super) enum ContextFile {
    Text(String),
    /// Text for which there is no room.
    Unquoted,
    Image(Image),
    /// A sentence that names the file, and says why it is not shown.
    Named(String),
}

impl ContextFile {
    /// Reads from the tree that the work starts from, or else from the checkout.
    pub(super) fn read(machine: &Machine, start: Id, listed: &str) -> Result<Self> {
        let objects = machine.repo()?.objects()?;
        let tree = objects.tree_of(start)?;
        let path = machine.project().prefix().join(listed);
        let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        if objects.file_size(tree, &path) > Some(BLOB_LIMIT) {
            return Ok(Self::Named(format!("{listed} is over 100 MiB, and is not shown")));
        }
        let in_checkout = || Self::in_checkout(machine, &objects, tree, listed);
        match objects.file(tree, &path) {
            // The tree has only a pointer to a file that Git LFS keeps.
            Some(pointer) if pointer.starts_with(LFS_POINTER) => {
                let found = in_checkout().ok().filter(|it| !matches!(it, Self::Unquoted));
                Ok(found.unwrap_or_else(|| Self::of(listed, &pointer)))
            }
            Some(bytes) if bytes.len() as u64 > text::TEXT_LIMIT => {
                Ok(Self::too_large(listed, &bytes[..HEAD_BYTES as usize]))
            }
            Some(bytes) => Ok(Self::of(listed, &bytes)),
            None => in_checkout(),
        }
    }

    /// A task file can come with a repository, so it may name only what a task could read anyway, or
    /// notes that are not yet committed: nothing ignored, and nothing outside the project.
    fn in_checkout(machine: &Machine, objects: &Objects, tree: Id, listed: &str) -> Result<Self> {
        const READ: &str = "read the context file";
        let (project, shown) = (machine.project(), Path::new(listed));
        let real = project.root().join(listed).canonicalize().cannot_at(READ, shown)?;
        let mut ignores = Ignores::of_tree(machine.repo()?, objects, tree);
        let allowed = real.strip_prefix(project.checkout()).is_ok_and(|inside| {
            let has = |name: &str| inside.iter().any(|part| part == name);
            !has(".git") && (has(FOLDER) || !ignores.covers(inside, false))
        });
        if !allowed {
            let message = format!("the context file {listed} is ignored or outside the project");
            return Err(Error::invalid(message).with_hint("keep such notes in .praetor/"));
        }
        if real.metadata().is_ok_and(|it| it.is_file() && it.len() > text::TEXT_LIMIT) {
            let mut head = Vec::new();
            let read = File::open(&real).and_then(|it| it.take(HEAD_BYTES).read_to_end(&mut head));
            read.cannot_at(READ, shown)?;
            if let named @ Self::Named(_) = Self::too_large(listed, &head) {
                return Ok(named);
            }
        }
        Ok(Self::of(listed, &files::read_limited(&real, text::TEXT_LIMIT).cannot_at(READ, shown)?))
    }

    fn of(listed: &str, bytes: &[u8]) -> Self {
        match FileContent::of(listed, bytes) {
            FileContent::Text(text) => Self::Text(text::plain(&text).into_owned()),
            FileContent::Binary(Ok(image)) => Self::Image(image),
            FileContent::Binary(Err(why)) => Self::Named(why.to_string()),
        }
    }

    fn too_large(listed: &str, head: &[u8]) -> Self {
        match FileContent::of(listed, head) {
            FileContent::Text(_) => Self::Unquoted,
            FileContent::Binary(_) => {
                Self::Named(format!("{listed} is a binary file of over 8 MiB, and is not shown"))
            }
        }
    }

    /// Gives up the file's text. Returns whether there was any.
    pub(super) fn shed(&mut self) -> bool {
        let is_text = matches!(self, Self::Text(_));
        if is_text {
            *self = Self::Unquoted;
        }
        is_text
    }

    pub(super) fn image(&self) -> Option<&Image> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }

    /// The file's paragraph of the prompt.
    pub(super) fn paragraph(&self, path: &str) -> String {
        match self {
            Self::Text(text) => format!("The file {path}:\n{}", fenced(text)),
            Self::Unquoted => format!("Read the file {path}."),
            Self::Image(image) => format!("The file {image}, attached if you can see images."),
            Self::Named(sentence) => format!("The file {sentence}."),
        }
    }
}
