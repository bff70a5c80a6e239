//! The system paths of Linux.

use std::path::{Component, Path, PathBuf};

const READABLE: &[&str] = &[
    // Programs and libraries.
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    // Users, hosts and services by name.
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/hosts",
    "/etc/protocols",
    "/etc/services",
    // Certificate authorities, wherever the distribution keeps them.
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/pki/java",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/openssl.cnf",
    "/etc/ca-certificates/extracted",
    "/etc/crypto-policies",
    "/var/lib/ca-certificates",
    // Locale, time zone and terminals.
    "/etc/localtime",
    "/etc/timezone",
    "/etc/locale.alias",
    "/etc/terminfo",
    // What build tools and test runners look at.
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/mime.types",
    "/etc/fonts",
    "/etc/maven/m2.conf",
    "/etc/maven/logging",
    "/sys/devices/system/cpu",
];

/// Entries of `/etc` whose names end in a version. Runtimes under `/usr` link to them.
const VERSIONED: &[&str] = &["java", "python3"];

pub(crate) const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// The system paths that a sandbox may read. Most hosts lack some of them.
pub(crate) fn readable() -> Vec<PathBuf> {
    let etc = std::fs::read_dir("/etc").into_iter().flatten().flatten().map(|entry| entry.path());
    READABLE.iter().map(PathBuf::from).chain(etc.filter(|path| is_versioned(path))).collect()
}

/// The system's git settings, unless they might hold a secret.
///
/// Landlock cannot make a file seem absent, only unreadable, and libgit2 (so cargo) gives up on
/// settings that it can see but not read. Git itself is told to skip them.
pub(crate) fn harmless_git_settings() -> Option<PathBuf> {
    let path = Path::new("/etc/gitconfig");
    let settings = std::fs::read_to_string(path).ok()?;
    (!may_hold_a_secret(&settings)).then(|| path.to_owned())
}

fn may_hold_a_secret(git_settings: &str) -> bool {
    const SIGNS: &[&str] = &["header", "insteadof", "proxy", "pass", "token", "secret", "!"];
    git_settings.to_lowercase().lines().any(|line| {
        SIGNS.iter().any(|sign| line.contains(sign)) || line.contains("://") && line.contains('@')
    })
}

pub(crate) fn contains(path: &Path) -> bool {
    let listed = READABLE.iter().chain(DEVICES).chain(&["/proc"]).any(|dir| path.starts_with(dir));
    (listed || is_versioned(path)) && !path.components().any(|part| part == Component::ParentDir)
}

fn is_versioned(path: &Path) -> bool {
    let name = path.strip_prefix("/etc").ok().and_then(|rest| rest.iter().next()?.to_str());
    name.is_some_and(|name| VERSIONED.iter().any(|prefix| name.starts_with(prefix)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_settings_with_room_for_a_secret_stay_hidden() {
        assert!(!may_hold_a_secret("[safe]\ndirectory = *\n[filter \"lfs\"]\nrequired = true"));
        for settings in [
            "[http]\nextraHeader = Authorization: canary",
            "[url \"https://a.test/canary\"]\ninsteadOf = https://b.test",
            "[remote \"origin\"]\nurl = https://canary@a.test",
            "[credential]\nhelper = !echo canary",
        ] {
            assert!(may_hold_a_secret(settings), "{settings}");
        }
    }

    #[test]
    fn secrets_beside_system_files_are_left_out() {
        for path in ["/usr/bin/env", "/etc/ssl/certs/a.pem", "/etc/java-21-openjdk/x", "/dev/null"]
        {
            assert!(contains(Path::new(path)), "{path}");
        }
        for path in
            ["/", "/etc", "/etc/shadow", "/etc/ssl/private", "/usr/../root", "/tmp/x", "usr"]
        {
            assert!(!contains(Path::new(path)), "{path}");
        }
    }
}
