//! The end of a task's log, for clients that cannot take all of it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use praetor_core::{Result, printable};

/// Returns how many bytes were skipped, and the last `limit` bytes as printable text.
/// With `before`, the log is taken to end at that byte.
pub(crate) fn read(path: &Path, before: Option<u64>, limit: u64) -> Result<(u64, String)> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Default::default()),
        opened => opened?,
    };
    let length = file.metadata()?.len().min(before.unwrap_or(u64::MAX));
    let (skipped, mut end) = (length.saturating_sub(limit), Vec::new());
    file.seek(SeekFrom::Start(skipped))?;
    file.take(length - skipped).read_to_end(&mut end)?;
    Ok((skipped, printable(&String::from_utf8_lossy(&end))))
}
