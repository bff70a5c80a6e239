//! Amazon Bedrock's stream, in which each event of the model is wrapped in a binary frame.
//!
//! A frame holds its own length and that of its headers, a checksum, the headers, a JSON payload
//! and another checksum. The checksums are left to the program.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub(super) const CONTENT_TYPE: &str = "application/vnd.amazon.eventstream";

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;
/// The format allows no longer frame.
const MAX_FRAME_BYTES: usize = 25 << 20;

/// The status that each exception would have had before the stream began. Any other is a 500.
const EXCEPTIONS: &[(&str, u16)] =
    &[("throttlingexception", 429), ("validationexception", 400), ("accessdeniedexception", 403)];

#[derive(Default)]
pub(super) struct Frames {
    unread: Vec<u8>,
    /// Whether something arrived that is no frame, after which nothing can be read.
    is_broken: bool,
}

impl Frames {
    /// Returns the events that `bytes` complete.
    pub(super) fn add(&mut self, bytes: &[u8]) -> Vec<Value> {
        let (mut events, mut start) = (Vec::new(), 0);
        if !self.is_broken {
            self.unread.extend_from_slice(bytes);
        }
        while let Some(&[a, b, c, d, e, f, g, h]) = self.unread[start..].first_chunk::<8>() {
            let length = u32::from_be_bytes([a, b, c, d]) as usize;
            let header_bytes = u32::from_be_bytes([e, f, g, h]) as usize;
            let least = header_bytes.saturating_add(PRELUDE_BYTES + CHECKSUM_BYTES);
            if !(least..=MAX_FRAME_BYTES).contains(&length) {
                (self.is_broken, start) = (true, self.unread.len());
            } else if let Some(frame) = self.unread[start..].get(..length) {
                let content = &frame[PRELUDE_BYTES..length - CHECKSUM_BYTES];
                let (headers, payload) = content.split_at(header_bytes);
                events.extend(event(headers, payload));
                start += length;
            } else {
                break;
            }
        }
        self.unread.drain(..start);
        events
    }
}

fn event(headers: &[u8], payload: &[u8]) -> Option<Value> {
    let payload: Value = serde_json::from_slice(payload).unwrap_or_default();
    if let Some(encoded) = payload["bytes"].as_str() {
        return serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok();
    }
    let headers = String::from_utf8_lossy(headers).to_lowercase();
    let known = EXCEPTIONS.iter().find(|(name, _)| headers.contains(name));
    let message = payload["message"].as_str().unwrap_or("an exception");
    let error = json!({ "code": known.map_or(500, |(_, status)| *status), "message": message });
    (headers.contains(":exception-type") || headers.contains(":error-code"))
        .then(|| json!({ "error": error }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(headers: &str, payload: &Value) -> Vec<u8> {
        let content = format!("{headers}{payload}");
        let lengths = [content.len() + 16, headers.len(), 0].map(|it| (it as u32).to_be_bytes());
        [lengths.as_flattened(), content.as_bytes(), &[0; 4]].concat()
    }

    #[test]
    fn events_and_exceptions_are_read_however_the_stream_is_cut_up() {
        let stream = [
            frame("chunk", &json!({ "bytes": BASE64_STANDARD.encode(r#"{"type":"ping"}"#) })),
            frame("other", &json!({})),
            frame(":exception-type throttlingException", &json!({ "message": "slow" })),
        ]
        .concat();
        for size in 1..=stream.len() {
            let mut frames = Frames::default();
            let events: Vec<_> = stream.chunks(size).flat_map(|part| frames.add(part)).collect();
            let error = json!({ "error": { "code": 429, "message": "slow" } });
            assert_eq!(events, [json!({ "type": "ping" }), error]);
        }
    }

    #[test]
    fn what_is_no_frame_is_not_kept() {
        for junk in [&[0; 20][..], &[255; 20], &[0, 0, 0, 20, 0, 0, 0, 5], b"data: {}\n\n"] {
            let mut frames = Frames::default();
            assert!(frames.add(junk).is_empty() && frames.add(junk).is_empty());
            assert!(frames.unread.is_empty());
        }
    }
}
