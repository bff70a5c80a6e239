//! A model's thoughts, which many servers must be sent again, in the fields in which they came.

use serde_json::{Map, Value, json};

use super::adjustments::Adjustments;
use crate::json::{items, text};

/// Fields that stream plain text: DeepSeek's, vLLM's and Ollama's.
const TEXT_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "thinking"];
/// OpenRouter's list of passages, which may be signed or encrypted.
pub(super) const DETAILS: &str = "reasoning_details";
/// Where Gemini puts a signature, on a message or on one of its calls.
pub(super) const EXTRA: &str = "extra_content";
/// What Gemini takes as the signature of a call that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

/// The thoughts of one reply, as far as they have come.
#[derive(Default)]
pub(super) struct Thoughts {
    fields: Map<String, Value>,
    details: Vec<Value>,
}

impl Thoughts {
    pub(super) fn add(&mut self, delta: &Value) {
        for name in TEXT_FIELDS {
            // DeepSeek wants its field back even if it is empty.
            let part = delta[name].as_str().filter(|it| !it.is_empty() || name == TEXT_FIELDS[0]);
            if let Some(part) = part
                && let Value::String(so_far) = self.fields.entry(name).or_insert("".into())
            {
                *so_far += part;
            }
        }
        if delta[EXTRA].is_object() {
            self.fields.insert(EXTRA.into(), delta[EXTRA].clone());
        }
        for detail in items(&delta[DETAILS]) {
            self.add_detail(detail);
        }
    }

    /// A passage comes in pieces, the last of which holds the signature of the whole.
    fn add_detail(&mut self, detail: &Value) {
        let is_same = |last: &&mut Value| {
            ["type", "index"].iter().all(|key| last[key] == detail[key])
                && matches!(text(&detail["type"]), "reasoning.text" | "reasoning.summary")
                && text(&last["signature"]).is_empty()
        };
        let Some(last) = self.details.last_mut().filter(is_same) else {
            return self.details.push(detail.clone());
        };
        for (key, value) in detail.as_object().into_iter().flatten() {
            match (&mut last[key], key.as_str()) {
                (Value::String(so_far), "text" | "summary") => *so_far += text(value),
                (field, _) if !value.is_null() => *field = value.clone(),
                _ => {}
            }
        }
    }

    /// How many bytes the model thought. Servers repeat the same words in several fields.
    pub(super) fn bytes(&self) -> usize {
        let in_details = self.details.iter().map(|detail| text(&detail["text"]).len()).sum();
        self.fields.values().map(|field| text(field).len()).fold(in_details, usize::max)
    }

    /// What to store, if anything. `calls` holds each call's [`EXTRA`] under its id.
    pub(super) fn finish(mut self, calls: Map<String, Value>) -> Option<Value> {
        if !self.details.is_empty() {
            // OpenRouter's `reasoning` only repeats the text of these.
            self.fields.remove("reasoning");
            self.fields.insert(DETAILS.into(), self.details.into());
        }
        let is_empty = self.fields.is_empty() && calls.is_empty();
        (!is_empty).then(|| json!({ "message": self.fields, "calls": calls }))
    }
}

/// Puts what [`Thoughts::finish`] gave back into the model's message.
pub(super) fn restore(message: &mut Value, stored: &Value, adjustments: &Adjustments) {
    if adjustments.omits_reasoning {
        return;
    }
    if adjustments.fills_reasoning {
        // Some servers take an empty one for a missing one.
        message[TEXT_FIELDS[0]] = " ".into();
    }
    for (name, value) in stored["message"].as_object().into_iter().flatten() {
        message[name] = value.clone();
    }
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
    for (index, call) in calls.into_iter().flatten().enumerate() {
        if let Some(extra) = stored["calls"].get(text(&call["id"])) {
            call[EXTRA] = extra.clone();
        } else if adjustments.fills_signatures && index == 0 {
            call[EXTRA] = json!({ "google": { "thought_signature": NO_SIGNATURE } });
        }
    }
}
