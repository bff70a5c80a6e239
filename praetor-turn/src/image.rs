//! Images that a model can be shown.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

// These four limits are the strictest among the large providers'.
/// The largest file, which is 5 MiB in Base64.
const MAX_BYTES: usize = (5 << 20) / 4 * 3;
const MAX_SIDE: usize = 8000;
const MAX_IN_REQUEST: usize = 20;
const MAX_BASE64_IN_REQUEST: usize = 16 << 20;

/// A PNG, JPEG, GIF or WebP image of a size that providers take.
///
/// It displays as a sentence that names it. Neither that nor `Debug` shows its data.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    name: String,
    media_type: String,
    width: usize,
    height: usize,
    base64: String,
}

/// Why a model cannot be shown a file. It displays as a sentence that names the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} is {what}, and is not shown")]
pub struct ImageError {
    name: String,
    what: String,
}

impl Image {
    /// The most that [`Image::size`] returns. Providers scale larger images down.
    #[doc(hidden)]
    pub const MAX_SIZE: usize = 6400;

    /// Takes the contents of a file. Only its header and its end are checked, and no pixel is
    /// decoded.
    pub fn new(name: impl Into<String>, bytes: &[u8]) -> Result<Self, ImageError> {
        let name = name.into();
        match inspect(bytes) {
            Ok((media_type, width, height)) => {
                let (media_type, base64) = (media_type.into(), BASE64_STANDARD.encode(bytes));
                Ok(Self { name, media_type, width, height, base64 })
            }
            Err(what) => Err(ImageError { name, what: what.into() }),
        }
    }

    /// Takes a file's contents in Base64, as MCP servers send them.
    pub fn from_base64(name: impl Into<String>, base64: &str) -> Result<Self, ImageError> {
        match BASE64_STANDARD.decode(base64.split_ascii_whitespace().collect::<String>()) {
            Ok(bytes) => Self::new(name, &bytes),
            Err(_) => Err(ImageError { name: name.into(), what: DAMAGED.into() }),
        }
    }

    /// What the model knows the image by, such as its path.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `image/png`, `image/jpeg`, `image/gif` or `image/webp`, whatever the name ends in.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The file's contents, in Base64.
    pub fn base64(&self) -> &str {
        &self.base64
    }

    /// The file's contents.
    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.base64).unwrap_or_default()
    }

    /// About how many bytes of text take as many tokens. Models count pixels, not the file's bytes.
    pub fn size(&self) -> usize {
        const PIXELS_PER_TOKEN: usize = 750;
        (self.width.saturating_mul(self.height) / PIXELS_PER_TOKEN * 4).clamp(400, Self::MAX_SIZE)
    }

    /// The line that a model gets in the image's place.
    #[doc(hidden)]
    pub fn absence(&self) -> String {
        format!("[the image {} is not shown]", self.name)
    }

    /// Whether providers take all of these in one request.
    #[doc(hidden)]
    pub fn fit_together<'a>(images: impl IntoIterator<Item = &'a Self>) -> bool {
        let lengths: Vec<_> = images.into_iter().map(|image| image.base64.len()).collect();
        lengths.len() <= MAX_IN_REQUEST && lengths.iter().sum::<usize>() <= MAX_BASE64_IN_REQUEST
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is an image of {} by {} pixels", self.name, self.width, self.height)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image").field(&self.to_string()).finish()
    }
}

const DAMAGED: &str = "a damaged image";

/// The media type, the width and the height, or else what the file is instead.
fn inspect(bytes: &[u8]) -> Result<(&'static str, usize, usize), &'static str> {
    let last = |mark: &[u8]| bytes.windows(mark.len()).rposition(|window| window == mark);
    let kind = imagesize::image_type(bytes);
    if kind.is_ok() && bytes.len() > MAX_BYTES {
        return Err("an image over the limit of 3.75 MiB");
    }
    let (media_type, is_whole) = match kind {
        Ok(ImageType::Png) => ("image/png", last(b"IEND\xae\x42\x60\x82").is_some()),
        // An end of image must follow a start of scan. Cameras append other data after it.
        Ok(ImageType::Jpeg) => {
            let scan = bytes.windows(2).position(|window| window == b"\xff\xda");
            ("image/jpeg", scan.is_some() && last(b"\xff\xd9") > scan)
        }
        Ok(ImageType::Gif) => ("image/gif", last(b"\0;").is_some()),
        Ok(ImageType::Webp) => {
            let stated =
                bytes.get(4..).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes);
            ("image/webp", stated.is_some_and(|it| u64::from(it) + 8 <= bytes.len() as u64))
        }
        _ => return Err("a binary file"),
    };
    match imagesize::blob_size(bytes) {
        Ok(size) if size.width.max(size.height) > MAX_SIDE => {
            Err("an image over the limit of 8,000 pixels a side")
        }
        Ok(size) if is_whole && size.width.min(size.height) > 0 => {
            Ok((media_type, size.width, size.height))
        }
        _ => Err(DAMAGED),
    }
}
