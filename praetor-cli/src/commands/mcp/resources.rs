//! Resources, each of which is a read-only tool's answer.

use praetor_core::ErrorKind;
use rmcp::ErrorData;
use rmcp::model::{ReadResourceResult, Resource, ResourceContents, ResourceTemplate};

use super::call::Call;
use super::general;
use super::plans::{self, Named};
use super::tool::{NoArguments, explain};

const JSON: &str = "application/json";

pub(super) fn listed() -> Vec<Resource> {
    let all = [
        ("plans", "The project's plans, each with its status"),
        ("config", "Every setting with its value and source"),
        ("agents", "Which agents can run here"),
    ];
    let resource = |(name, about): (&str, &str)| {
        Resource::new(format!("praetor://{name}"), name)
            .with_description(about)
            .with_mime_type(JSON)
    };
    all.map(resource).into()
}

pub(super) fn templates() -> Vec<ResourceTemplate> {
    let all = [("praetor://plans/{slug}", "plan"), ("praetor://plans/{slug}/state", "plan state")];
    all.map(|(uri, name)| ResourceTemplate::new(uri, name).with_mime_type(JSON)).into()
}

pub(super) async fn read(call: Call, uri: &str) -> Result<ReadResourceResult, ErrorData> {
    let parts: Vec<_> = uri.strip_prefix("praetor://").unwrap_or_default().split('/').collect();
    let answer = match parts[..] {
        ["plans"] => plans::list(call, NoArguments {}).await,
        ["plans", slug] => plans::show(call, Named { slug: slug.into() }).await,
        ["plans", slug, "state"] => plans::status(call, Named { slug: slug.into() }).await,
        ["config"] => general::config_show(call, NoArguments {}).await,
        ["agents"] => general::doctor(call, NoArguments {}).await,
        _ => return Err(ErrorData::resource_not_found(format!("unknown resource `{uri}`"), None)),
    };
    let answer = answer.map_err(|error| match error.kind() {
        ErrorKind::Usage => ErrorData::resource_not_found(explain(&error), None),
        _ => ErrorData::internal_error(explain(&error), None),
    })?;
    Ok(ReadResourceResult::new(vec![ResourceContents::text(answer.text, uri).with_mime_type(JSON)]))
}
