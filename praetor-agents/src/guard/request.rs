//! Keeps a brokered route from becoming a way out of the sandbox.
//!
//! Anything in the sandbox can use the route, and providers will search the web, fetch URLs and
//! call MCP servers for whoever asks.

use std::collections::HashSet;
use std::fmt;

use praetor_turn::Image;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, json};

use crate::Wire;

/// The kinds of tool that the caller runs itself, in all formats but Gemini's.
const CLIENT_TOOLS: &[&str] = &["custom", "function", "namespace", "local_shell", "apply_patch"];
/// Prefixes of the tool types that the provider runs, in case one is declared outside a `tools`
/// list.
const HOSTED: &[&str] = &["web_search", "web_fetch", "code_execution", "code_interpreter", "mcp"];
/// Top-level fields that bring in servers, or tools that were set up elsewhere.
const REMOTE_FIELDS: &[&str] = &[
    "mcp_servers",
    "container",
    "prompt",
    "web_search_options",
    "search_parameters",
    "enable_search",
    "plugins",
    "models",
    "preset",
];
/// Parts of the names of models that browse without being given a tool.
const BROWSING_MODELS: &[&str] = &["-search", "deep-research", ":online", "sonar", "@preset"];
/// Fields that hold a JSON Schema, in which any name may occur.
const SCHEMAS: &[&str] = &["input_schema", "output_schema", "parameters", "schema"];
/// The only kind of tool in a Gemini request that the caller runs itself, in both spellings.
const GEMINI_CLIENT_TOOLS: &[&str] = &["functionDeclarations", "function_declarations"];
/// Fields of a Gemini request that hold a schema, a past call or its result.
const GEMINI_DATA: &[&str] = &["args", "response", "responseschema", "responsejsonschema"];

/// What is known of a request that was allowed.
pub(super) struct RequestInfo {
    pub(super) model: Option<String>,
    /// Whether it offers tools. Programs offer none when they ask for a title, a summary or a
    /// route.
    pub(super) has_tools: bool,
    /// How many of its bytes are images' data, beyond the text that would cost as much.
    pub(super) image_excess: usize,
    /// Whether it only tries if a model is available, as Claude Code does with many at a cloud.
    pub(super) is_trial: bool,
}

/// Lets a request pass, or says why not.
pub(super) fn admit(wire: Wire, path: &str, body: &[u8]) -> Result<RequestInfo, String> {
    crate::json::check_size(body).map_err(|why| format!("the request is refused: {why}"))?;
    let unreadable = |error| format!("the request is not a plain JSON object: {error}");
    serde_json::from_slice::<UniqueKeys>(body).map_err(unreadable)?;
    let request: Map<String, Value> = serde_json::from_slice(body).map_err(unreadable)?;
    let model = match wire {
        Wire::Gemini => path.rsplit('/').next().and_then(|last| last.split(':').next()),
        _ => in_cloud_path(path).or(request.get("model").and_then(Value::as_str)),
    };
    // Other makers' models are behind the same path, in formats that are not vetted.
    if path.starts_with("/model/") && !request.contains_key("anthropic_version") {
        return Err("the request is not in Anthropic's format".into());
    }
    vet_request(wire, model.unwrap_or_default(), &request)
        .map_err(|what| format!("{what} would reach the network from outside the sandbox"))?;
    let mut tools = request.get("tools").and_then(Value::as_array).into_iter().flatten();
    let has_tools = tools.any(|tool| tool["functionDeclarations"] != json!([]));
    let is_trial = !has_tools && request.get("max_tokens").is_some_and(|most| *most == 1);
    let image_excess = request.values().map(image_excess).sum();
    Ok(RequestInfo { model: model.map(str::to_owned), has_tools, image_excess, is_trial })
}

fn image_excess(value: &Value) -> usize {
    let excess = |data: &str| data.len().saturating_sub(Image::MAX_SIZE);
    let is_image = |key| value[key].as_str().is_some_and(|kind| kind.starts_with("image/"));
    match value {
        Value::String(url) if url.starts_with("data:image/") => excess(url),
        Value::Object(_) if ["media_type", "mimeType"].into_iter().any(is_image) => {
            excess(crate::json::text(&value["data"]))
        }
        Value::Object(fields) => fields.values().map(image_excess).sum(),
        Value::Array(items) => items.iter().map(image_excess).sum(),
        _ => 0,
    }
}

/// The model that a path of Amazon Bedrock or of Vertex AI names.
fn in_cloud_path(path: &str) -> Option<&str> {
    let bedrock = path.strip_prefix("/model/").and_then(|rest| rest.split_once('/'));
    let vertex = || path.split_once("/anthropic/models/")?.1.rsplit_once(':');
    bedrock.or_else(vertex).map(|(model, _)| model)
}

fn vet_request(wire: Wire, model: &str, request: &Map<String, Value>) -> Result<(), String> {
    let used = |name: &&&str| request.get(**name).is_some_and(|value| !value.is_null());
    if let Some(name) = REMOTE_FIELDS.iter().find(used) {
        return Err(format!("the field `{name}`"));
    }
    if BROWSING_MODELS.iter().any(|part| model.contains(part)) {
        return Err(format!("the model `{model}`"));
    }
    match wire {
        Wire::Gemini => request.iter().try_for_each(vet_gemini_field),
        _ => vet_object(request),
    }
}

/// The format takes `file_uri` for `fileUri`, and one item in place of a list.
fn vet_gemini_field((key, value): (&String, &Value)) -> Result<(), String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let mut fields = items.iter().filter_map(Value::as_object).flatten();
    match &*key.replace('_', "").to_lowercase() {
        name if GEMINI_DATA.contains(&name) => Ok(()),
        _ if items.iter().any(Value::is_array) => Err(format!("the nested list in `{key}`")),
        "tools" => match fields.find(|(kind, _)| !GEMINI_CLIENT_TOOLS.contains(&kind.as_str())) {
            Some((kind, _)) => Err(format!("the hosted tool `{kind}`")),
            None => Ok(()),
        },
        "fileuri" | "cachedcontent" => Err(format!("the link in `{key}`")),
        _ => fields.try_for_each(vet_gemini_field),
    }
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
        // This field takes bare Base64 too.
        if key == "file_data" && link && value.as_str().is_some_and(|text| text.contains(':')) {
            return Err(format!("the link in `{key}`"));
        }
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

/// Any JSON in which no object repeats a key. With a repeated key, the provider might read the
/// value that was not vetted.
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
        admit(Wire::Responses, "/", body.as_bytes()).err()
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
            (r#"{"tools":[{"type":"builtin_function"}]}"#, "builtin_function"),
            (r#"{"plugins":[{"id":"web"}]}"#, "plugins"),
            (r#"{"messages":[{"file":{"file_data":"https://a.invalid"}}]}"#, "file_data"),
            (r#"{"prompt":{"id":"stored"}}"#, "prompt"),
            (r#"{"model":"some-search-preview"}"#, "model"),
            (r#"{"messages":[{"content":[{"source":{"url":"https://a.invalid"}}]}]}"#, "`url`"),
            (r#"{"input":[{"content":[{"image_url":"https://a.invalid"}]}]}"#, "image_url"),
            (r#"{"input":[{"content":[{"file_url":"https://a.invalid"}]}]}"#, "file_url"),
            (r#"{"tools":[{"type":"web_search"}],"tools":[]}"#, "twice"),
            ("\u{1f}compressed", "not a plain JSON object"),
            ("[]", "not a plain JSON object"),
            (&format!(r#"{{"n":[{}0]}}"#, "0,".repeat(1_000_000)), "limit of 1000000"),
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

    #[test]
    fn gemini_may_declare_functions_and_nothing_else() {
        let ask = |body: &str| admit(Wire::Gemini, "/v1beta/models/m:x", body.as_bytes());
        for (body, reason) in [
            (r#"{"tools":[{"googleSearch":{}}]}"#, "googleSearch"),
            (r#"{"tools":[{"functionDeclarations":[],"url_context":{}}]}"#, "url_context"),
            (r#"{"tools":{"codeExecution":{}}}"#, "codeExecution"),
            (r#"{"tools":[[{"googleMaps":{}}]]}"#, "nested"),
            (r#"{"generateContentRequest":{"tools":[{"notInventedYet":{}}]}}"#, "notInventedYet"),
            (r#"{"contents":[{"parts":[{"file_data":{"file_uri":"x"}}]}]}"#, "file_uri"),
            (r#"{"cachedContent":"stored"}"#, "cachedContent"),
        ] {
            assert!(ask(body).is_err_and(|said| said.contains(reason)), "{body}");
        }
        let info = ask(r#"{
            "tools": [{"functionDeclarations": [{"parameters": {"fileUri": {}}}]}],
            "contents": [{"parts": [{"functionCall": {"args": {"tools": [{"a": [[1]]}]}}}]}]
        }"#);
        assert!(info.is_ok_and(|info| info.has_tools && info.model.as_deref() == Some("m")));
    }
}
