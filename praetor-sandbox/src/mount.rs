//! One file or folder of the host, as the sandbox sees it.

use std::path::{Component, Path, PathBuf};

use crate::protocol::{Access, Grant};
use crate::{Error, Level};

/// Makes a file or folder of the host visible inside.
///
/// A source that is reached through symlinks is resolved on the host, and appears at the path as
/// given. The exception is a symlink inside one of the policy's writable mounts, on the way to a
/// source or to a mount point: an earlier command may have put it there, so it is an error.
///
/// A mount point that is missing from a writable mount is created, empty, and stays on the host.
#[derive(Clone, Debug)]
#[must_use]
pub struct Mount {
    source: PathBuf,
    target: PathBuf,
    access: Access,
    optional: bool,
}

impl Mount {
    /// Commands can read and execute `source`.
    pub fn read_only(source: impl AsRef<Path>) -> Self {
        Self::new(source.as_ref(), Access::ReadOnly)
    }

    /// Commands can change `source` itself.
    pub fn writable(source: impl AsRef<Path>) -> Self {
        Self::new(source.as_ref(), Access::Writable)
    }

    /// Commands can change a copy-on-write view of the folder `source`, which is dropped with the
    /// sandbox. Needs [`Level::Full`] and [`Policy::scratch`](crate::Policy::scratch).
    pub fn overlay(source: impl AsRef<Path>) -> Self {
        Self::new(source.as_ref(), Access::Overlay)
    }

    /// Shows the source at another path. Needs a level that [remaps paths](Level::remaps_paths).
    pub fn at(mut self, inside: impl AsRef<Path>) -> Self {
        self.target = inside.as_ref().to_owned();
        self
    }

    /// Skips this mount if its source is missing.
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    fn new(source: &Path, access: Access) -> Self {
        Self { source: source.to_owned(), target: source.to_owned(), access, optional: false }
    }

    fn check(&self, level: Level) -> Result<(), Error> {
        let cause = if !self.source.is_absolute() || !self.target.is_absolute() {
            "a mount's paths must be absolute".to_owned()
        } else if let Err(error) = self.source.metadata() {
            error.to_string()
        } else if level.remaps_paths() {
            if without_dots(&self.target).parent().is_some() {
                return Ok(());
            }
            "nothing can be mounted at /".to_owned()
        } else if self.access == Access::Overlay {
            format!("level `{level}` has no overlays")
        } else if self.source != self.target {
            format!("level `{level}` cannot show it at {}", self.target.display())
        } else {
            return Ok(());
        };
        Err(Error::Mount { path: self.source.clone(), cause })
    }
}

/// The mounts in the order in which to make them: parents first, and one for each place.
pub(crate) fn grants(mounts: &[Mount], level: Level) -> Result<Vec<Grant>, Error> {
    let mut present = Vec::new();
    for mount in mounts {
        // Skipped here, so that it does not displace an earlier mount at the same place.
        if !mount.optional || mount.source.exists() {
            mount.check(level)?;
            present.push((without_dots(&mount.target), mount));
        }
    }
    present.reverse();
    present.sort_by(|(a, _), (b, _)| a.cmp(b));
    present.dedup_by(|(a, _), (b, _)| a == b);

    let writable = present.iter().map(|(_, mount)| mount).filter(|m| m.access == Access::Writable);
    let grants = present.iter().map(|(target, mount)| Grant {
        source: mount.source.clone().into(),
        target: target.into(),
        access: mount.access,
        untrusted_below: (writable.clone().map(|outer| &outer.source))
            .filter(|outer| mount.source.starts_with(outer) && mount.source != **outer)
            .min()
            .map(Into::into),
    });
    Ok(grants.collect())
}

fn without_dots(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    clean
}
