//! The system paths of macOS.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use crate::policy::Variables;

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
    "/var/db/DarwinDirectory/local/recordStore.data",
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

/// Where `xcode-select` records the tools behind `/usr/bin/git` and `/usr/bin/cc`, and the defaults.
const DEVELOPER_FOLDERS: &[&str] = &[
    "/var/db/xcode_select_link",
    "/var/select/developer_dir",
    "/Applications/Xcode.app/Contents/Developer",
    "/Library/Developer/CommandLineTools",
];

/// Where such a folder keeps its programs and its SDK. Xcode's places come first.
const TOOLS: &[&str] = &["Toolchains/XcodeDefault.xctoolchain/usr/bin", "usr/bin"];
const SDKS: &[&str] = &["Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk", "SDKs/MacOSX.sdk"];

/// The system paths that a sandbox may read. Most hosts lack some of them.
pub(crate) fn readable() -> Vec<PathBuf> {
    let developer = DEVELOPER_FOLDERS.iter().filter_map(|link| fs::canonicalize(link).ok());
    READABLE.iter().map(PathBuf::from).chain(developer.filter_map(|path| xcode(&path))).collect()
}

/// Points a command straight at the developer tools. Their stand-ins in `/usr/bin` ask `xcodebuild`
/// and cache the answer, and a sandbox can neither read that cache nor expect Xcode to start.
#[cfg_attr(target_os = "linux", allow(dead_code))]
pub(crate) fn locate_tools(variables: &mut Variables) {
    if let Some(developer) = DEVELOPER_FOLDERS.iter().find_map(|link| fs::canonicalize(link).ok()) {
        use_tools_of(&developer, variables);
    }
}

fn use_tools_of(developer: &Path, variables: &mut Variables) {
    let present = |parts: &[&str]| -> Vec<_> {
        parts.iter().map(|part| developer.join(part)).filter(|path| path.is_dir()).collect()
    };
    if let Some(sdk) = present(SDKS).first() {
        variables.set_default("SDKROOT", sdk);
    }
    let Some(path) = variables.0.get(OsStr::new("PATH")) else { return };
    let mut folders: Vec<_> = env::split_paths(path).collect();
    // Whatever the user has put before the stand-ins, such as Homebrew's Python, stays first.
    let Some(at) = folders.iter().position(|folder| folder == Path::new("/usr/bin")) else {
        return;
    };
    folders.splice(at..at, present(TOOLS));
    if let Ok(path) = env::join_paths(folders) {
        variables.set("PATH", path);
    }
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
    fn the_developer_tools_take_the_place_of_their_stand_ins_and_no_other() {
        for (tools, sdk) in [(TOOLS, SDKS[0]), (&TOOLS[1..], SDKS[1])] {
            let folder = tempfile::tempdir().unwrap();
            let at = |part: &&str| folder.path().join(part).display().to_string();
            tools.iter().chain([&sdk]).for_each(|part| fs::create_dir_all(at(part)).unwrap());
            let given = |name: &str, value: &str| {
                let mut variables = Variables::default();
                variables.set(name, value);
                use_tools_of(folder.path(), &mut variables);
                ["PATH", "SDKROOT"].map(|name| {
                    variables.0.remove(OsStr::new(name)).unwrap_or_default().into_string().unwrap()
                })
            };
            let tools = tools.iter().map(at).collect::<Vec<_>>().join(":");
            let path = format!("/opt/homebrew/bin:{tools}:/usr/bin:/bin");
            assert_eq!(given("PATH", "/opt/homebrew/bin:/usr/bin:/bin"), [path, at(&sdk)]);
            assert_eq!(given("PATH", "/own")[0], "/own");
            assert_eq!(given("SDKROOT", "/own"), ["", "/own"]);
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
