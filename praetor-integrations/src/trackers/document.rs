//! A tracker's file as the parsers see it, whichever editor saved it.

use std::ops::Range;
use std::path::Path;

use praetor_core::task_sources::{Listed, Listing, StatusUpdate, TextFile};
use praetor_core::{Error, ErrorKind, Result};

/// A file's text with line feeds for line ends, and with plain spaces in what leads each line: its
/// indentation, bullet and checkbox. Offsets are in that text, and map back to the file's own.
pub(super) struct Document {
    file: TextFile,
    /// See [`name`].
    pub(super) name: String,
    pub(super) text: String,
    /// After each character that changed its length, the offsets here and in the file.
    shifts: Vec<(usize, usize)>,
}

/// A path from the project's root, or the whole path if it is outside the project.
pub(super) fn name(root: &Path, path: &Path) -> String {
    let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
    if name.is_empty() { ".".into() } else { name.into_owned() }
}

impl Document {
    pub(super) fn read(root: &Path, path: &Path) -> Result<Self> {
        Ok(Self::new(TextFile::read(path)?, name(root, path)))
    }

    pub(super) fn new(file: TextFile, name: String) -> Self {
        let source = file.text();
        let (mut text, mut shifts) = (String::with_capacity(source.len()), Vec::new());
        let (mut copied, mut leads_line) = (0, true);
        for (at, character) in source.char_indices() {
            let (length, plain) = match character {
                '\r' if source[at..].starts_with("\r\n") => (2, "\n"),
                '\r' => (1, "\n"),
                '\u{feff}' | '\u{200b}' if leads_line => (3, ""),
                c if leads_line && !c.is_ascii() && c.is_whitespace() => (c.len_utf8(), " "),
                c => {
                    let is_text = || c == '"' || c.is_alphabetic() && !matches!(c, 'x' | 'X');
                    leads_line = c == '\n' || leads_line && !is_text();
                    continue;
                }
            };
            text.extend([&source[copied..at], plain]);
            (copied, leads_line) = (at + length, true);
            shifts.push((text.len(), copied));
        }
        text.push_str(&source[copied..]);
        Self { file, name, text, shifts }
    }

    pub(super) fn path(&self) -> &Path {
        self.file.path()
    }

    /// The range of the file's own text that a range of this text came from.
    pub(super) fn in_file(&self, range: Range<usize>) -> Range<usize> {
        let map = |offset| {
            let passed = &self.shifts[..self.shifts.partition_point(|(here, _)| *here <= offset)];
            passed.last().map_or(offset, |(here, there)| there + (offset - here))
        };
        map(range.start)..map(range.end)
    }

    pub(super) fn write(
        &self,
        update: &StatusUpdate,
        range: Range<usize>,
        with: &str,
    ) -> Result<()> {
        update.write_to(&self.file, self.in_file(range), with)
    }

    /// Adds the item that stands at an offset.
    pub(super) fn list(&self, listing: &mut Listing, listed: Listed, at: usize) {
        listing.push_at(listed, &self.file, self.in_file(at..at).start);
    }

    /// An error at an offset. It takes time in proportion to the offset.
    pub(super) fn invalid(&self, at: usize, message: impl Into<String>) -> Error {
        self.file.place(Error::new(ErrorKind::Invalid, message), self.in_file(at..at).start)
    }

    /// Each line without its end, and its offset.
    pub(super) fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.text.split('\n').scan(0, |next, line| {
            let start = *next;
            *next += line.len() + 1;
            Some((start, line))
        })
    }

    /// Fails at the first marker of a merge conflict, other than those that `is_example` excuses.
    pub(super) fn refuse_conflict(&self, is_example: impl Fn(usize) -> bool) -> Result<()> {
        let is_marker = |line: &str| {
            let rest = line.strip_prefix("<<<<<<<").or_else(|| line.strip_prefix(">>>>>>>"));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        match self.lines().find(|(at, line)| is_marker(line) && !is_example(*at)) {
            Some((at, _)) => Err(self
                .invalid(at, "this file has an unresolved merge conflict")
                .with_hint("resolve it, and remove the markers")),
            None => Ok(()),
        }
    }

    /// The YAML between the `---` lines at the top, and the offset of what follows them.
    pub(super) fn front_matter(&self) -> Option<(Range<usize>, usize)> {
        let mut lines = self.lines().skip_while(|(_, line)| line.trim().is_empty());
        let (opening, first) = lines.next().filter(|(_, line)| line.trim() == "---")?;
        let (closing, last) = lines.find(|(_, line)| matches!(line.trim_end(), "---" | "..."))?;
        Some((opening + first.len() + 1..closing, closing + last.len()))
    }
}
