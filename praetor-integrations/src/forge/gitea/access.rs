//! Who may write to a repository on Gitea, which says so outright only to its administrators.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::User;
use crate::forge::http::{Http, if_visible};
use crate::forge::{Error, Result};

#[derive(Deserialize)]
struct Access {
    permission: String,
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    permission: String,
    units_map: Option<HashMap<String, String>>,
}

impl Team {
    fn writes_code(&self) -> bool {
        let code = self.units_map.as_ref().and_then(|units| units.get("repo.code"));
        matches!(self.permission.as_str(), "admin" | "owner")
            || code.is_some_and(|level| writes(level))
    }
}

fn writes(level: &str) -> bool {
    matches!(level, "write" | "admin" | "owner")
}

pub(super) fn is_writer(http: &Http, login: &str) -> Result<bool> {
    // A no is not final: it overlooks a team whose rights are set for each part of the repository.
    let access =
        if_visible(http.get::<Access>(http.repo(&["collaborators", login, "permission"])))?;
    if access.is_some_and(|access| writes(&access.permission)) {
        return Ok(true);
    }
    // Assignees are the writers, and also the members of any team that may read pull requests.
    let assignees: Vec<User> = http.get(http.repo(&["assignees"]))?;
    if !assignees.iter().any(|user| user.login == login) {
        return Ok(false);
    }
    let teams = match http.get::<Vec<Team>>(http.repo(&["teams"])) {
        Err(Error::Refused(words)) if words.contains("not owned by an organization") => {
            return Ok(true);
        }
        other => if_visible(other)?,
    };
    if teams.as_ref().is_some_and(|teams| teams.iter().all(Team::writes_code)) {
        return Ok(true);
    }
    // A team's members show only to one another and to the organisation's owners.
    for team in teams.iter().flatten().filter(|team| team.writes_code()) {
        let url = http.api(&["teams", &team.id.to_string(), "members", login]);
        if if_visible(http.get::<Value>(url))?.is_some() {
            return Ok(true);
        }
    }
    tracing::warn!(
        "ignoring the comments of {login}, who is in no writing team that the token can see; if \
         they may write, add the token's owner to their team and give the token `read:organization`"
    );
    Ok(false)
}
