//! The system paths of macOS.

use std::path::{Component, Path, PathBuf};

const READABLE: &[&str] = &[
    // Programs and libraries. Never `/System` whole: all of the user's files are below it too.
    "/usr",
    "/bin",
    "/sbin",
    "/nix/store",
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Developer/CommandLineTools",
    "/Library/Frameworks",
    "/Library/Java",
    "/Library/Preferences/com.apple.dt.Xcode.plist",
    "/var/db/dyld",
    // Users, hosts and services by name.
    "/etc/passwd",
    "/etc/group",
    "/etc/hosts",
    "/etc/protocols",
    "/etc/services",
    // Certificate authorities, the system's and Homebrew's.
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/opt/homebrew/etc/ca-certificates",
    "/opt/homebrew/etc/openssl@3/cert.pem",
    "/opt/homebrew/etc/openssl@3/certs",
    "/opt/homebrew/etc/openssl@3/openssl.cnf",
    // Time zones, and what Python's standard library looks at.
    "/var/db/timezone",
    "/etc/apache2/mime.types",
];

/// Where `xcode-select` records the tools behind `/usr/bin/git` and `/usr/bin/cc`, and the default.
const DEVELOPER_FOLDERS: &[&str] = &[
    "/var/db/xcode_select_link",
    "/var/select/developer_dir",
    "/Applications/Xcode.app/Contents/Developer",
];

/// The system paths that a sandbox may read. Most hosts lack some of them.
pub(crate) fn readable() -> Vec<PathBuf> {
    let developer = DEVELOPER_FOLDERS.iter().filter_map(|link| std::fs::canonicalize(link).ok());
    READABLE.iter().map(PathBuf::from).chain(developer.filter_map(|path| xcode(&path))).collect()
}

/// The `Contents` folder of the Xcode that holds `developer`. Its tools load frameworks from all
/// over the application.
fn xcode(developer: &Path) -> Option<PathBuf> {
    let contents = developer.parent().filter(|_| developer.ends_with("Contents/Developer"))?;
    (contents.parent()?.extension()? == "app").then(|| contents.to_owned())
}

pub(crate) fn contains(path: &Path) -> bool {
    // `/etc` and `/var` are links into `/private`.
    let short = Path::new("/").join(path.strip_prefix("/private").unwrap_or(path));
    path.is_absolute()
        && READABLE.iter().any(|dir| short.starts_with(dir))
        && !path.components().any(|part| part == Component::ParentDir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_files_are_left_out_under_each_of_their_names() {
        for path in ["/usr/bin/env", "/etc/hosts", "/private/etc/hosts", "/System/Library/Perl"] {
            assert!(contains(Path::new(path)), "{path}");
        }
        for path in [
            "/Users/me",
            "/System/Volumes/Data/Users/me",
            "/Library/Keychains",
            "/private/etc/master.passwd",
            "/private/var/folders",
            "/opt/homebrew/etc/openssl@3/private",
            "/usr/../Users",
            "usr",
        ] {
            assert!(!contains(Path::new(path)), "{path}");
            assert!(!readable().iter().any(|shown| shown.starts_with(path)), "{path}");
        }
    }

    #[test]
    fn only_an_application_counts_as_xcode() {
        let beta = xcode(Path::new("/Applications/Xcode-beta.app/Contents/Developer"));
        assert_eq!(beta, Some("/Applications/Xcode-beta.app/Contents".into()));
        for path in ["/", "/Users/me", "/Users/me/Contents/Developer"] {
            assert_eq!(xcode(Path::new(path)), None);
        }
    }
}
