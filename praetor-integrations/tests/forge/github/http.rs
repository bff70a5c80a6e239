//! Paging, caching, limits, redirects and errors.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use praetor_integrations::forge::{CheckState, Error, Status, Update};
use serde_json::json;

use super::Reply::{Json, Raw};
use super::{HEAD, TOKEN, failure, ok, pull, with_github};
use crate::fixture::http::{Listener, Request, Response};

/// Another host, which answers anything with `text`, and what it has been sent.
pub(super) fn elsewhere(text: String) -> (String, Arc<Mutex<Vec<Request>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let shared = seen.clone();
    let listener = Listener::start(move |request| {
        shared.lock().unwrap().push(request);
        Response::new(200, "text/plain", text.clone())
    });
    (format!("http://{}", listener.address), seen)
}

#[test]
fn pages_are_followed_but_never_to_another_host() {
    with_github(|github, forge| {
        let (other, seen) = elsewhere("[]".to_owned());
        let page = |number, next: &str| {
            let link = format!("<{other}/first>; rel=\"prev\", <{next}>; rel=\"next\"");
            Raw(Response::json(200, json!([pull(number, "open")])).header("link", &link))
        };
        let own = format!("{}/api/v3/repos/o/moved/pulls?page=2", github.url);
        github.on("GET /pulls", [page(1, &own), ok(json!([pull(3, "open")]))]);
        github.on("GET /repos/o/moved/pulls", [page(2, &format!("{other}/pulls?page=3"))]);
        assert_eq!(forge.find("praetor/a").unwrap().unwrap().number, 3);
        assert_eq!(github.requests("GET /pulls")[1].query, "page=3");
        assert_eq!(github.requests("GET /repos/o/moved/pulls")[0].credential(), TOKEN);
        assert!(seen.lock().unwrap().is_empty());
    });
}

#[test]
fn an_unchanged_answer_comes_from_the_cache() {
    with_github(|github, forge| {
        let tagged = |state, tag| Raw(Response::json(200, pull(1, state)).header("etag", tag));
        let unchanged = Raw(Response::new(304, "application/json", ""));
        github.on(
            "GET /pulls/1",
            [tagged("open", "\"a\""), unchanged.clone(), tagged("closed", "\"b\""), unchanged],
        );
        let [first, second, third, fourth] = [1; 4].map(|number| forge.read(number).unwrap());
        assert!(first == second && second != third && third == fourth);
        let requests = github.requests("GET /pulls/1");
        let tags: Vec<_> = requests
            .iter()
            .map(|request| request.headers.get("if-none-match").map(String::as_str))
            .collect();
        assert_eq!(tags, [None, Some("\"a\""), Some("\"a\""), Some("\"b\"")]);
    });
}

#[test]
fn nothing_is_sent_until_a_limit_ends() {
    with_github(|github, _| {
        // The server's clock says 1,000 seconds after the epoch.
        let spent = |response: Response| {
            let response = response.header("date", "Thu, 01 Jan 1970 00:16:40 GMT");
            response.header("x-ratelimit-remaining", "0").header("x-ratelimit-reset", "2500")
        };
        let in_graphql = json!({ "errors": [{ "type": "RATE_LIMITED", "message": "no" }] });
        for (count, (response, seconds)) in [
            (failure(429, "").header("retry-after", "900"), 900),
            (spent(failure(403, "")), 1_500),
            (spent(failure(403, "")).header("retry-after", "700"), 700),
            (spent(Response::json(200, in_graphql)), 1_500),
            (failure(403, "You have exceeded a secondary rate limit"), 60),
            (failure(429, "").header("retry-after", &u64::MAX.to_string()), 3_600),
        ]
        .into_iter()
        .enumerate()
        {
            github.on("Viewer", [Raw(response)]);
            let (forge, wait, before) =
                (github.client(), Duration::from_secs(seconds), SystemTime::now());
            let Err(Error::Limited { until }) = forge.user() else { panic!("case {count}") };
            assert!((before + wait..=SystemTime::now() + wait).contains(&until), "case {count}");
            assert_eq!(forge.user(), Err(Error::Limited { until }));
            assert_eq!(github.requests("Viewer").len(), count + 1);
        }

        let limits = [failure(429, "").header("retry-after", "1"), failure(429, "")];
        github.on("GET /pulls/1", limits.map(Raw));
        let forge = github.client();
        let Err(Error::Limited { until }) = forge.read(1) else { panic!() };
        std::thread::sleep(until.duration_since(SystemTime::now()).unwrap_or_default());
        let Err(Error::Limited { until: later }) = forge.read(1) else { panic!() };
        assert!(later >= until + Duration::from_secs(120), "a second limit doubles the wait");
    });
}

#[test]
fn writes_are_a_second_apart_even_from_two_threads() {
    with_github(|github, forge| {
        let call = format!("POST /statuses/{HEAD}");
        github.on(&call, [Json(201, json!({ "id": 1 }))]);
        let description = "🎉 long\n".repeat(100);
        std::thread::scope(|scope| {
            for state in [CheckState::Passed, CheckState::Pending, CheckState::Failed] {
                let status = Status { name: "praetor", state, description: &description };
                scope.spawn(move || forge.set_status(HEAD, &status).unwrap());
            }
        });
        let times: Vec<_> =
            github.script.lock().unwrap().seen.iter().map(|(.., time)| *time).collect();
        assert_eq!(times.len(), 3);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(1)));
        let sent = github.sent(&call)[0]["description"].as_str().unwrap().to_owned();
        assert!(sent.len() <= 140 && !sent.contains(['🎉', '\n']), "{sent}");
    });
}

#[test]
fn a_redirect_is_followed_only_within_the_forge() {
    with_github(|github, forge| {
        let to = |status, place: &str| Raw(failure(status, "Moved").header("location", place));
        let moved = "/api/v3/repos/o/moved/pulls/1";
        github.on("GET /pulls/1", [to(301, moved)]);
        github.on("GET /repos/o/moved/pulls/1", [ok(pull(1, "open"))]);
        assert_eq!(forge.read(1).unwrap().number, 1);

        let update = Update { base: Some("main"), ..Update::default() };
        github.on("PATCH /pulls/1", [to(307, moved), to(302, moved)]);
        github.on("PATCH /repos/o/moved/pulls/1", [ok(pull(1, "open"))]);
        forge.update(1, &update).unwrap();
        assert!(matches!(forge.update(1, &update), Err(Error::Down(_))));
        assert_eq!(github.sent("PATCH /repos/o/moved/pulls/1"), [json!({ "base": "main" })]);

        let (other, seen) = elsewhere(pull(1, "open").to_string());
        github.on("GET /pulls/1", [to(301, &format!("{other}{moved}")), to(302, "1")]);
        assert!(matches!(forge.read(1), Err(Error::Setup { .. })));
        assert!(seen.lock().unwrap().is_empty());
        assert_eq!(forge.read(1), Err(Error::Refused("it redirects in a circle".into())));
    });
}

#[test]
fn each_failure_says_whether_to_wait_or_to_tell_the_person() {
    with_github(|github, forge| {
        let invalid =
            |errors| Response::json(422, json!({ "message": "Invalid", "errors": errors }));
        for (response, expected) in [
            (failure(401, &format!("Bad {TOKEN}")), r#"Unauthorized("Bad [token]")"#),
            (failure(403, "Not\u{1b} yours"), r#"Forbidden("Not  yours")"#),
            (failure(403, "Unable to create comment because issue is locked."), "Refused("),
            (failure(404, "Not Found"), r#"NotFound("/api/v3/repos/o/r/pulls/1")"#),
            (invalid(json!(["a", { "message": "b" }])), r#"Refused("Invalid: a: b")"#),
            (
                invalid(json!([{ "field": "base", "code": "invalid" }])),
                r#"Refused("Invalid: base is invalid")"#,
            ),
            (Response::new(502, "text/html", "<h1>"), r#"Down("HTTP status 502")"#),
            (Response::new(200, "text/html", "<h1>"), "Down("),
            (Response::json(200, pull(1, "open")).cut(), "Down("),
        ] {
            github.on("GET /pulls/1", [Raw(response)]);
            let error = forge.read(1).unwrap_err();
            assert!(format!("{error:?}").starts_with(expected), "{error:?}");
            assert_eq!(error.is_temporary(), expected.starts_with("Down"));
        }
        assert_eq!(github.requests("GET /pulls/1").len(), 9, "nothing is sent twice");
        for (kind, expected) in [
            ("FORBIDDEN", "Forbidden"),
            ("INSUFFICIENT_SCOPES", "Forbidden"),
            ("UNPROCESSABLE", "Refused"),
            ("NOT_FOUND", "NotFound"),
            ("INTERNAL", "Down"),
        ] {
            let body = json!({ "data": null, "errors": [{ "type": kind, "message": "no" }] });
            github.on("Viewer", [Raw(Response::json(200, body))]);
            assert!(format!("{:?}", forge.user().unwrap_err()).starts_with(expected));
        }
        assert!(!format!("{forge:?}").contains(TOKEN));
    });
}
