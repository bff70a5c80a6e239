//! Where a project's plans are kept, and what they are called.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Plan, progress};
use crate::error::Context;
use crate::project::digest;
use crate::{Error, Project, Result, Runtime, Source, TaskId, files, text};

const PLAN_BYTES: u64 = 256 << 20;

/// Lower-case words joined by hyphens, with the usual accents taken off.
pub(super) fn slug_of(name: &str) -> String {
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

pub(super) fn path_of(project: &Project, slug: &str) -> Result<PathBuf> {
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

pub(super) fn read(path: &Path) -> Result<String> {
    let bytes = files::read_limited(path, PLAN_BYTES).cannot_at("read", path)?;
    text::decode(&bytes, path).map(|(text, _)| text)
}

impl Runtime {
    /// The slugs of the project's plans, sorted.
    pub fn plans(&self) -> Vec<String> {
        let files =
            files::list(&self.project().state("plans")).into_iter().filter(|path| path.is_file());
        let names = files
            .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".json")?.into()));
        names.filter(|slug: &String| path_of(self.project(), slug).is_ok()).collect()
    }

    /// Each plan, or why it cannot be read, and then the queue if there is one.
    #[doc(hidden)]
    pub fn sources(&self) -> Vec<Result<Source>> {
        let queue = self.project().file("tasks").is_dir().then(|| Ok(Source::queue()));
        self.plans().iter().map(|slug| Ok(self.plan(slug)?.source())).chain(queue).collect()
    }

    /// The file of the plan that a slug or a path names, whether or not it exists.
    #[doc(hidden)]
    pub fn plan_path(&self, name: &str) -> Result<PathBuf> {
        self.locate(name).map(|(_, path)| path)
    }

    /// Loads a plan by its slug, or by a path that has a `/` or ends in `.json`.
    pub fn plan(&self, name: &str) -> Result<Plan> {
        let (slug, path) = self.locate_existing(name)?;
        let mut contents = Plan::parse(&self.shared, &slug, &path, &read(&path)?)?;
        progress::adopt(self.project(), &mut contents)?;
        Ok(Plan(Arc::new(contents)))
    }

    /// The text of such a plan, whether or not it is valid.
    #[doc(hidden)]
    pub fn plan_text(&self, name: &str) -> Result<String> {
        Ok(text::plain(&read(&self.locate_existing(name)?.1)?).into_owned())
    }

    fn locate_existing(&self, name: &str) -> Result<(String, PathBuf)> {
        let (slug, path) = self.locate(name)?;
        if !path.exists() {
            let slugs = self.plans();
            let near = text::nearest(&slug, slugs.iter().map(String::as_str));
            let hint = near.map_or("`praetor plan list` shows the plans".into(), |slug| {
                format!("did you mean `{slug}`?")
            });
            return Err(Error::usage(format!("there is no plan `{name}`")).with_hint(hint));
        }
        Ok((slug, path))
    }

    fn locate(&self, name: &str) -> Result<(String, PathBuf)> {
        let real = |path: PathBuf| fs::canonicalize(&path).unwrap_or(path);
        let project = self.project();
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
}

impl Plan {
    /// Links a plan that lives elsewhere into the project's plans, so that its slug names it.
    pub(crate) fn enlist(&self, project: &Project) -> Result<()> {
        let link = path_of(project, self.slug())?;
        if link.symlink_metadata().is_ok() {
            return Ok(());
        }
        project.create_state().and_then(|()| files::create_folder(&project.state("plans")))?;
        std::os::unix::fs::symlink(self.path(), &link).cannot_at("create", &link)
    }
}
