//! What a command in a sandbox asked of git, by git's own trace.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use praetor_turn::Command;
use rustix::fs::OFlags;
use serde::Deserialize;

use super::home::GIT_CONFIG;
use crate::base::{Result, files};
use crate::model::Id;

const FILE: &str = ".git-trace";

/// The longest line that is read, which is more than the command line of any process.
const LINE_BYTES: u64 = 8 << 20;

/// Commands that read commits, and so give other answers when the result is only staged.
const READ_COMMITS: &[&str] = &[
    "archive",
    "cat-file",
    "diff-tree",
    "format-patch",
    "log",
    "ls-tree",
    "merge-base",
    "rev-list",
    "show",
    "upload-pack",
];

/// What a command asked git about the project's repository.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GitQueries {
    /// The command looked for uncommitted changes.
    pub(crate) uncommitted: bool,
    /// The command listed the uncommitted changes, which a test for a clean status would not do.
    pub(crate) lists_uncommitted: bool,
    /// The command looked for uncommitted changes in the whole tree, not only in some paths.
    pub(crate) whole_tree: bool,
    /// The command read commits, or compared them.
    pub(crate) commits: bool,
    /// The command named a range of commits.
    pub(crate) ranges: bool,
    /// Git refused one of its comparisons, as it does when a revision is unknown.
    comparison_refused: bool,
    comparison_answered: bool,
}

impl GitQueries {
    /// For a command that left no trace, but is known to list `staged` changes or not.
    pub(crate) fn untraced(staged: bool) -> Self {
        Self { uncommitted: staged, lists_uncommitted: staged, ..Self::default() }
    }

    /// Whether the command tried to compare two commits, and git answered none of its comparisons.
    pub(crate) fn comparison_failed(&self) -> bool {
        self.comparison_refused && !self.comparison_answered && !self.uncommitted
    }

    fn record_call(&mut self, call: &Call, head: Id) {
        let words = call.argv.iter().skip_while(|word| **word != call.name).skip(1);
        let words: Vec<_> = words.map(String::as_str).take_while(|word| *word != "--").collect();
        let has = |flags: &[&str]| words.iter().any(|word| flags.contains(word));
        let mut operands = words.iter().filter(|word| !word.starts_with('-'));
        let is_head = |word: &str| {
            matches!(word, "HEAD" | "@") || word.len() > 6 && head.to_string().starts_with(word)
        };
        let is_diff = matches!(&*call.name, "diff" | "diff-index");
        let (first, is_cached) = (operands.next(), has(&["--cached", "--staged"]));
        let all = call.argv.iter().skip_while(|word| **word != call.name).skip(1);
        let has_paths = all.filter(|it| !it.starts_with('-') && !is_head(it)).any(|it| it != ".");
        self.ranges |= words.iter().any(|word| word.contains("..") && is_revision(word))
            && call.code != Some(128);
        let compares = match &*call.name {
            "status" => {
                self.uncommitted = true;
                self.whole_tree |= !has_paths;
                return;
            }
            _ if is_diff
                && first.map_or(is_cached, |it| is_head(it) || is_cached && !is_revision(it)) =>
            {
                self.uncommitted = true;
                self.whole_tree |= !has_paths;
                self.lists_uncommitted |= has(&["--name-only", "--name-status"])
                    || is_cached && !has(&["--quiet", "--exit-code"]);
                return;
            }
            // Without a revision, the files are compared with the index, which has the result.
            _ if is_diff => {
                first.is_some_and(|it| is_revision(it) || call.code == Some(128))
                    || operands.any(|it| is_head(it))
            }
            // `git show :path` reads the index.
            "show" | "cat-file" if first.is_some_and(|word| word.starts_with(':')) => return,
            name => {
                self.commits |= READ_COMMITS.contains(&name);
                matches!(name, "diff-tree" | "merge-base")
            }
        };
        self.commits |= compares;
        self.comparison_refused |= compares && call.code == Some(128);
        self.comparison_answered |=
            (compares || is_diff && first.is_some()) && call.code != Some(128);
    }
}

/// Whether a word is spelt as only a revision is. A plain name may as well be a path.
fn is_revision(word: &str) -> bool {
    word.contains("..") && !word.contains("../")
        || word.contains(['~', '^'])
        || word.len() > 6 && word.chars().all(|c| c.is_ascii_hexdigit())
}

/// One line of git's trace2 event format.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    event: String,
    sid: String,
    argv: Vec<String>,
    name: String,
    worktree: PathBuf,
    code: Option<i32>,
}

/// One process of git.
#[derive(Default)]
struct Call {
    argv: Vec<String>,
    name: String,
    /// Whether it ran in the project's repository, and not in one that a test made.
    is_in_project: bool,
    code: Option<i32>,
}

/// A file in a sandbox's home folder, to which every git process adds what it does.
pub(crate) struct GitTrace {
    home: PathBuf,
    /// The file as the sandbox sees it.
    inside: PathBuf,
    worktree: PathBuf,
}

impl GitTrace {
    pub(super) fn new(home: &Path, home_inside: &Path, worktree: &Path) -> Self {
        Self { home: home.into(), inside: home_inside.join(FILE), worktree: worktree.into() }
    }

    /// Turns the trace on. Call this before anything has run in the sandbox.
    pub(crate) fn enable(&self) -> Result<()> {
        let target = self.inside.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
        let config = format!("{GIT_CONFIG}[trace2]\n\teventTarget = \"{target}\"\n");
        files::overwrite(&self.home.join(".gitconfig"), config.as_bytes())
    }

    /// Sets the trace variable on `command`, so that it is traced even if it changes its `HOME`;
    /// the setting in `.gitconfig` covers one that clears its variables. Also returns the offset in
    /// the file where its trace will begin.
    pub(crate) fn follow(&self, command: Command) -> (Command, u64) {
        let place = self.home.join(FILE).symlink_metadata().map_or(0, |file| file.len());
        (command.env("GIT_TRACE2_EVENT", &self.inside), place)
    }

    /// What was asked of git from the offset `place` on, with `head` checked out. `None` if git did
    /// not run at all.
    pub(crate) fn read(&self, place: u64, head: Id) -> Option<GitQueries> {
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let mut file =
            File::options().read(true).custom_flags(flags).open(self.home.join(FILE)).ok()?;
        let length = file.metadata().ok()?.len().checked_sub(place).filter(|length| *length > 0)?;
        file.seek(SeekFrom::Start(place)).ok()?;
        let worktrees = [self.worktree.clone(), self.worktree.canonicalize().ok()?];
        let (mut reader, mut bytes) = (BufReader::new(file.take(length)), Vec::new());
        let (mut asked, mut calls) = (GitQueries::default(), HashMap::<String, Call>::new());
        while reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|n| n > 0) {
            let line: Line =
                serde_json::from_str(&String::from_utf8_lossy(&bytes)).unwrap_or_default();
            bytes.clear();
            let call = calls.entry(line.sid.clone()).or_default();
            match &*line.event {
                "start" | "alias" => call.argv = line.argv,
                "cmd_name" => call.name = line.name,
                "def_repo" => call.is_in_project |= worktrees.contains(&line.worktree),
                "atexit" => {
                    if let Some(call) = calls.remove(&line.sid).filter(|it| it.is_in_project) {
                        asked.record_call(&Call { code: line.code, ..call }, head);
                    }
                }
                _ => {}
            }
        }
        // A closed pipe ends git before it has written its last line.
        calls
            .values()
            .filter(|call| call.is_in_project)
            .for_each(|call| asked.record_call(call, head));
        Some(asked)
    }
}
