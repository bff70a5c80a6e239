//! Text as people save it and misspell it.

use std::borrow::Cow;
use std::path::Path;

use crate::base::{Cannot, Error, Result, files};

/// The most that a task file, a settings file or a prompt may hold.
pub(crate) const TEXT_LIMIT: u64 = 8 << 20;

/// How a file was saved, so that it can be saved the same way again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    fn detect(bytes: &[u8]) -> Self {
        match bytes {
            [0xff, 0xfe, ..] | [1..=255, 0, ..] => Self::Utf16Le,
            [0xfe, 0xff, ..] | [0, 1..=255, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    pub(crate) fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    /// The text up to the first fault, and whether that is all of it.
    fn decode(self, bytes: &[u8]) -> (String, bool) {
        let unit = match self {
            Self::Utf8 => {
                let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                return (valid.to_owned(), valid.len() == bytes.len());
            }
            Self::Utf16Le => u16::from_le_bytes,
            Self::Utf16Be => u16::from_be_bytes,
        };
        let units = bytes.as_chunks().0.iter().map(|&pair| unit(pair));
        let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
        let whole = text.encode_utf16().count() * 2 == bytes.len();
        (text, whole)
    }
}

/// Reads a text file exactly: a byte order mark and the line ends stay in the string.
pub(crate) fn read_exact(path: &Path) -> Result<(String, Encoding)> {
    let bytes = files::read_limited(path, TEXT_LIMIT).cannot_at("read", path)?;
    decode(&bytes, path)
}

/// Reads a text file as if it had been saved as plain UTF-8 with line feeds.
pub(crate) fn read(path: &Path) -> Result<String> {
    read_exact(path).map(|(text, _)| plain(&text).into_owned())
}

pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<(String, Encoding)> {
    let encoding = Encoding::detect(bytes);
    let (text, whole) = encoding.decode(bytes);
    match text.find('\0').or((!whole).then_some(text.len())) {
        None => Ok((text, encoding)),
        Some(fault) => Err(Error::invalid("this file is not UTF-8 or UTF-16 text")
            .at(path, position(&text, fault))
            .with_hint("save it as UTF-8")),
    }
}

/// Without a byte order mark, and with line feeds for line ends.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

/// The line and column, from 1, of a byte offset.
pub(crate) fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = plain(&text[..text.floor_char_boundary(offset)]);
    let line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, line.chars().count() + 1)
}

/// The candidate that `word` most likely misspells.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let fold = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    let word = fold(word);
    let distance = |candidate: &'a str| {
        let folded = fold(candidate);
        let allowed = if folded.len() < 6 { 1 } else { 2 };
        let distance = (folded.len().abs_diff(word.len()) <= allowed)
            .then(|| strsim::damerau_levenshtein(&word, &folded))?;
        (distance <= allowed).then_some((distance, candidate))
    };
    candidates.into_iter().filter_map(distance).min().map(|(_, candidate)| candidate)
}

/// A hint for a word that is not one of `choices`.
pub(crate) fn suggest(word: &str, choices: &[&str]) -> String {
    match nearest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("use one of: {}", choices.join(", ")),
    }
}

/// Names joined with commas, cut short when there are many.
pub(crate) fn enumerate(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(10).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_decodes_encodes_to_the_same_bytes(
            bytes in prop::collection::vec(prop::sample::select(&[0u8, 45, 97, 0xd8, 0xfe, 0xff][..]), 0..8),
        ) {
            if let Ok((text, encoding)) = decode(&bytes, Path::new("f")) {
                prop_assert_eq!(encoding.encode(&text), bytes);
            }
        }
    }
}
