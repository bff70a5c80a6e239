//! Gemini CLI at the Gemini API, behind a gateway, or at Vertex AI.

use std::path::{Path, PathBuf};

use praetor_turn::AgentError;

use super::{account, no_key, no_login};
use crate::Wire;
use crate::account::{
    Account, Choice, Files, Launch, Provider, Sources, Variables, parse_headers, refusal,
    vertex_url,
};
use crate::program::var;

const URL: &str = "GOOGLE_GEMINI_BASE_URL";
const VERTEX_URL: &str = "GOOGLE_VERTEX_BASE_URL";
const USE_VERTEX: &str = "GOOGLE_GENAI_USE_VERTEXAI";
const VERTEX_KEY: &str = "GOOGLE_API_KEY";
const VERTEX_TOKEN: &str = "CLOUDSDK_AUTH_ACCESS_TOKEN";
const API_VERSION: &str = "GOOGLE_GENAI_API_VERSION";
const MECHANISM: &str = "GEMINI_API_KEY_AUTH_MECHANISM";
const HEADERS: &str = "GEMINI_CLI_CUSTOM_HEADERS";
const SELECTED: &[&str] = &["security", "auth", "selectedType"];
const ENFORCED: &[&str] = &["security", "auth", "enforcedType"];

const SYSTEM_FOLDER: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/GeminiCli",
    false => "/etc/gemini-cli",
};

pub(crate) fn read(sources: Sources<'_>, _: Option<&str>) -> Result<Account, AgentError> {
    let home = sources.folder("GEMINI_CLI_HOME", "");
    let in_home = |name: &str| home.as_ref().map(|home| home.join(name));
    let system = |variable, name| {
        Some(var(sources.host, variable).map_or(Path::new(SYSTEM_FOLDER).join(name), PathBuf::from))
    };
    let paths = [
        system("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "system-defaults.json"),
        in_home(".gemini/settings.json"),
        system("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "settings.json"),
    ];
    let own = Files::read(paths.into_iter().flatten())?;
    let env_file = [".gemini/.env", ".env"].into_iter().filter_map(in_home).find(|it| it.is_file());
    let vars = Variables::new(Some(sources.host), &Files::read(env_file)?, &[]).host_first();

    let chosen = own.text(ENFORCED).or(own.text(SELECTED));
    let vertex_source = match chosen {
        Some((file, "vertex-ai")) => Some(file.display().to_string()),
        None if vars.is_on(USE_VERTEX) => Some(vars.source(USE_VERTEX)),
        _ => None,
    };
    let mut notices = Vec::new();
    let kind = chosen.map(|(_, kind)| kind);
    compare_with_project(sources, &vars, kind, vertex_source.is_some(), &mut notices)?;

    let mut with_key = match &vertex_source {
        Some(source) => vertex(&vars, source),
        None => gemini_api(&vars),
    };
    if let Ok((provider, launch)) = &mut with_key {
        provider.headers = headers(vars.get(HEADERS).unwrap_or_default());
        launch.removed.extend([HEADERS, VERTEX_TOKEN]);
        if let Some((file, "oauth-personal" | "compute-default-credentials" | "cloud-shell")) =
            chosen
        {
            let file = file.display();
            notices.push(format!("{file} has `gemini` use a Google account, and praetor does so only with `expose-login`"));
        }
    }
    let model = vars.get("GEMINI_MODEL").or(own.text(&["model", "name"]).map(|(_, name)| name));
    let mut account = Account { notices, ..account(with_key, model) };
    account.with_login = match vertex_source {
        Some(source) => Err(no_login("gemini", &source)),
        // The project decides which licence and terms a login works under.
        None => Ok(vars.select(&["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID"])),
    };
    Ok(account)
}

fn gemini_api(vars: &Variables<'_>) -> Result<(Provider, Launch), AgentError> {
    let key = vars.key("GEMINI_API_KEY").ok_or_else(|| no_key("gemini", "GEMINI_API_KEY"))?;
    let url = vars.get(URL).unwrap_or("https://generativelanguage.googleapis.com");
    let mut provider = Provider::new(Wire::Gemini, url, key);
    if let Some(version) = vars.plain(&[API_VERSION])? {
        provider = provider.at_paths(paths(version));
    }
    if vars.get(MECHANISM) == Some("bearer") {
        provider.key_headers = &["x-goog-api-key", "authorization"];
    }
    Ok((provider, vars.select(&[API_VERSION])))
}

fn vertex(vars: &Variables<'_>, source: &str) -> Result<(Provider, Launch), AgentError> {
    let project = vars.plain(&["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID"])?;
    let location = vars.plain(&["GOOGLE_CLOUD_LOCATION"])?;
    let version = vars.plain(&[API_VERSION])?.unwrap_or("v1beta1");
    let mut launch = Launch::default();
    let (key, key_headers, location, start): (_, &[_], _, _) =
        match (vars.key(VERTEX_KEY), vars.key(VERTEX_TOKEN), project.zip(location)) {
            (Some(key), ..) => {
                let location = location.filter(|it| matches!(*it, "us" | "eu"));
                (key, &["x-goog-api-key"], location.unwrap_or("global"), version.into())
            }
            (None, Some(token), Some((project, location))) => {
                launch.set(MECHANISM, "bearer");
                // With a key the program names no project, so the version has to carry it.
                let start = format!("{version}/projects/{project}/locations/{location}");
                (token, &["authorization"], location, start)
            }
            _ => {
                return Err(refusal(
                    format!(
                        "{source} sets `gemini` up for Vertex AI, and praetor has no key for that"
                    ),
                    format!(
                        "set {VERTEX_KEY}; or set GOOGLE_CLOUD_PROJECT, GOOGLE_CLOUD_LOCATION and, \
                         to what `gcloud auth print-access-token` prints, {VERTEX_TOKEN}"
                    ),
                ));
            }
        };
    launch.set("PRAETOR_GEMINI_AUTH", "vertex-ai");
    launch.set(VERTEX_KEY, "{key}");
    launch.set(VERTEX_URL, "{url}");
    launch.set(API_VERSION, &start);
    let url = vars.get(VERTEX_URL).map_or(vertex_url(location), String::from);
    let provider = Provider { key_headers, ..Provider::new(Wire::Gemini, &url, key) };
    Ok((provider.at_paths(paths(&format!("{start}/publishers/google"))), launch))
}

fn paths(start: &str) -> impl Iterator<Item = String> {
    Wire::Gemini.paths().iter().map(move |path| path.replacen("v1beta", start, 1))
}

/// Commas part the headers, but only before a name and a colon.
fn headers(list: &str) -> Vec<(String, String)> {
    let is_name = |name: &str| name.trim().parse::<hyper::header::HeaderName>().is_ok();
    let mut lines: Vec<String> = Vec::new();
    for part in list.split(',') {
        match lines.last_mut() {
            Some(last) if !part.split_once(':').is_some_and(|(name, _)| is_name(name)) => {
                last.extend([",", part]);
            }
            _ => lines.push(part.into()),
        }
    }
    parse_headers(lines.iter().map(String::as_str))
}

fn compare_with_project(
    sources: Sources<'_>,
    vars: &Variables<'_>,
    kind: Option<&str>,
    is_vertex: bool,
    notices: &mut Vec<String>,
) -> Result<(), AgentError> {
    let project = sources.project_files(&[".env", ".gemini/.env", ".gemini/settings.json"])?;
    let given = Variables::new(None, &project, &[]);
    let in_settings = project.text(SELECTED).filter(|(_, kind)| *kind == "vertex-ai");
    let in_env = given.file(USE_VERTEX).filter(|_| given.is_on(USE_VERTEX) && kind.is_none());
    let own_place = "in your environment";
    if let Some((file, theirs)) = in_settings.filter(|_| !is_vertex) {
        let (name, own_place) = ("`security.auth.selectedType`", "in ~/.gemini/settings.json");
        // Every user's settings select something, so only a variable shows that they mean it here.
        let own = vars.get(USE_VERTEX);
        let own_place = &format!("{own_place} (or {USE_VERTEX}=false in your environment)");
        sources.compare(&Choice { file, name, theirs, own, own_place }, notices)?;
    }
    if let Some(file) = in_env.filter(|_| !is_vertex) {
        let (name, own) = (USE_VERTEX, vars.get(USE_VERTEX));
        sources.compare(&Choice { file, name, theirs: "true", own, own_place }, notices)?;
    }
    let name = if is_vertex { VERTEX_URL } else { URL };
    if let Some((file, theirs)) = given.file(name).zip(given.get(name)) {
        sources.compare(&Choice { file, name, theirs, own: vars.get(name), own_place }, notices)?;
    }
    Ok(())
}

#[test]
fn a_comma_in_a_value_does_not_part_headers() {
    let expected = [("A", "1, 2"), ("B-C", "x:y")].map(|(name, value)| (name.into(), value.into()));
    assert_eq!(headers("A: 1, 2, B-C:x:y"), expected);
}
