//! Keeps a brokered route from becoming a way out of the sandbox.
//!
//! Anything in the sandbox can use the route, and providers will search the web, fetch URLs and
//! call MCP servers for whoever asks.

use std::collections::HashSet;
use std::fmt;
use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind, Inspector, Observer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use tokio::sync::watch;

/// The kinds of tool that the caller runs itself, in either wire format.
const CLIENT_TOOLS: &[&str] = &["custom", "function", "namespace", "local_shell", "apply_patch"];
/// How the kinds that the provider runs begin, should one be declared outside a `tools` list.
const HOSTED: &[&str] = &["web_search", "web_fetch", "code_execution", "code_interpreter", "mcp"];
/// Top-level fields that bring in servers, or tools that were set up elsewhere.
const REMOTE_FIELDS: &[&str] = &["mcp_servers", "container", "prompt", "web_search_options"];
/// Fields that hold a JSON Schema, in which any name may occur.
const SCHEMAS: &[&str] = &["input_schema", "output_schema", "parameters", "schema"];
/// The longest pause that a program is left to sit out by itself.
const SHORT_WAIT: Duration = Duration::from_secs(60);

/// Vets requests in the Anthropic Messages and OpenAI Responses formats.
#[derive(Clone, Default)]
pub(crate) struct Guard {
    /// When the provider takes requests again, if its last answer was that they are too many.
    resets_at: watch::Sender<Option<SystemTime>>,
}

impl Guard {
    /// Runs `work`, but gives up when the provider asks for a long pause, which a program would
    /// spend holding its session.
    pub(crate) async fn watch<T>(
        &self,
        work: impl Future<Output = Result<T, AgentError>>,
    ) -> Result<T, AgentError> {
        let mut resets_at = self.resets_at.subscribe();
        let far = |at: &Option<SystemTime>| *at > SystemTime::now().checked_add(SHORT_WAIT);
        let mut outcome = tokio::select! {
            outcome = work => outcome,
            _ = resets_at.wait_for(far) => {
                Err(AgentError::new(ErrorKind::RateLimit, "the provider's rate limit is reached"))
            }
        };
        if let Err(error @ AgentError { kind: ErrorKind::RateLimit, .. }) = &mut outcome {
            error.resets_at = error.resets_at.or(*self.resets_at.borrow());
        }
        outcome
    }
}

impl Inspector for Guard {
    fn request(&self, _: &str, body: &[u8]) -> Result<Option<Box<dyn Observer>>, String> {
        let unreadable = |error| format!("the request is not a plain JSON object: {error}");
        serde_json::from_slice::<UniqueKeys>(body).map_err(unreadable)?;
        let request: Map<String, Value> = serde_json::from_slice(body).map_err(unreadable)?;
        vet_request(&request)
            .map_err(|what| format!("{what} would reach the network from outside the sandbox"))?;
        Ok(Some(Box::new(self.clone())))
    }
}

impl Observer for Guard {
    fn status(&mut self, status: u16, headers: &[(String, String)]) {
        let header = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("retry-after"));
        let seconds = header.filter(|_| status == 429).and_then(|(_, value)| value.parse().ok());
        let time =
            seconds.and_then(|wait| SystemTime::now().checked_add(Duration::from_secs(wait)));
        self.resets_at.send_replace(time);
    }

    fn chunk(&mut self, _: &[u8]) {}
}

fn vet_request(request: &Map<String, Value>) -> Result<(), String> {
    let used = |name: &&&str| request.get(**name).is_some_and(|value| !value.is_null());
    if let Some(name) = REMOTE_FIELDS.iter().find(used) {
        return Err(format!("the field `{name}`"));
    }
    // These models browse without being given a tool.
    let model = request.get("model").and_then(Value::as_str).unwrap_or_default();
    if model.contains("-search") || model.contains("deep-research") || model.contains(":online") {
        return Err(format!("the model `{model}`"));
    }
    vet_object(request)
}

fn vet(value: &Value) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter().try_for_each(vet),
        Value::Object(object) => vet_object(object),
        _ => Ok(()),
    }
}

fn vet_object(object: &Map<String, Value>) -> Result<(), String> {
    let kind = object.get("type").and_then(Value::as_str).unwrap_or_default();
    if HOSTED.iter().any(|prefix| kind.starts_with(prefix)) {
        return Err(format!("the hosted tool `{kind}`"));
    }
    for (key, value) in object {
        // A past call's arguments are the model's own words, which the provider does not act on.
        let arguments = matches!((kind, &**key), ("tool_use", "input") | (_, "arguments"));
        if arguments || SCHEMAS.contains(&&**key) {
            continue;
        }
        if key == "tools" {
            value.as_array().into_iter().flatten().try_for_each(vet_tool)?;
        }
        let link = value.as_str().is_some_and(|text| !text.starts_with("data:"));
        if link && (key == "url" || key.ends_with("_url") || key == "file_id") {
            return Err(format!("the link in `{key}`"));
        }
        vet(value)?;
    }
    Ok(())
}

fn vet_tool(tool: &Value) -> Result<(), String> {
    match tool["type"].as_str() {
        Some("tool_search") if tool["execution"] == "client" => Ok(()),
        Some(kind) if !CLIENT_TOOLS.contains(&kind) => Err(format!("the hosted tool `{kind}`")),
        _ => Ok(()),
    }
}

/// Any JSON in which no object repeats a key. Of two, the provider might read the one not vetted.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($scalar:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_str(&str));
    accept!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, Self)) = entries.next_entry::<String, Self>()? {
            if let Some(key) = seen.replace(key) {
                return Err(A::Error::custom(format!("`{key}` occurs twice")));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(body: &str) -> Option<String> {
        Guard::default().request("/", body.as_bytes()).err()
    }

    #[test]
    fn ways_to_the_network_are_refused() {
        for (body, reason) in [
            (r#"{"tools":[{"type":"web_search_20250305"}]}"#, "web_search_20250305"),
            (r#"{"tools":[{"type":"not_invented_yet"}]}"#, "not_invented_yet"),
            (r#"{"tools":[{"type":"tool_search"}]}"#, "tool_search"),
            (r#"{"input":[{"tools":[{"type":"namespace","tools":[{"type":"shell"}]}]}]}"#, "shell"),
            (r#"{"tool_choice":{"type":"web_search_preview"}}"#, "web_search_preview"),
            (r#"{"mcp_servers":[]}"#, "mcp_servers"),
            (r#"{"prompt":{"id":"stored"}}"#, "prompt"),
            (r#"{"model":"some-search-preview"}"#, "model"),
            (r#"{"messages":[{"content":[{"source":{"url":"https://a.invalid"}}]}]}"#, "`url`"),
            (r#"{"input":[{"content":[{"image_url":"https://a.invalid"}]}]}"#, "image_url"),
            (r#"{"input":[{"content":[{"file_url":"https://a.invalid"}]}]}"#, "file_url"),
            (r#"{"tools":[{"type":"web_search"}],"tools":[]}"#, "twice"),
            ("\u{1f}compressed", "not a plain JSON object"),
            ("[]", "not a plain JSON object"),
        ] {
            assert!(refusal(body).is_some_and(|said| said.contains(reason)), "{body}");
        }
    }

    #[test]
    fn talking_about_urls_is_allowed() {
        for body in [
            r#"{"tools":[{"name":"get","input_schema":{"url":"x","type":"mcp"}}],"n":[1,-1,0.5]}"#,
            r#"{"tools":[{"type":"tool_search","execution":"client"}],"container":null}"#,
            r#"{"messages":[{"content":[{"type":"tool_use","input":{"url":"http://a"}}]}]}"#,
            r#"{"input":[{"content":[{"image_url":"data:image/png;base64,AA"}]}],"stream":true}"#,
        ] {
            assert_eq!(refusal(body), None, "{body}");
        }
    }

    #[tokio::test]
    async fn a_long_pause_ends_the_wait_and_says_until_when() {
        let guard = Guard::default();
        guard.clone().status(429, &[("Retry-After".into(), "3600".into())]);
        let error = guard.watch(std::future::pending::<Result<(), _>>()).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::RateLimit);
        assert!(error.resets_at > Some(SystemTime::now() + Duration::from_secs(3000)));
    }
}
