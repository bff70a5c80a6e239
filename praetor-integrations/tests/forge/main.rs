//! The forge clients: against a real Gitea, and against a scripted GitHub.
#![cfg(test)]

#[allow(dead_code)]
#[path = "../../../praetor-cli/tests/fixture"]
mod fixture {
    pub(crate) mod gitea;
    pub(crate) mod host;
    pub(crate) mod http;
    pub(crate) mod isolation;
}

mod discovery;
mod gitea;
mod github;
mod source;
mod text;
