//! Where a project's plans are kept, and what they are called.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Plan;
use crate::base::{Cannot, Error, Result, digest, files, text};
use crate::config::Project;
use crate::model::TaskId;

const PLAN_BYTES: u64 = 256 << 20;

/// Lower-case words joined by hyphens, with the usual accents taken off.
pub(crate) fn slug_of(name: &str) -> String {
    let bare = |letter: char| {
        let families = ["aáàãâä", "eéèêë", "iíìîï", "oóòõôö", "uúùûü", "cç", "nñ"];
        families
            .iter()
            .find(|family| family.contains(letter))
            .and_then(|family| family.chars().next())
    };
    let folded: String =
        name.to_lowercase().chars().map(|letter| bare(letter).unwrap_or(letter)).collect();
    if folded.contains(|c: char| c.is_ascii_alphanumeric()) {
        TaskId::slug(&folded)
    } else {
        "plan".into()
    }
}

pub(crate) fn path_of(project: &Project, slug: &str) -> Result<PathBuf> {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if slug.is_empty()
        || slug.len() > 200
        || !slug.chars().all(is_word)
        || slug.trim_matches('-') != slug
    {
        return Err(Error::usage(format!("`{slug:.100}` is not a plan's slug")).with_hint(
            format!("use lower-case letters, digits and inner hyphens, as in `{}`", slug_of(slug)),
        ));
    }
    Ok(project.state("plans").join(format!("{slug}.json")))
}

pub(crate) fn read(path: &Path) -> Result<String> {
    let bytes = files::read_limited(path, PLAN_BYTES).cannot_at("read", path)?;
    text::decode(&bytes, path).map(|(text, _)| text)
}

/// The slugs of the project's plans, sorted.
pub(crate) fn slugs(project: &Project) -> Vec<String> {
    let files = files::list(&project.state("plans")).into_iter().filter(|path| path.is_file());
    let names =
        files.filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".json")?.into()));
    names.filter(|slug: &String| path_of(project, slug).is_ok()).collect()
}

/// Like [`locate`], for a plan that must exist.
pub(crate) fn locate_existing(project: &Project, name: &str) -> Result<(String, PathBuf)> {
    let (slug, path) = locate(project, name)?;
    if !path.exists() {
        let slugs = slugs(project);
        let near = text::nearest(&slug, slugs.iter().map(String::as_str));
        let hint = near.map_or("`praetor plan list` shows the plans".into(), |slug| {
            format!("did you mean `{slug}`?")
        });
        return Err(Error::usage(format!("there is no plan `{name}`")).with_hint(hint));
    }
    Ok((slug, path))
}

/// The slug and the file of the plan that a slug or a path names.
pub(crate) fn locate(project: &Project, name: &str) -> Result<(String, PathBuf)> {
    let real = |path: PathBuf| fs::canonicalize(&path).unwrap_or(path);
    if !(name.contains('/') || name.ends_with(".json")) {
        return Ok((name.into(), real(path_of(project, name)?)));
    }
    let path = real(project.environment().resolve(name));
    let plain = slug_of(&path.file_stem().unwrap_or_default().to_string_lossy());
    let numbered = format!("{plain}-{:.6}", digest(path.as_os_str().as_bytes()));
    let [first, second] = [path_of(project, &plain)?, path_of(project, &numbered)?];
    let is_free = first.symlink_metadata().is_err() && second.symlink_metadata().is_err();
    Ok((if is_free || real(first) == path { plain } else { numbered }, path))
}

impl Plan {
    /// Links a plan that lives elsewhere into the project's plans, so that its slug names it.
    pub(crate) fn link_into_library(&self, project: &Project) -> Result<()> {
        let link = path_of(project, self.slug())?;
        if link.symlink_metadata().is_ok() {
            return Ok(());
        }
        project.create_state().and_then(|()| files::create_folder(&project.state("plans")))?;
        std::os::unix::fs::symlink(self.path(), &link).cannot_at("create", &link)
    }
}
