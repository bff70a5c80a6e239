//! The user that commands run as, and the password database that describes them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::unistd::{Group, User, getegid, geteuid};

use crate::protocol::Ids;
use crate::{Error, Level};

/// The name of root's stand-in, and of a user who has no name on the host.
const FALLBACK_NAME: &str = "praetor";

#[derive(Clone)]
pub(crate) struct Account {
    pub(crate) ids: Ids,
    pub(crate) name: String,
    full_name: String,
    group: String,
    home: PathBuf,
}

impl Account {
    /// The user as commands at this level see them.
    pub(crate) fn at(level: Level) -> Self {
        // The C library may have to ask a directory server, so it is asked once.
        static HOST: LazyLock<Account> = LazyLock::new(Account::of_host);
        let mut account = HOST.clone();
        account.ids =
            Ids { user: level.id_inside(HOST.ids.user), group: level.id_inside(HOST.ids.group) };
        if account.ids.user != HOST.ids.user {
            (account.name, account.full_name) = (FALLBACK_NAME.into(), FALLBACK_NAME.into());
        }
        if account.ids.group != HOST.ids.group {
            account.group = FALLBACK_NAME.into();
        }
        account
    }

    fn of_host() -> Self {
        let user = User::from_uid(geteuid()).ok().flatten();
        let group = Group::from_gid(getegid()).ok().flatten();
        let name = field_or(user.as_ref().map(|user| &*user.name), FALLBACK_NAME);
        Self {
            ids: Ids { user: geteuid().as_raw(), group: getegid().as_raw() },
            full_name: field_or(user.as_ref().and_then(|user| user.gecos.to_str().ok()), &name),
            group: field_or(group.as_ref().map(|group| &*group.name), &name),
            home: user.map_or("/".into(), |user| user.dir),
            name,
        }
    }

    /// The host's `/etc/passwd` with this user's entry in it. `home` replaces their own folder.
    pub(crate) fn passwd(&self, original: &str, home: Option<&Path>) -> Result<String, Error> {
        let home = match home {
            None => field_or(self.home.to_str(), "/"),
            Some(home) => home.to_str().filter(|it| is_field(it)).map(Into::into).ok_or_else(|| {
                Error::Invalid(format!(
                    "{home:?} cannot be a home folder; choose a UTF-8 path with no colon or line break"
                ))
            })?,
        };
        // The user's own shell may be hidden, or refuse logins.
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        let rest = format!("{}:{}:{home}:{shell}", self.ids.group, self.full_name);
        Ok(with_entry(original, &self.name, self.ids.user, &rest))
    }

    /// The host's `/etc/group` with this user's group in it.
    pub(crate) fn group(&self, original: &str) -> String {
        with_entry(original, &self.group, self.ids.group, "")
    }
}

fn is_field(text: &str) -> bool {
    !text.is_empty() && !text.contains([':', '\n', '\0'])
}

fn field_or(text: Option<&str>, fallback: &str) -> String {
    text.filter(|text| is_field(text)).unwrap_or(fallback).to_owned()
}

/// Puts an entry in place of those with its name or its id. The others lose their second field,
/// in which an old system keeps a password's hash.
fn with_entry(database: &str, name: &str, id: u32, rest: &str) -> String {
    let others = database.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let [other, _, number, rest] = line.splitn(4, ':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let number: u32 = number.parse().ok()?;
        (other != name && number != id).then(|| format!("{other}:x:{number}:{rest}\n"))
    });
    others.chain([format!("{name}:x:{id}:{rest}\n")]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ada() -> Account {
        Account {
            ids: Ids { user: 70001, group: 70002 },
            name: "ada".into(),
            full_name: "Ada L".into(),
            group: "staff".into(),
            home: "/net/ada".into(),
        }
    }

    #[test]
    fn a_user_of_a_directory_server_gets_an_entry() {
        let passwd = ada().passwd("root:x:0:0::/root:/bin/sh\n+::::::\n", Some("/h".as_ref()));
        let passwd = passwd.unwrap();
        assert!(passwd.starts_with("root:x:0:0::/root:/bin/sh\nada:x:70001:70002:Ada L:/h:/bin/"));
        assert_eq!(ada().group("root:x:0:\n"), "root:x:0:\nstaff:x:70002:\n");
    }

    #[test]
    fn rival_entries_and_hashes_are_left_out() {
        let host = "ada:x:5:5::/a:\nalias:x:70001:5::/b:\nold:canary:6:6::/c:\n#gone:canary:7:7:::";
        let passwd = ada().passwd(host, None).unwrap();
        assert!(
            passwd.starts_with("old:x:6:6::/c:\nada:x:70001:70002:Ada L:/net/ada:"),
            "{passwd}"
        );
        assert_eq!(passwd.lines().count(), 2);
    }

    #[test]
    fn a_home_that_would_break_the_entry_is_refused() {
        for home in ["/a:b", "/a\nroot::0:0::/:"] {
            assert!(matches!(ada().passwd("", Some(home.as_ref())), Err(Error::Invalid(_))));
        }
    }
}
