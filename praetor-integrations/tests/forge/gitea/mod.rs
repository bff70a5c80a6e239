//! The Gitea client against a real Gitea. Each test starts one, and tries several things on it.

mod actions;
mod comments;
mod issues;
mod pull_requests;
mod text;

use std::panic::catch_unwind;

use praetor_core::sandbox::Upstream;
use praetor_integrations::forge::{
    Forge, Kind, NewPullRequest, PullRequest, Repository, Token, connect,
};

use crate::fixture::gitea::{Gitea, Repo, with_gitea_settings};

/// So that a few items make several pages.
const SMALL_PAGES: &str = "[api]\nMAX_RESPONSE_ITEMS = 3\nDEFAULT_PAGING_NUM = 3";

#[test]
fn pull_requests_are_opened_checked_and_merged() {
    try_all(&[
        pull_requests::one_is_opened_once_and_followed_to_its_end,
        pull_requests::the_rules_hold_up_a_merge_that_is_pinned_to_its_head,
        pull_requests::failures_are_typed_and_git_can_push_with_the_token,
        actions::a_failed_job_gives_the_end_of_its_log,
    ]);
}

#[test]
fn only_writers_are_heard_and_agents_cannot_act_through_text() {
    try_all(&[
        comments::only_writers_are_heard,
        comments::a_team_that_only_reads_is_not_heard,
        comments::an_answer_is_posted_once,
        text::inert_text_notifies_nobody_and_closes_nothing,
    ]);
}

#[test]
fn only_issues_that_a_writer_chose_are_tasks_and_each_gets_one_comment() {
    try_all(&[
        issues::a_strangers_edit_after_the_label_withholds_an_issue,
        issues::blockers_are_listed_and_hold_up_the_closing,
    ]);
}

/// Tries each case even if an earlier one failed.
fn try_all(cases: &[fn(&Gitea)]) {
    with_gitea_settings(SMALL_PAGES, |gitea| {
        let failed = cases.iter().filter(|case| catch_unwind(|| case(gitea)).is_err());
        assert_eq!(failed.count(), 0);
    });
}

fn token(repo: &Repo<'_>, secret: &str) -> (Repository, Token) {
    let repository = Repository::discover(&repo.remote(), Some(Kind::Gitea), Some(&repo.gitea.url));
    let repository = repository.unwrap();
    let token = Token::find(&repository, [("GITEA_TOKEN", secret)]).unwrap();
    (repository, token)
}

fn client(repo: &Repo<'_>, user: &str) -> Box<dyn Forge> {
    let (repository, token) = token(repo, repo.gitea.token(user));
    connect(&repository, token, Upstream::default()).unwrap()
}

/// Pushes `praetor/NAME` with a file `NAME` of three lines, and opens its pull request.
fn open(repo: &Repo<'_>, name: &str, base: &str) -> PullRequest {
    let head = format!("praetor/{name}");
    repo.commit("bot", base, &head, name, "one\ntwo\nthree\n");
    client(repo, "bot")
        .create(&NewPullRequest { head: &head, base, title: name, body: "" })
        .unwrap()
}
