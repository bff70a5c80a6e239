//! A conversation on its way to another machine: its messages, and the agent programs' own folders.
//!
//! The rest of its home folder stays behind. That holds caches, and links to this machine's files.

use std::fs::{self, File};
use std::io::Seek;
use std::path::{Path, PathBuf};

use super::Exchange;
use super::exchange::Blob;
use crate::base::{Cannot, Result, files};
use crate::git::Repo;
use crate::steps::ConversationDir;
use crate::workspace::confine::is_agents;

/// A larger file is no part of a conversation.
const LARGEST_FILE: u64 = 64 << 20;
const MOST_BYTES: u64 = 512 << 20;
const MAX_DEPTH: usize = 16;
/// An empty file, which is written whenever a conversation has been received.
const RECEIVED: &str = "received";
/// What programs download for themselves.
const CACHES: &[&str] = &[".cache", ".tmp", "bin", "node_modules", "tmp"];

/// `None` if there is no conversation. With `is_home_private`, only the messages go.
pub(super) fn send(
    (exchange, folder): (&Exchange, &str),
    repo: &Repo,
    conversation: &ConversationDir,
    is_home_private: bool,
) -> Result<Option<Blob>> {
    if !conversation.file().is_file() {
        return Ok(None);
    }
    let own = if is_home_private { Vec::new() } else { agents_files(&conversation.home()) };
    let mut archive = tar::Builder::new(repo.scratch_file()?);
    for path in [conversation.file()].into_iter().chain(own) {
        // A task may have made a file of its own unreadable.
        let (Ok(mut file), Ok(name)) =
            (File::open(&path), path.strip_prefix(conversation.folder()))
        else {
            continue;
        };
        archive.append_file(name, &mut file).cannot_at("read", &path)?;
    }
    let mut file = archive.into_inner().cannot("pack a conversation")?;
    file.rewind().cannot("pack a conversation")?;
    exchange.put_blob(folder, file).map(Some)
}

/// The regular files of the agent programs' folders. No link is followed.
fn agents_files(home: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending, mut room) = (Vec::new(), files::list(home), MOST_BYTES);
    while let Some(path) = pending.pop() {
        let (Ok(about), Ok(place)) = (path.symlink_metadata(), path.strip_prefix(home)) else {
            continue;
        };
        let (is_wanted, depth) = (is_agents(place) || place == ".gitconfig", place.iter().count());
        let is_cache = CACHES.iter().any(|name| place.ends_with(name));
        if about.is_dir() && !is_cache && depth < if is_wanted { MAX_DEPTH } else { 3 } {
            pending.extend(files::list(&path));
        } else if about.is_file() && is_wanted && about.len() <= LARGEST_FILE.min(room) {
            room -= about.len();
            found.push(path);
        }
    }
    found
}

/// Puts a conversation in place of the one in the folder. Only regular files are taken.
pub(super) fn receive(
    exchange: &Exchange,
    repo: &Repo,
    blob: &Blob,
    conversation: &ConversationDir,
) -> Result<()> {
    let (mut file, scratch) = (repo.scratch_file()?, repo.scratch()?);
    exchange.get_blob(blob, &mut file)?;
    let unpack = || {
        file.rewind()?;
        for entry in tar::Archive::new(file).entries()? {
            let mut entry = entry?;
            if entry.header().entry_type().is_file() {
                entry.unpack_in(scratch.path())?;
            }
        }
        std::io::Result::Ok(())
    };
    unpack().cannot("unpack a conversation")?;
    let new = ConversationDir::in_folder(scratch.path().into());
    files::create_folder(conversation.folder())?;
    for (from, to) in [(new.home(), conversation.home()), (new.file(), conversation.file())] {
        files::remove(&to)?;
        files::if_present(fs::rename(from, &to)).cannot_at("write", &to)?;
    }
    files::replace(&conversation.folder().join(RECEIVED), b"", false)
}

/// Whether the conversation is as a worker sent it, and no turn on this machine has gone on with it.
pub(super) fn has_travelled(conversation: &ConversationDir) -> bool {
    let stamp = |path: PathBuf| fs::metadata(path).and_then(|it| it.modified()).ok();
    stamp(conversation.folder().join(RECEIVED)) >= stamp(conversation.file())
}
