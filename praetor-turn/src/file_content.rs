//! Tells text from images and from other binary files.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::{Image, ImageError};

/// How many characters decide whether a file is text. git looks at as many bytes.
const SAMPLE: usize = 8000;

/// What a model can be given of a file.
#[derive(Debug, PartialEq)]
pub enum FileContent {
    /// Text that was saved as UTF-8, UTF-16 or Latin-1, without its byte order mark.
    Text(String),
    /// An image, or the reason why the file can only be named.
    Binary(Result<Image, ImageError>),
}

impl FileContent {
    /// Decides by the contents, whatever the name ends in.
    pub fn of(name: &str, bytes: &[u8]) -> Self {
        text(bytes).map_or_else(|| Self::Binary(Image::new(name, bytes)), Self::Text)
    }
}

fn text(bytes: &[u8]) -> Option<String> {
    let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    let is_typed = |byte: u8| !is_control(byte.into());
    let encoding = marked.unwrap_or_else(|| match *bytes {
        [first, 0, ..] if is_typed(first) => UTF_16LE,
        [0, first, ..] if is_typed(first) => UTF_16BE,
        // One stray byte does not make the rest of a UTF-8 file Latin-1.
        _ if bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii()) => WINDOWS_1252,
        _ => UTF_8,
    });
    let (text, _, is_malformed) = encoding.decode(bytes);
    let is_utf16 = encoding == UTF_16LE || encoding == UTF_16BE;
    let sample: Vec<_> = text.chars().take(SAMPLE).collect();
    let is_odd = |c: &&char| is_control(**c) || is_utf16 && **c == char::REPLACEMENT_CHARACTER;
    let is_noisy = sample.iter().filter(is_odd).count() * 50 > sample.len();
    let is_binary = sample.contains(&'\0')
        // A PDF can begin with pages of plain ASCII.
        || bytes.starts_with(b"%PDF-")
        || is_utf16 && marked.is_none() && is_malformed
        || is_noisy && (is_malformed || str::from_utf8(bytes).is_err());
    (!is_binary).then(|| text.into_owned())
}

/// Whether this is a control character that neither editors nor terminals put in text.
fn is_control(c: char) -> bool {
    c < ' ' && !matches!(c, '\x07'..='\r' | '\x1b')
}
