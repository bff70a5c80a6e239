//! What the events of one response say about its model, its tokens and its end.

use praetor_turn::{Usage, Usd};
use serde_json::Value;

use crate::Wire;

/// How far a response has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    #[default]
    Open,
    /// The model has said why it stopped. The count may yet follow.
    Answered,
    /// Nothing more follows.
    Closed,
}

#[derive(Debug, Default)]
pub(crate) struct ResponseSummary {
    pub(crate) model: Option<String>,
    pub(crate) progress: Progress,
    /// An error that the provider sent in place of the rest.
    pub(crate) error: Option<Value>,
    /// Running token totals, in the order of [`COUNT_POINTERS`]. An event may give any of them.
    counts: [Option<u64>; 5],
    cost: Option<Usd>,
}

/// JSON pointers to each format's counts: input, extra input, cached input, output and extra
/// output. `/` stands for a count that the format lacks.
const COUNT_POINTERS: [(Wire, [&str; 5]); 4] = [
    (
        Wire::Anthropic,
        [
            "/input_tokens",
            "/cache_creation_input_tokens",
            "/cache_read_input_tokens",
            "/output_tokens",
            "/",
        ],
    ),
    (
        Wire::Responses,
        ["/input_tokens", "/", "/input_tokens_details/cached_tokens", "/output_tokens", "/"],
    ),
    (
        Wire::Chat,
        ["/prompt_tokens", "/", "/prompt_tokens_details/cached_tokens", "/completion_tokens", "/"],
    ),
    (
        Wire::Gemini,
        [
            "/promptTokenCount",
            "/toolUsePromptTokenCount",
            "/cachedContentTokenCount",
            "/candidatesTokenCount",
            "/thoughtsTokenCount",
        ],
    ),
];

impl ResponseSummary {
    /// Adds an event of a stream, or a whole response.
    pub(crate) fn add(&mut self, wire: Wire, event: &Value) {
        let inner = ["message", "response"].map(|key| &event[key]);
        let body = inner.into_iter().find(|inner| inner.is_object()).unwrap_or(event);
        if let Some(model) = body["model"].as_str().or(body["modelVersion"].as_str()) {
            self.model = Some(model.to_owned()).filter(|model| !model.is_empty());
        }
        // Moonshot puts the count inside the choice.
        let places = [&body["usage"], &body["usageMetadata"], &body["choices"][0]["usage"]];
        if let Some(usage) = places.into_iter().find(|usage| usage.is_object()) {
            let pointers =
                COUNT_POINTERS.iter().filter(|(of, _)| *of == wire).flat_map(|(_, all)| all);
            for (count, pointer) in self.counts.iter_mut().zip(pointers) {
                *count = usage.pointer(pointer).and_then(Value::as_u64).max(*count);
            }
            if wire == Wire::Chat {
                self.add_other_chat_counts(usage);
            }
            self.cost = cost(usage).or(self.cost);
        }
        let kind = event["type"].as_str().unwrap_or_default();
        if !body["error"].is_null() || kind == "error" || kind == "response.failed" {
            let error = Some(&body["error"]).filter(|error| !error.is_null());
            self.error = Some(error.unwrap_or(event).clone());
        }
        let reasons = [
            &body["choices"][0]["finish_reason"],
            &body["candidates"][0]["finishReason"],
            &body["promptFeedback"]["blockReason"],
        ];
        let is_last = matches!(kind, "message_stop" | "response.completed" | "response.incomplete");
        if is_last || self.error.is_some() {
            self.progress = Progress::Closed;
        } else if reasons.iter().any(|reason| reason.as_str().is_some_and(|why| !why.is_empty())) {
            self.progress = self.progress.max(Progress::Answered);
        }
    }

    /// DeepSeek and Moonshot have their own names for cached tokens. Gemini and xAI count thoughts
    /// in the total but not in the output, and charge for them.
    fn add_other_chat_counts(&mut self, usage: &Value) {
        let [input, _, cached, output, thoughts] = &mut self.counts;
        let named = ["prompt_cache_hit_tokens", "cached_tokens"].map(|key| usage[key].as_u64());
        *cached = named.into_iter().fold(*cached, Option::max);
        if let (Some(total), Some(input), Some(output)) =
            (usage["total_tokens"].as_u64(), *input, *output)
        {
            *thoughts = Some(total.saturating_sub(input).saturating_sub(output));
        }
    }

    /// What the provider counted, if it has said.
    pub(crate) fn usage(&self, wire: Wire) -> Option<Usage> {
        self.counts.iter().flatten().next()?;
        let [input, more_input, cached, output, more_output] =
            self.counts.map(Option::unwrap_or_default);
        // Only this format leaves the cached part out of the input.
        let apart = if wire == Wire::Anthropic { cached } else { 0 };
        let input = input.saturating_add(more_input).saturating_add(apart);
        let usage = Usage::tokens(input, output.saturating_add(more_output)).with_cached(cached);
        Some(self.cost.map_or(usage, |cost| usage.with_cost(cost)))
    }
}

/// What a request cost in all, if the provider says. With the user's own key for the model's maker,
/// OpenRouter's `cost` is only its fee. Without such a key, that includes the upstream cost.
fn cost(usage: &Value) -> Option<Usd> {
    let (charged, upstream) = (&usage["cost"], &usage["cost_details"]["upstream_inference_cost"]);
    let dollars = match usage["is_byok"] == true {
        true => upstream.as_f64()? + charged.as_f64().unwrap_or_default(),
        false => charged.as_f64()?,
    };
    Some(Usd::from_dollars(dollars))
}
