//! Which forge a remote is on, and which token may go there.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use praetor_core::sandbox::Upstream;
use praetor_integrations::forge::{Error, Repository, Token, connect};
use proptest::prelude::*;

fn discover(remote: &str, forge: &str, url: &str) -> Result<Repository, Error> {
    Repository::discover(remote, forge.parse().ok(), Some(url).filter(|url| !url.is_empty()))
}

#[test]
fn a_remote_in_any_form_gives_its_repository() {
    const HUB: &str = "GitHub https://github.com/o/r";
    for (remote, forge, url, expected) in [
        ("https://github.com/o/r", "", "", HUB),
        ("https://me:secret@GitHub.com/o/r.git/", "", "", HUB),
        ("http://github.com/o/r", "", "", HUB),
        ("git@github.com:o/r.git", "gitea", "https://git.test", HUB),
        ("github.com:/o/r", "", "", HUB),
        ("ssh://git@ssh.github.com:443/o/r.git", "", "", HUB),
        ("git@work-alias:o/r.git", "", "https://github.com/", HUB),
        ("git@gitlab.com:a/b/c.git", "", "", "GitLab https://gitlab.com/a/b/c"),
        ("https://gitlab.corp.test/a/b/c", "", "", "GitLab https://gitlab.corp.test/a/b/c"),
        ("https://codeberg.org/o/r.js.git", "", "", "Gitea https://codeberg.org/o/r.js"),
        ("http://git.test:3000/code/o/r.git", "forgejo", "", "Gitea http://git.test:3000/code/o/r"),
        (
            "http://git.test/code/o/r",
            "gitea",
            "http://git.test/code/api/v1/",
            "Gitea http://git.test/code/o/r",
        ),
        ("ssh://git@git.test:2222/o/r.git", "gitea", "", "Gitea https://git.test/o/r"),
        (
            "git@[::1]:o/r.git",
            "gitea",
            "http://[::1]:3000/code/",
            "Gitea http://[::1]:3000/code/o/r",
        ),
    ] {
        let found = discover(remote, forge, url).unwrap();
        assert_eq!(format!("{} {found}", found.kind()), expected, "{remote}");
    }
}

#[test]
fn what_cannot_be_found_is_explained_without_the_password() {
    for (remote, forge, url, expected) in [
        ("/srv/git/a:b.git", "gitea", "", "not on a forge"),
        ("file:///srv/o/r", "gitea", "", "not on a forge"),
        ("https://me:canary@/o/r", "", "", "not on a forge"),
        ("https://me:canary@git.test/o/r", "", "", "which kind of forge git.test is"),
        ("https://me:canary@github.com/r", "", "", "no owner and repository"),
        ("https://other.test/o/r", "gitea", "https://git.test", "the remote is on other.test"),
        ("https://git.test/o/r", "gitea", "https://me:canary@git.test", "not a plain http"),
        ("https://git.test/o/r", "gitea", "git.test", "not a plain http"),
    ] {
        let error = format!("{:?}", discover(remote, forge, url).unwrap_err());
        assert!(error.contains(expected) && !error.contains("canary"), "{remote}: {error}");
    }
}

#[test]
fn a_token_goes_only_to_its_own_forge() {
    let source = |remote, forge, url, more: &[(&str, &str)]| {
        let set =
            [("GITHUB_TOKEN", "canary-1"), ("GH_TOKEN", "canary-2"), ("GITEA_TOKEN", "canary-3")];
        let token = Token::find(&discover(remote, forge, url).unwrap(), [&set, more].concat());
        assert!(!format!("{token:?}").contains("canary"));
        token.ok().map(|token| token.source())
    };
    let (hub, own, site) =
        ("git@github.com:o/r", "https://github.corp.test/o/r", "https://github.corp.test");
    assert_eq!(source(hub, "", "", &[]), Some("GITHUB_TOKEN"));
    assert_eq!(source(hub, "gitea", site, &[("GITHUB_TOKEN", "")]), Some("GH_TOKEN"));
    assert_eq!(source(hub, "", "", &[("GITHUB_TOKEN", "canary\nHost: x")]), None);

    let enterprise = [("GH_ENTERPRISE_TOKEN", "canary-4")];
    assert_eq!(source(own, "github", "", &enterprise), None);
    assert_eq!(source(own, "github", site, &[]), None);
    assert_eq!(source(own, "github", site, &enterprise), Some("GH_ENTERPRISE_TOKEN"));
    assert_eq!(source(own, "github", site, &[("GITHUB_SERVER_URL", site)]), Some("GITHUB_TOKEN"));
    // In a job on another GitHub, `GITHUB_TOKEN` is that one's.
    assert_eq!(source(hub, "", "", &[("GITHUB_SERVER_URL", site)]), Some("GH_TOKEN"));

    assert_eq!(source(own, "gitea", "", &[]), None);
    assert_eq!(source(own, "gitea", site, &[]), Some("GITEA_TOKEN"));
    assert_eq!(source("https://codeberg.org/o/r", "gitea", site, &[]), None);
    assert_eq!(source("https://gitlab.com/o/r", "", "", &[]), None);

    let token = Token::find(&discover(hub, "", "").unwrap(), [("GH_TOKEN", "canary")]).unwrap();
    assert!(connect(&discover(own, "github", site).unwrap(), token, Upstream::default()).is_err());
}

#[test]
fn gh_is_asked_for_the_login_that_it_has_stored_for_the_host() {
    let folder = tempfile::tempdir().unwrap();
    let gh = folder.path().join("gh");
    fs::write(&gh, "#!/bin/sh\necho \"${GITHUB_TOKEN:-$1-$2$3-$4-$HOME}\"\n").unwrap();
    fs::set_permissions(&gh, fs::Permissions::from_mode(0o755)).unwrap();
    let environment =
        [("PATH", folder.path().to_str().unwrap()), ("HOME", "home"), ("GITHUB_TOKEN", "other")];
    let repository = discover("git@git.test:o/r", "github", "https://git.test").unwrap();
    let mut token = None;
    // Another test's child may hold the new script open for a moment.
    crate::fixture::host::eventually("gh to run", || {
        token = Token::find(&repository, environment).ok();
        token.is_some()
    });
    assert_eq!(token.unwrap().redact("auth-token--hostname-git.test-home"), "[token]");
}

proptest! {
    #[test]
    fn no_remote_or_address_panics(remote in "(https://|ssh://|git@)?[a.:/@\\[\\]%é0]{0,16}", url in "(http://)?[a./:]{0,8}") {
        if let Ok(repository) = discover(&remote, "gitea", &url) {
            prop_assert!(repository.to_string().starts_with("http"));
        }
    }
}
