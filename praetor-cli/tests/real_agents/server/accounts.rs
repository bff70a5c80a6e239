//! The vendors' account services, as far as a program with a login needs them.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::http::{Request, Response};

/// How long a refresh takes, which gives sessions that would race every chance to.
const REFRESH_TAKES: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Accounts {
    presented: Mutex<Vec<String>>,
}

impl Accounts {
    pub(super) fn presented(&self) -> Vec<String> {
        self.presented.lock().unwrap().clone()
    }

    pub(super) fn answer(&self, request: &Request) -> Response {
        if request.path.ends_with("/oauth/token") {
            return self.refresh(&serde_json::from_str(&request.body).unwrap());
        }
        if request.path.ends_with("/accounts/check") {
            let account = json!({
                "id": "account",
                "plan_type": "plus",
                "structure": "personal",
                "workspace_backend_origin": "https://chatgpt.com",
                "account_routing_override": "NO_CONSTRAINT",
            });
            return Response::json(200, json!({ "accounts": [account] }));
        }
        Response::json(404, json!({}))
    }

    /// A refresh token works once.
    fn refresh(&self, request: &Value) -> Response {
        let token = request["refresh_token"].as_str().unwrap().to_owned();
        let mut presented = self.presented.lock().unwrap();
        let reused = presented.contains(&token);
        presented.push(token.clone());
        drop(presented);
        std::thread::sleep(REFRESH_TAKES);
        if reused {
            return Response::json(400, json!({ "error": "invalid_grant" }));
        }
        let lifetime = 86_400;
        let tokens = json!({
            "access_token": access_token("renewed", lifetime),
            "id_token": access_token("renewed", lifetime),
            "refresh_token": format!("{token}-next"),
            "expires_in": lifetime,
            "scope": "user:inference user:profile",
        });
        Response::json(200, tokens)
    }
}

/// An unsigned JWT that ends in `signature` and expires in `lifetime` seconds.
pub(crate) fn access_token(signature: &str, lifetime: i64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let plan = json!({ "chatgpt_plan_type": "plus", "chatgpt_account_id": "account" });
    let claims =
        json!({ "exp": now.saturating_add_signed(lifetime), "https://api.openai.com/auth": plan });
    let [header, claims] = [json!({ "alg": "none" }), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{claims}.{signature}")
}
