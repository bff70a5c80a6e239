//! Amazon Bedrock's binary stream.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::http::Response;

const KIND: &str = "application/vnd.amazon.eventstream";

pub(super) fn stream(events: Vec<Value>) -> Response {
    let frames = events.iter().flat_map(|event| {
        let payload = json!({ "bytes": BASE64_STANDARD.encode(event.to_string()) });
        frame([(":message-type", "event"), (":event-type", "chunk")], &payload)
    });
    Response::binary(200, KIND, frames.collect::<Vec<_>>())
}

/// A stream that is accepted, and then holds only this exception.
pub(crate) fn exception(name: &str, message: &str) -> Response {
    let headers = [(":message-type", "exception"), (":exception-type", name)];
    Response::binary(200, KIND, frame(headers, &json!({ "message": message })))
}

fn frame(headers: [(&str, &str); 2], payload: &Value) -> Vec<u8> {
    const STRING: u8 = 7;
    let headers = headers.map(|(name, value)| {
        let start = [&[name.len() as u8], name.as_bytes(), &[STRING, 0, value.len() as u8]];
        [&start.concat(), value.as_bytes()].concat()
    });
    let (headers, payload) = (headers.concat(), payload.to_string());
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let prelude = with_checksum(lengths.map(|it| (it as u32).to_be_bytes()).concat());
    with_checksum([&prelude, &headers, payload.as_bytes()].concat())
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    let step = |crc: u32, _| (crc >> 1) ^ (0xEDB8_8320 * (crc & 1));
    let crc = bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), step));
    bytes.extend((!crc).to_be_bytes());
    bytes
}
