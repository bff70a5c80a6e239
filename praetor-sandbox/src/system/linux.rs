//! The system paths of Linux.

use std::ffi::OsStr;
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
    "/etc/hostname",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/netconfig",
    "/etc/rpc",
    "/etc/shells",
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
    "/etc/ca-certificates.conf",
    "/etc/crypto-policies",
    "/etc/gnutls/config",
    "/var/lib/ca-certificates",
    // Locale, time zone and terminals.
    "/etc/localtime",
    "/etc/timezone",
    "/etc/locale.alias",
    "/etc/locale.conf",
    "/etc/default/locale",
    "/etc/terminfo",
    "/etc/inputrc",
    // What kind of system this is, and what it has installed.
    "/etc/os-release",
    "/etc/lsb-release",
    "/etc/alpine-release",
    "/etc/arch-release",
    "/etc/debian_version",
    "/etc/fedora-release",
    "/etc/redhat-release",
    "/etc/system-release",
    "/etc/dpkg/origins",
    "/var/lib/dpkg/arch",
    "/var/lib/dpkg/status",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/kernel/mm/transparent_hugepage",
    // File types, documents, fonts and graphics.
    "/etc/mime.types",
    "/etc/magic",
    "/etc/magic.mime",
    "/etc/xml",
    "/etc/sgml",
    "/var/lib/sgml-base",
    "/etc/groff",
    "/etc/manpath.config",
    "/etc/man_db.conf",
    "/etc/papersize",
    "/etc/texmf",
    "/var/lib/texmf",
    "/etc/ghostscript",
    "/var/lib/ghostscript",
    "/etc/fonts",
    "/var/cache/fontconfig",
    "/etc/X11/rgb.txt",
    "/etc/glvnd",
    "/etc/vulkan",
    "/etc/OpenCL",
    // The parts of languages and tools that lie outside `/usr`. Their neighbours hold logins:
    // `settings.xml`, `odbc.ini`, `Renviron.site`, `CPAN/Config.pm`.
    "/etc/maven/m2.conf",
    "/etc/maven/logging",
    "/etc/matplotlibrc",
    "/etc/mono/config",
    "/etc/dotnet",
    "/etc/odbcinst.ini",
    "/etc/perl/XML",
    "/etc/postgresql-common/supported_versions",
    "/etc/R/Makeconf",
    "/etc/R/Renviron",
    "/etc/R/javaconf",
    "/etc/R/ldpaths",
    "/var/lib/gems",
    "/var/lib/ghc",
];

/// Entries of `/etc` whose names end in a version, and the parts of them to show. With no part
/// named, that is all.
const VERSIONED: &[(&str, &[&str])] = &[
    ("java", &[]),
    ("python3", &[]),
    ("ld-musl", &[]),
    // Not `policy.xml`, which can hold a passphrase.
    (
        "ImageMagick",
        &[
            "colors.xml",
            "delegates.xml",
            "mime.xml",
            "quantization-table.xml",
            "thresholds.xml",
            "type.xml",
            "type-dejavu.xml",
            "type-ghostscript.xml",
            "type-urw-base35.xml",
        ],
    ),
];

/// Where Java keeps passwords among its settings.
const JAVA_PASSWORDS: &str = "management/jmxremote.password";

pub(crate) const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// The system paths that a sandbox may read. Most hosts lack some of them.
pub(crate) fn readable() -> Vec<PathBuf> {
    READABLE.iter().map(PathBuf::from).chain(versioned("/etc".as_ref())).collect()
}

fn versioned(etc: &Path) -> Vec<PathBuf> {
    let list =
        |dir: &Path| std::fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    let mut shown = Vec::new();
    for entry in list(etc) {
        let Some(parts) = entry.file_name().and_then(versioned_parts) else { continue };
        let passwords = entry.join(JAVA_PASSWORDS);
        if !parts.is_empty() {
            shown.extend(parts.iter().map(|part| entry.join(part)));
        } else if passwords.exists() {
            let beside = passwords.ancestors().skip(1).take(2).flat_map(list);
            shown.extend(beside.filter(|path| !passwords.starts_with(path)));
        } else {
            shown.push(entry);
        }
    }
    shown
}

fn versioned_parts(name: &OsStr) -> Option<&'static [&'static str]> {
    let name = name.to_str()?;
    VERSIONED.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, parts)| *parts)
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
    let Ok(mut names) = path.strip_prefix("/etc").map(Path::iter) else { return false };
    let (parts, rest) = (names.next().and_then(versioned_parts), names.as_path());
    parts.is_some_and(|parts| parts.is_empty() || parts.iter().any(|part| rest == Path::new(part)))
        && rest != Path::new(JAVA_PASSWORDS)
}

/// The tools of Linux need no help to be found.
pub(crate) fn locate_tools(_: &mut crate::policy::Variables) {}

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
    fn no_file_that_is_meant_for_a_login_is_shown() {
        let names = "environment gitconfig npmrc pip.conf wgetrc gemrc odbc.ini profile.d machine-id
            maven/settings.xml chromium.d/apikeys R/Renviron.site R/Rprofile.site perl/CPAN/Config.pm
            php/8.2/cli/php.ini postgresql-common/pg_service.conf mysql/my.cnf apt/auth.conf
            ImageMagick-6/policy.xml java-17/management/jmxremote.password";
        for path in names.split_whitespace().map(|name| Path::new("/etc").join(name)) {
            assert!(!contains(&path), "{path:?}");
            assert!(!readable().iter().any(|shown| path.starts_with(shown)), "{path:?}");
        }
    }

    #[test]
    fn javas_settings_are_shown_around_its_passwords() {
        let etc = tempfile::tempdir().unwrap();
        let java = etc.path().join("java-17");
        std::fs::create_dir_all(java.join("management")).unwrap();
        assert_eq!(versioned(etc.path()), [&*java]);
        for file in ["net.properties", "management/jmxremote.access", JAVA_PASSWORDS] {
            std::fs::write(java.join(file), "").unwrap();
        }
        let others = ["management/jmxremote.access", "net.properties"].map(|it| java.join(it));
        assert_eq!(versioned(etc.path()), others);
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
