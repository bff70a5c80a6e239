//! The GitHub client against a scripted server.
//!
//! Every exchange is recorded, and `.ci/forge/test` checks the records against GitHub's published
//! descriptions: the requests, and the fields of the scripted answers.

mod calls;
mod delivery;
mod http;
mod issues;
mod threads;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use praetor_core::sandbox::Upstream;
use praetor_integrations::forge::{Forge, Kind, Repository, Token, connect};
use serde_json::{Value, json};

use crate::fixture::http::{Listener, Request, Response};
use crate::fixture::isolation::offline;

const TOKEN: &str = "canary-github-token";
const HEAD: &str = "1111111111111111111111111111111111111111";
const OTHER: &str = "2222222222222222222222222222222222222222";

#[derive(Clone)]
enum Reply {
    /// An answer that GitHub's description must allow.
    Json(u16, Value),
    Raw(Response),
}

fn ok(body: Value) -> Reply {
    Reply::Json(200, body)
}

/// The answer to a query about the pull request.
fn pull_data(pull: Value) -> Reply {
    ok(json!({ "data": { "repository": { "pullRequest": pull } } }))
}

fn mutated(field: &str) -> Reply {
    ok(json!({ "data": { field: { "clientMutationId": null } } }))
}

fn failure(status: u16, message: &str) -> Response {
    Response::json(status, json!({ "message": message }))
}

/// A pull request from `praetor/a`, with the fields that a list gives.
fn pull(number: u64, state: &str) -> Value {
    json!({
        "number": number,
        "html_url": format!("https://github.test/o/r/pull/{number}"),
        "state": state,
        "merged_at": null,
        "merge_commit_sha": OTHER,
        "head": { "ref": "praetor/a", "sha": HEAD, "repo": { "id": 1 } },
        "base": { "ref": "main", "sha": OTHER, "repo": { "id": 1 } },
    })
}

#[derive(Default)]
struct Script {
    replies: HashMap<String, Vec<Reply>>,
    seen: Vec<(String, Request, Instant)>,
}

struct GitHub {
    url: String,
    script: Arc<Mutex<Script>>,
}

fn with_github(test: impl FnOnce(&GitHub, &dyn Forge)) {
    offline(|| {
        let github = GitHub::start();
        github.on("GET ", [ok(json!({ "full_name": "o/r", "owner": { "login": "o" } }))]);
        github.on("Viewer", [ok(json!({ "data": { "viewer": { "login": "bot" } } }))]);
        test(&github, &*github.client());
    });
}

impl GitHub {
    fn start() -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("github");
        fs::create_dir_all(&folder).unwrap();
        let test = std::thread::current().name().unwrap().replace("::", "-");
        let record = File::create(folder.join(format!("{test}.jsonl"))).unwrap();
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = script.clone();
        let listener = Listener::start(move |request| {
            let mut script = shared.lock().unwrap();
            let path = request.path.trim_start_matches("/api/v3");
            let call = match path {
                "/api/graphql" => body(&request)["query"]
                    .as_str()
                    .unwrap()
                    .split([' ', '('])
                    .nth(1)
                    .unwrap()
                    .to_owned(),
                _ => format!("{} {}", request.method, path.trim_start_matches("/repos/o/r")),
            };
            let any_commit = call.split('/').map(|part| if part.len() == 40 { "*" } else { part });
            let call = match script.replies.contains_key(&call) {
                true => call,
                false => any_commit.collect::<Vec<_>>().join("/"),
            };
            let reply = match script.replies.get_mut(&call) {
                Some(replies) if replies.len() > 1 => replies.remove(0),
                Some(replies) => replies[0].clone(),
                None => Reply::Raw(failure(404, "Not Found")),
            };
            let (answer, response) = match reply {
                Reply::Json(status, body) => {
                    (json!({ "status": status, "body": body }), Response::json(status, body))
                }
                Reply::Raw(response) => (Value::Null, response),
            };
            let Request { method, path, query, headers, .. } = &request;
            let exchange = json!({
                "method": method, "path": path, "query": query, "headers": headers,
                "body": body(&request), "answer": answer,
            });
            (&record).write_all(format!("{exchange}\n").as_bytes()).unwrap();
            script.seen.push((call, request, Instant::now()));
            response
        });
        Self { url: format!("http://{}", listener.address), script }
    }

    fn client(&self) -> Box<dyn Forge> {
        let repository =
            Repository::discover("git@github.test:o/r", Some(Kind::GitHub), Some(&self.url));
        let repository = repository.unwrap();
        let token = Token::find(&repository, [("GH_ENTERPRISE_TOKEN", TOKEN)]).unwrap();
        connect(&repository, token, Upstream::default()).unwrap()
    }

    /// Answers `call` with each reply in turn, and from then on with the last. A call is a method
    /// and a path below the repository's, with `*` for any commit, or the name of a GraphQL operation.
    fn on(&self, call: &str, replies: impl IntoIterator<Item = Reply>) {
        self.script.lock().unwrap().replies.insert(call.to_owned(), replies.into_iter().collect());
    }

    fn requests(&self, wanted: &str) -> Vec<Request> {
        let script = self.script.lock().unwrap();
        script
            .seen
            .iter()
            .filter(|(call, ..)| call == wanted)
            .map(|(_, request, _)| request.clone())
            .collect()
    }

    /// The body of each request for `call`, or its variables.
    fn sent(&self, call: &str) -> Vec<Value> {
        let bodies = self.requests(call).into_iter().map(|request| body(&request));
        bodies.map(|body| body.get("variables").unwrap_or(&body).clone()).collect()
    }
}

fn body(request: &Request) -> Value {
    serde_json::from_str(&request.body).unwrap_or_default()
}
