//! A file that tells a later process whether a sandbox's processes can still touch its files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::{Error, token};

/// A path for a new marker. The name is fresh, so a warden that ends late removes only its own.
pub(crate) fn name_in(folder: &Path) -> Result<PathBuf, Error> {
    let folder = std::path::absolute(folder).map_err(Error::io("find the marker's folder"))?;
    Ok(folder.join(token::random::<8>()?))
}

/// Makes the marker, and locks it. The lock travels with the descriptor, so there is no instant at
/// which the host is dead and the warden does not hold it yet.
pub(crate) fn create(path: &Path) -> Result<File, Error> {
    let create = || {
        if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
            fs::create_dir_all(folder)?;
        }
        let file = File::create_new(path)?;
        file.lock().map(|()| file)
    };
    create().map_err(Error::io("mark the sandbox as running"))
}
