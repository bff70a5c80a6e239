//! List prices, for providers that name no cost.

use praetor_turn::{Price, Prices};

/// Dollars for a million tokens: input, input from a cache, output.
const LISTED: &[(&str, f64, f64, f64)] = &[
    ("claude-fable-5-1", 10.0, 0.25, 50.0),
    ("claude-fable-5", 10.0, 1.0, 50.0),
    ("claude-opus-5-5", 4.0, 0.2, 20.0),
    ("claude-opus-5", 5.0, 0.5, 25.0),
    ("claude-opus-4-8", 5.0, 0.5, 25.0),
    ("claude-opus-4-7", 5.0, 0.5, 25.0),
    ("claude-opus-4-6", 5.0, 0.5, 25.0),
    ("claude-opus-4-5", 5.0, 0.5, 25.0),
    ("claude-sonnet-5-5", 2.0, 0.1, 10.0),
    ("claude-sonnet-5", 2.0, 0.2, 10.0),
    ("claude-sonnet-4-6", 3.0, 0.3, 15.0),
    ("claude-sonnet-4-5", 3.0, 0.3, 15.0),
    ("claude-haiku-4-5", 1.0, 0.1, 5.0),
    ("gpt-6-astra", 10.0, 1.0, 50.0),
    ("gpt-6.1-sol", 2.0, 0.1, 10.0),
    ("gpt-6.1-terra", 1.0, 0.05, 5.0),
    ("gpt-6-luna", 0.1, 0.01, 0.5),
    ("gpt-5.6-sol", 4.0, 0.4, 20.0),
    ("gpt-5.5", 5.0, 0.5, 30.0),
    ("gpt-5.4", 2.5, 0.25, 15.0),
    ("gpt-5.4-mini", 0.75, 0.075, 4.5),
    ("gpt-5", 1.25, 0.125, 10.0),
    ("gpt-5-mini", 0.25, 0.025, 2.0),
    ("gpt-4.1", 2.0, 0.5, 8.0),
    ("gpt-4o-mini", 0.15, 0.075, 0.6),
    // No rate for its cache could be confirmed, so it gets no discount.
    ("gemini-3.5-flash", 1.5, 1.5, 9.0),
    ("gemini-2.5-pro", 1.25, 0.125, 10.0),
    ("gemini-2.5-flash", 0.3, 0.03, 2.5),
];

/// The list prices of some of Anthropic's, OpenAI's and Google's models, as published between
/// March and November 2026.
///
/// They are the standard rates. What a provider adds for a long context, for speed or for writing
/// to a cache is left out, so a cost that comes from here can be too low.
///
/// ```
/// use praetor_turn::{Usage, Usd};
///
/// let (prices, usage) = (praetor_agents::prices(), Usage::tokens(1_000_000, 0));
/// assert_eq!(prices.cost("claude-haiku-4-5-20251001", usage), Some(Usd::from_dollars(1.0)));
/// assert_eq!(prices.cost("some-other-model", usage), None);
/// ```
pub fn prices() -> Prices {
    LISTED.iter().fold(Prices::default(), |prices, &(model, input, cached, output)| {
        prices.with(model, Price::new(input, output).cached(cached))
    })
}
