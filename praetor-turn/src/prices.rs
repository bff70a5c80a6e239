//! What models cost.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Usage, Usd};

/// One model's prices, in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Price {
    input: f64,
    cached: f64,
    output: f64,
}

impl Price {
    /// Input from a cache costs as much as any other, unless [`Price::cached`] says otherwise.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, cached: input, output }
    }

    /// Sets the price of input that was read from a cache.
    pub const fn cached(self, cached: f64) -> Self {
        Self { cached, ..self }
    }
}

/// Prices by model name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Prices(Arc<BTreeMap<String, Price>>);

impl Prices {
    /// Adds or replaces a model's price.
    pub fn with(mut self, model: &str, price: Price) -> Self {
        Arc::make_mut(&mut self.0).insert(model.to_lowercase(), price);
        self
    }

    /// What `usage` costs, if the model is listed, as it is or without a date at its end and
    /// what a cloud adds. A name that merely starts like a listed one may be a far dearer model,
    /// and has no price.
    pub fn cost(&self, model: &str, usage: Usage) -> Option<Usd> {
        let given = model.to_lowercase();
        let model = without_cloud(&given);
        let is_date = |end: &str| {
            end.starts_with("-20")
                && end.len() > 8
                && end.chars().all(|c| c == '-' || c.is_ascii_digit())
        };
        let date = model.match_indices('-').find(|(at, _)| is_date(&model[*at..]));
        let price = self.0.get(&given).or(self.0.get(model));
        let price = price.or_else(|| self.0.get(&model[..date?.0]))?;
        let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens);
        let parts = [
            (fresh, price.input),
            (usage.cached_tokens, price.cached),
            (usage.output_tokens, price.output),
        ];
        Some(Usd::from_dollars(parts.iter().map(|(n, price)| *n as f64 * price).sum::<f64>() / 1e6))
    }
}

/// The maker's name for a model that Amazon Bedrock calls `eu.anthropic.NAME-v1:0`, or Vertex AI
/// `NAME@DATE`.
fn without_cloud(model: &str) -> &str {
    let at_bedrock = ["anthropic.", "openai."].iter().find_map(|maker| model.split_once(maker));
    match at_bedrock {
        Some((_, name)) => {
            name.trim_end_matches(":0").trim_end_matches("-v1").trim_end_matches("-v2")
        }
        None => model.split_once("@20").map_or(model, |(name, _)| name),
    }
}
