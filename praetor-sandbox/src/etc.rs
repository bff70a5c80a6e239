//! The files of `/etc` that level `full` writes itself, because the host's describe another user,
//! machine or network.

use std::fs;
use std::path::Path;

use crate::Error;
use crate::account::Account;

pub(crate) const HOSTNAME: &str = "praetor";

/// No directory server can be reached from inside.
const NSSWITCH: &str = "passwd: files\ngroup: files\nhosts: files dns\n";

/// Each file's path and text.
pub(crate) fn files(
    account: &Account,
    home: Option<&Path>,
) -> Result<Vec<(String, String)>, Error> {
    let files = [
        ("passwd", account.passwd(&of_host("passwd"), home)?),
        ("group", account.group(&of_host("group"))),
        ("nsswitch.conf", NSSWITCH.into()),
        ("hosts", format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {HOSTNAME}\n")),
    ];
    Ok(files.into_iter().map(|(name, text)| (format!("/etc/{name}"), text)).collect())
}

fn of_host(name: &str) -> String {
    String::from_utf8_lossy(&fs::read(Path::new("/etc").join(name)).unwrap_or_default()).into()
}
