//! Puts files into the checkout without harming what is there. Each step returns a line to print.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use praetor_core::{Error, ErrorKind, Result};

pub(super) struct Installer<'a> {
    pub(super) top: &'a Path,
    pub(super) force: bool,
}

impl Installer<'_> {
    pub(super) fn file(&self, name: &str, text: &str) -> Result<String> {
        match self.read(name)? {
            Some(old) if old == text => Ok(format!("Kept {name}")),
            Some(_) if !self.force => {
                Ok(format!("Kept {name}, which differs; --force replaces it"))
            }
            _ => self.write(name, text).map(|()| format!("Wrote {name}")),
        }
    }

    pub(super) fn link(&self, name: &str, target: &str) -> Result<String> {
        let path = self.top.join(name);
        match (fs::read_link(&path), path.symlink_metadata()) {
            (Ok(old), _) if old == Path::new(target) => return Ok(format!("Kept {name}")),
            (_, Ok(_)) => {
                return Ok(format!("Kept {name}, which is your own; see .agents/commands"));
            }
            _ => {}
        }
        let path = self.resolve_in_checkout(name)?;
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| symlink(target, &path)).map_err(|why| cannot("create", name, &why))?;
        Ok(format!("Linked {name} to .agents/commands"))
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.resolve_in_checkout(name)?) {
            Err(why) if why.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|why| cannot("read", name, &why)),
        }
    }

    /// Replaces a file in one step.
    pub(super) fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.resolve_in_checkout(name)?;
        let write = || {
            let folder = path.parent().unwrap_or(self.top);
            fs::create_dir_all(folder)?;
            let mode = fs::metadata(&path).map(|old| old.permissions());
            let mode = mode.unwrap_or(Permissions::from_mode(0o666));
            let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.persist(&path).map(drop).map_err(|failed| failed.error)
        };
        write().map_err(|why| cannot("write", name, &why))
    }

    /// Resolves a name, following links. A repository's links must not steer a write out of the checkout.
    fn resolve_in_checkout(&self, name: &str) -> Result<PathBuf> {
        let mut path = self.top.to_owned();
        for part in name.split('/') {
            path.push(part);
            if path.is_symlink() {
                let leads_to = fs::canonicalize(&path).ok().filter(|real| {
                    real.starts_with(self.top) && !real.starts_with(self.top.join(".git"))
                });
                path = leads_to.ok_or_else(|| {
                    Error::new(
                        ErrorKind::Invalid,
                        format!("a link leads {name} out of the checkout"),
                    )
                    .with_hint("remove the link, or pass --no-agents")
                })?;
            }
        }
        Ok(path)
    }
}

fn cannot(act: &str, name: &str, why: &io::Error) -> Error {
    Error::new(ErrorKind::Host, format!("cannot {act} {name}: {why}"))
}
