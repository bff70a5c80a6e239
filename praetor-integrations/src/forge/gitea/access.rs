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
    match http.get::<Access>(http.repo(&["collaborators", login, "permission"])) {
        Ok(access) => return Ok(writes(&access.permission)),
        Err(Error::NotFound(_)) => return Ok(false),
        Err(Error::Refused(_)) => {}
        Err(error) => return Err(error),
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
    if let Some(teams) = teams {
        let (writing, reading): (Vec<_>, Vec<_>) =
            teams.iter().partition(|team| team.writes_code());
        // A team's members show only to one another.
        let has_member = |team: &Team| {
            let url = http.api(&["teams", &team.id.to_string(), "members", login]);
            if_visible(http.get::<Value>(url)).map(|member| member.is_some())
        };
        if reading.is_empty() {
            return Ok(true);
        }
        for team in writing {
            if has_member(team)? {
                return Ok(true);
            }
        }
    }
    tracing::warn!(
        "the token cannot see whether {login} may write to the repository, so their comments are \
         ignored; make the token's owner an administrator of it, or add the owner to {login}'s team \
         and give the token `read:organization`"
    );
    Ok(false)
}
