//! Copies of the checkout's ignored files, for a workspace.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::base::{Cannot, Result, files};

/// A folder of the host, and the path of its counterpart in a sandbox.
pub(super) type Move<'a> = (&'a Path, &'a Path);

/// Copies a file or folder. Inner links stay links, and those into `moved` follow it.
/// The kernel shares the blocks where it can.
pub(super) fn copy(from: &Path, to: &Path, moved: Move<'_>) -> Result<()> {
    files::create_folder(to.parent().unwrap_or(to))?;
    let mut pending = vec![(fs::canonicalize(from).cannot_at("read", from)?, to.to_owned())];
    while let Some((from, to)) = pending.pop() {
        let mut copy_one = || {
            let found = from.symlink_metadata()?;
            if found.is_dir() {
                fs::create_dir(&to)?;
                for entry in fs::read_dir(&from)? {
                    let name = entry?.file_name();
                    pending.push((from.join(&name), to.join(name)));
                }
            } else if found.is_symlink() {
                let target = fs::read_link(&from)?;
                let within = target.strip_prefix(moved.0).map(|within| moved.1.join(within));
                symlink(within.as_ref().unwrap_or(&target), &to)?;
            } else if found.is_file() {
                fs::copy(&from, &to)?;
                // Python's compiled files count only while their source keeps its time.
                File::open(&to)?.set_modified(found.modified()?)?;
            }
            std::io::Result::Ok(())
        };
        copy_one().cannot_at("copy", &from)?;
    }
    Ok(())
}

/// Makes a copied Python environment run the workspace's code and not the checkout's.
pub(super) fn repoint(environment: &Path, moves: [Move<'_>; 2]) {
    let [(from, to), (then_from, then_to)] =
        moves.map(|(from, to)| (from.to_string_lossy(), to.to_string_lossy()));
    let folders = site_packages(environment).chain([environment.join("bin")]);
    // Nothing is reached through a link: that would rewrite a file of the user's.
    let is_plain = |path: &PathBuf| {
        let mut way = path.ancestors().take_while(|part| *part != environment);
        way.all(|part| !part.is_symlink())
    };
    for file in folders.flat_map(|folder| files::list(&folder)).filter(is_plain) {
        let Ok(Ok(text)) = files::read_limited(&file, 1 << 18).map(String::from_utf8) else {
            continue;
        };
        let parts: Vec<_> = text.split(&*from).map(|p| p.replace(&*then_from, &then_to)).collect();
        if let Some(moved) = Some(parts.join(&to)).filter(|moved| *moved != text) {
            // If the write fails, the file still names the checkout, which the sandbox cannot read.
            let _ = fs::write(&file, moved);
        }
    }
}

/// The folders in which a Python environment keeps its packages.
pub(super) fn site_packages(environment: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::list(&environment.join("lib")).into_iter().map(|lib| lib.join("site-packages"))
}
