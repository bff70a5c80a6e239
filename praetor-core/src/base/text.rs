//! Reading text files in any supported encoding, and suggestions for misspelt words.

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::{DecoderResult, UTF_8, UTF_16BE, UTF_16LE};

use crate::base::{Cannot, Error, Result, files};

/// The most that a task file, a settings file or a prompt may hold.
pub(crate) const TEXT_LIMIT: u64 = 8 << 20;

/// How a file was saved, so that it can be saved the same way again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Encoding(&'static encoding_rs::Encoding);

impl Encoding {
    /// The encoding that the byte order mark names. Without a mark, a zero in the first two bytes
    /// means UTF-16, since UTF-8 text has none.
    fn of(bytes: &[u8]) -> Self {
        Self(match (encoding_rs::Encoding::for_bom(bytes), bytes) {
            (Some((named, _)), _) => named,
            (None, [1..=255, 0, ..]) => UTF_16LE,
            (None, [0, 1..=255, ..]) => UTF_16BE,
            (None, _) => UTF_8,
        })
    }

    /// The inverse of [`decode`]. encoding_rs has no encoder for UTF-16.
    pub(crate) fn encode(self, text: &str) -> Vec<u8> {
        if self.0 == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.0 == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into()
        }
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

/// Decodes UTF-8 or UTF-16, keeping any byte order mark. The error points at the first invalid
/// sequence or NUL.
pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<(String, Encoding)> {
    let encoding = Encoding::of(bytes);
    let mut decoder = encoding.0.new_decoder_without_bom_handling();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.unwrap_or_default());
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    match text.find('\0').or((result != DecoderResult::InputEmpty).then_some(text.len())) {
        None => Ok((text, encoding)),
        Some(fault) => Err(Error::invalid("this file is not UTF-8 or UTF-16 text")
            .at(path, position(&text, fault))
            .with_hint("save it as UTF-8")),
    }
}

/// The text without a byte order mark, and with line feeds for line ends.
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

/// The text as one word of a shell command. A leading `~/` stays bare.
pub(crate) fn shell_word(text: &str) -> String {
    let (home, rest) = text.strip_prefix("~/").map_or(("", text), |rest| ("~/", rest));
    format!("{home}{}", shlex::try_quote(rest).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn utf_16_reads_with_or_without_a_byte_order_mark() {
        for text in ["a語😀\r\n", "\u{feff}語a"] {
            for encoding in [UTF_8, UTF_16LE, UTF_16BE].map(Encoding) {
                let decoded = decode(&encoding.encode(text), Path::new("f")).unwrap();
                assert_eq!(decoded, (text.into(), encoding));
            }
        }
    }

    #[test]
    fn an_error_points_at_the_first_invalid_character() {
        let inputs: [&[u8]; 4] =
            [b"\xef\xbf\xbd\nb\xe9c", b"a\nb\0", b"a\0\n\0b\0\0\xd8c\0", b"\0a\0\n\0bc"];
        for bytes in inputs {
            let error = decode(bytes, Path::new("f")).unwrap_err();
            assert_eq!(error.place().map(|at| (at.line, at.column)), Some((2, 2)), "{bytes:?}");
        }
    }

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
