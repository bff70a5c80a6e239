//! A person's text file that praetor reads, and may change in one place.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::base::text::{self, Encoding};
use crate::base::{Cannot, Error, ErrorKind, Result, digest, files};

const LIMIT: u64 = 256 << 20;

/// A tracker's file, in UTF-8 or UTF-16, of at most 256 MiB. Clones share the text.
#[derive(Clone, Debug)]
pub struct TextFile {
    path: Arc<Path>,
    text: Arc<str>,
    encoding: Encoding,
}

impl TextFile {
    /// Reads a regular file. Bytes that are not text are an error with their place.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_bytes(path, &files::read_limited(path, LIMIT).cannot_at("read", path)?)
    }

    /// The file that `path` would be if it held these bytes.
    #[doc(hidden)]
    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self> {
        let (text, encoding) = text::decode(bytes, path)?;
        Ok(Self { path: path.into(), text: text.into(), encoding })
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its text exactly, with any byte order mark and its own line ends.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Gives an error the line and column of a byte offset in [`TextFile::text`]. It takes time in
    /// proportion to the offset.
    pub fn place(&self, error: Error, offset: usize) -> Error {
        error.at(&self.path, text::position(&self.text, offset))
    }

    /// Replaces a range of the text on disk, and returns the file's digests before and after.
    pub(crate) fn replace(&self, range: Range<usize>, with: &str) -> Result<[String; 2]> {
        let kept = self.text.get(..range.start).zip(self.text.get(range.end..));
        let (before, after) = kept.ok_or_else(|| Error::usage("the range is not in the file"))?;
        let changed = self.encoding.encode(&[before, with, after].concat());
        files::replace_if(&self.path, &changed, true, || {
            Self::read(&self.path).is_ok_and(|now| now.text == self.text)
        })?
        .then(|| [digest(&self.encoding.encode(&self.text)), digest(&changed)])
        .ok_or_else(|| {
            Error::new(ErrorKind::Busy, format!("{} is being edited", self.path.display()))
        })
    }
}
