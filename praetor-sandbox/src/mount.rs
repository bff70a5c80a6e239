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
    pub(crate) source: PathBuf,
    target: PathBuf,
    access: Access,
    optional: bool,
    layers: Vec<PathBuf>,
    changes: Option<PathBuf>,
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

    /// Makes an [overlay](Self::overlay) write to the folder `layer` of the host, which stays when
    /// the sandbox ends.
    #[doc(hidden)]
    pub fn writing_layer(mut self, layer: impl AsRef<Path>) -> Self {
        self.changes = Some(layer.as_ref().to_owned());
        self
    }

    /// Puts the folder `layer` on top of an [overlay](Self::overlay)'s source and earlier layers.
    /// The kernel takes [`Mount::MOST_LAYERS`].
    #[doc(hidden)]
    pub fn with_layer(mut self, layer: impl AsRef<Path>) -> Self {
        self.layers.push(layer.as_ref().to_owned());
        self
    }

    /// How many layers fit in the one option that names them to the kernel.
    #[doc(hidden)]
    pub const MOST_LAYERS: usize = 12;

    /// Skips this mount if its source is missing, or if it is an overlay that the kernel refuses.
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    fn new(source: &Path, access: Access) -> Self {
        let (source, target) = (source.to_owned(), source.to_owned());
        Self { source, target, access, optional: false, layers: Vec::new(), changes: None }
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
        optional: mount.optional,
        layers: mount.layers.iter().map(Into::into).collect(),
        changes: mount.changes.as_ref().map(Into::into),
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
