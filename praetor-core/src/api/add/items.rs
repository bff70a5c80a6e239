//! The items of one change: the project's files that match globs, or the lines of a text.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use gix_ignore::glob::wildmatch;

use crate::base::{Cannot, Error, Result, files, path_of, text};
use crate::config::Project;
use crate::git::Git;
use crate::sources::each::Item;
use crate::steps::expand_braces;

/// Each line once, without the space around it. One that is the path of a file counts as that file.
pub(super) fn of_lines(
    project: &Project,
    lines: &str,
    warnings: &mut Vec<Error>,
) -> Result<Vec<Item>> {
    let is_file = |line: &str| {
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        Path::new(line).components().all(is_inside) && project.root().join(line).is_file()
    };
    let (lines, mut seen) = (text::plain(lines), HashSet::new());
    let (mut items, mut repeated) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(lines.lines()) {
        // Files that were joined bring their byte order marks along.
        let trimmed = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let item = if trimmed != line && is_file(line) { line } else { trimmed };
        match item {
            "" => {}
            _ if seen.insert(item) => {
                items.push(Item { text: item.into(), is_file: is_file(item) })
            }
            _ => repeated.push(format!("`{item:.80}` on line {number}")),
        }
    }
    // In a subfolder, `ls` and `git ls-files` give paths from there, and commands run in the root.
    let here = project.environment().folder().canonicalize().unwrap_or_default();
    let from_root = |item: &Item| {
        let path = files::normalized(&here.join(&item.text));
        let text = path.strip_prefix(project.root()).ok()?.to_str().filter(|it| is_file(it))?;
        Some(Item { text: text.into(), is_file: true })
    };
    if here != project.root() {
        items = items.iter().map(from_root).collect::<Option<_>>().unwrap_or(items);
    }
    if !repeated.is_empty() {
        let repeated = text::enumerate(repeated);
        warnings.push(Error::invalid(format!("repeated items count once: {repeated}")));
    }
    match items.is_empty() {
        true => Err(Error::invalid("the list has no items").with_hint("give one on each line")),
        false => Ok(items),
    }
}

/// The files that match, glob by glob and then by name, each once.
pub(super) fn of_globs(
    project: &Project,
    globs: &[String],
    warnings: &mut Vec<Error>,
) -> Result<Vec<Item>> {
    let (all, mut seen) = (ProjectFiles::list(project)?, HashSet::new());
    let (mut items, mut untracked) = (Vec::new(), Vec::new());
    for glob in globs {
        let matching = all.matching(glob)?;
        if matching.is_empty() {
            return Err(all.explain_no_match(glob));
        }
        for File { path, is_untracked } in matching.into_iter().filter(|it| seen.insert(&it.path)) {
            let name = path.to_str().ok_or_else(|| {
                Error::invalid(format!("the name of {} is not UTF-8", path.display()))
                    .with_hint("rename the file, or give a glob that leaves it out")
            })?;
            untracked.extend(is_untracked.then_some(name));
            items.push(Item { text: name.into(), is_file: true });
        }
    }
    if !untracked.is_empty() {
        warnings.push(
            Error::invalid(format!("git does not track {}", text::enumerate(untracked)))
                .with_hint("commit first: in a parallel run, a task sees only what is committed"),
        );
    }
    Ok(items)
}

struct File {
    /// From the project's folder.
    path: PathBuf,
    is_untracked: bool,
}

struct ProjectFiles<'p> {
    project: &'p Project,
    /// By path. Some may be gone, or be submodules.
    files: Vec<File>,
}

impl<'p> ProjectFiles<'p> {
    /// What git tracks or would track, or without git every file.
    fn list(project: &'p Project) -> Result<Self> {
        let mut files = if project.has_git() { known_to_git(project)? } else { walk(project)? };
        files.retain(|file| !file.path.iter().any(is_private));
        files.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        Ok(Self { project, files })
    }

    /// The real folder in which `glob` begins, and the rest of it.
    fn split<'g>(&self, glob: &'g str) -> Result<(PathBuf, &'g str)> {
        let here = self.project.environment().folder();
        let mut folder = if glob.starts_with('/') { PathBuf::from("/") } else { here.to_owned() };
        let mut rest = glob;
        while let Some((name, below)) = rest.split_once('/')
            && !name.contains(['*', '?'])
            && folder.join(name).is_dir()
        {
            (folder, rest) = (folder.join(name), below);
        }
        Ok((std::fs::canonicalize(&folder).cannot_at("open", &folder)?, rest))
    }

    fn matching(&self, glob: &str) -> Result<Vec<&File>> {
        let (root, (folder, rest)) = (self.project.root(), self.split(glob)?);
        let exists = |file: &&File| {
            let path = root.join(&file.path);
            path.symlink_metadata().is_ok() && !path.is_dir()
        };
        // A shell may have expanded the glob, to a name that looks like one.
        let named = folder.join(rest);
        let place = named.strip_prefix(root).ok().and_then(|path| {
            self.files.binary_search_by(|file| file.path.as_os_str().cmp(path.as_os_str())).ok()
        });
        if let Some(place) = place {
            return Ok(self.files.get(place).into_iter().filter(exists).collect());
        }
        let patterns = expand_braces(rest).ok_or_else(|| {
            Error::invalid(format!("the glob `{glob:.200}` has too many alternatives"))
        })?;
        let matches = |file: &&File| {
            root.join(&file.path).strip_prefix(&folder).is_ok_and(|path| {
                let (path, mode) =
                    (path.as_os_str().as_bytes(), wildmatch::Mode::NO_MATCH_SLASH_LITERAL);
                patterns.iter().any(|pattern| wildmatch(pattern.as_str().into(), path.into(), mode))
            })
        };
        Ok(self.files.iter().filter(matches).filter(exists).collect())
    }

    fn explain_no_match(&self, glob: &str) -> Error {
        let path = self.project.environment().folder().join(glob);
        let (folder, name) = glob.split_at(glob.rfind('/').map_or(0, |slash| slash + 1));
        let deeper = format!("{folder}**/{name}");
        let hint = if path.is_dir() {
            let below = format!("{}/**", glob.trim_end_matches('/'));
            format!("it is a folder: write '{below}', in quotes so that the shell leaves it alone")
        } else if path.exists() {
            "git ignores it, or it is no part of the project; if the shell expanded a glob to \
             this name, put the glob in quotes"
                .into()
        } else if self.matching(&deeper).is_ok_and(|files| !files.is_empty()) {
            format!("'{deeper}' also looks in the folders below")
        } else {
            "a glob counts from the working folder, and leaves out what git ignores".into()
        };
        Error::invalid(format!("no file of the project matches `{glob}`")).with_hint(hint)
    }
}

fn is_private(name: &std::ffi::OsStr) -> bool {
    name == ".git" || name == ".praetor"
}

fn known_to_git(project: &Project) -> Result<Vec<File>> {
    let git = Git::open(project.environment(), project.checkout())?;
    let call = git.call(["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"]);
    let listed = call.in_folder(project.root()).run()?;
    let files = listed.split(|byte| *byte == 0).filter_map(|entry| {
        let (tag, path) = entry.split_at_checked(2)?;
        Some(File { path: path_of(path).into(), is_untracked: tag == b"? " })
    });
    Ok(files.collect())
}

fn walk(project: &Project) -> Result<Vec<File>> {
    let (mut open, mut found) = (files::list(project.root()), Vec::new());
    while let Some(path) = open.pop() {
        if !path.symlink_metadata().cannot_at("read", &path)?.is_dir() {
            let inside = path.strip_prefix(project.root()).unwrap_or(&path);
            found.push(File { path: inside.into(), is_untracked: false });
        } else if !path.file_name().is_some_and(is_private) {
            open.extend(files::list(&path));
        }
    }
    Ok(found)
}
