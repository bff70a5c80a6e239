//! The system's files that level `full` writes itself, because the host's describe another user,
//! machine or network, or have room for a credential.

use std::ffi::OsString;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::account::Account;
use crate::egress::Forward;
use crate::network::HOSTNAME;

const FIXED: &[(&str, &str)] = &[
    // No directory or name server can be reached. Where `myhostname` is installed, it resolves the
    // names below `localhost`. The last source decides the error, which is then "no such name".
    ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files myhostname files\n"),
    ("/etc/resolv.conf", "nameserver 127.0.0.1\n"),
    ("/etc/machine-id", "70726165746f722d73616e64626f7800\n"),
    // Scripts load these, and stop if they are missing. The host's often export tokens.
    ("/etc/profile", ""),
    ("/etc/chromium.d/README", ""),
];

/// A container's limits, by which programs choose how many workers to start. They are copied, since
/// a mount would pass for the whole hierarchy.
const LIMITS: &[&str] = &[
    "/sys/fs/cgroup/cpu.max",
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
    "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
];

/// The settings of PHP that are passed on. Others hold the passwords of databases and agents.
const PHP_SETTINGS: &[&str] = &[
    "date.timezone",
    "error_reporting",
    "extension",
    "extension_dir",
    "memory_limit",
    "short_open_tag",
    "variables_order",
    "zend.assertions",
    "zend_extension",
];

/// A list that blocks advertisements can have a great many.
const MAX_ALIASES: usize = 256;

/// Each file's path and text.
pub(crate) fn files(
    account: &Account,
    home: Option<&Path>,
    forwards: &[Forward],
) -> Result<Vec<(OsString, String)>, Error> {
    let original = |path: &str| read(path.as_ref()).unwrap_or_default();
    let own_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let made = [
        ("/etc/passwd", account.passwd(&original("/etc/passwd"), home)?),
        ("/etc/group", account.group(&original("/etc/group"))),
        ("/etc/hostname", format!("{HOSTNAME}\n")),
        ("/etc/hosts", hosts(&original("/etc/hosts"), &own_name, forwards)),
    ];
    let fixed = FIXED.iter().map(|(path, text)| (*path, (*text).to_owned()));
    let limits = LIMITS.iter().filter_map(|path| Some((*path, read(path.as_ref())?)));
    let files = made.into_iter().chain(fixed).chain(limits);
    let php = php("/etc".as_ref()).into_iter().map(|(path, text)| (path.into(), text));
    Ok(files.map(|(path, text)| (path.into(), text)).chain(php).collect())
}

fn read(path: &Path) -> Option<String> {
    path.is_file().then(|| fs::read(path).ok())?.map(|it| String::from_utf8_lossy(&it).into())
}

/// Names the sandbox, the forwarded hosts, and the aliases that the user has given to loopback for
/// their own servers.
fn hosts(original: &str, own_name: &str, forwards: &[Forward]) -> String {
    let fixed = [("127.0.0.1", "localhost"), ("127.0.1.1", HOSTNAME)];
    let mut entries: Vec<_> = fixed.map(|(address, name)| (address.to_owned(), name)).into();
    entries.extend(forwards.iter().filter_map(|it| Some((it.inside.ip().to_string(), it.name()?))));
    entries.sort_by_key(|(_, name)| (*name != "localhost", *name));
    entries.dedup();
    let aliases = original.lines().filter_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = words.next()?.parse().ok().filter(IpAddr::is_loopback)?;
        Some(words.map(move |name| (address.to_string(), name)))
    });
    // `localhost` is `::1` too only if it is on the host, since some clients try just one address.
    let is_free = |(address, name): &(String, &str)| {
        (&**address, *name) == ("::1", "localhost")
            || name.split('.').next() != own_name.split('.').next()
                && !entries.iter().any(|(_, taken)| taken.eq_ignore_ascii_case(name))
    };
    let aliases = aliases.flatten().filter(is_free).take(MAX_ALIASES);
    entries.iter().cloned().chain(aliases).map(|(at, name)| format!("{at} {name}\n")).collect()
}

/// Excerpts of the files from which PHP's command line loads its extensions, wherever the
/// distribution keeps them.
fn php(etc: &Path) -> Vec<(PathBuf, String)> {
    let list =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let is_php = |path: &PathBuf| {
        path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"php"))
    };
    let mut places: Vec<_> = list(etc).filter(is_php).collect();
    places.extend(list(&etc.join("php")).map(|version| version.join("cli")));
    let files =
        places.into_iter().flat_map(|at| list(&at).chain(list(&at.join("conf.d"))).chain([at]));
    let is_passed = |line: &&str| {
        line.split_once('=').is_some_and(|(name, _)| PHP_SETTINGS.contains(&name.trim()))
    };
    let excerpt = |text: String| {
        let lines = text.lines().filter_map(|line| line.split(';').next()).filter(is_passed);
        lines.flat_map(|line| [line, "\n"]).collect()
    };
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "ini"));
    files.filter_map(|path| read(&path).map(|text| (path, excerpt(text)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::egress::AllowList;

    #[test]
    fn hosts_keeps_the_aliases_of_loopback_and_nothing_about_machines() {
        let original = "127.0.0.1 localhost app.test db.test # canary\n127.0.1.1 canary.corp canary
            10.0.0.9 other-canary\n::1 localhost ip6-localhost\nnonsense";
        let forwards = AllowList::parse(&["db.test:1", "db.test:2"]).unwrap().forwards();
        assert_eq!(
            hosts(original, "canary", &forwards),
            "127.0.0.1 localhost\n10.213.48.1 db.test\n127.0.1.1 praetor\n\
             127.0.0.1 app.test\n::1 localhost\n::1 ip6-localhost\n"
        );
    }

    #[test]
    fn php_keeps_its_extensions_and_loses_its_passwords() {
        let etc = tempfile::tempdir().unwrap();
        let shown = ["php.d/a.ini", "php.ini", "php/8.2/cli/conf.d/a.ini", "php/8.2/cli/php.ini"];
        for path in shown.iter().chain(&["php/8.2/fpm/php.ini", "odbc.ini"]) {
            let path = etc.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "extension=a.so; canary\nmysqli.default_pw = canary\n").unwrap();
        }
        let mut found = php(etc.path());
        found.sort_by_key(|(path, _)| path.as_os_str().to_owned());
        assert_eq!(found, shown.map(|path| (etc.path().join(path), "extension=a.so\n".to_owned())));
    }
}
