//! The common package registries, by the names that `allow-host` takes in place of their hosts.

use std::path::PathBuf;

use toml_edit::DocumentMut;

use super::Environment;
use crate::base::text;

pub(crate) struct Registry {
    pub(crate) name: &'static str,
    hosts: &'static [&'static str],
    /// Hosts that it redirects to, which serve much else too.
    redirects: &'static [&'static str],
    mirrors: &'static [Mirror],
    /// What its tools print, in lower case, when they need it and were told to stay offline.
    pub(crate) offline_messages: &'static [&'static str],
    /// What they print when it did not answer, if that names no host.
    pub(crate) failure_messages: &'static [&'static str],
}

/// Where a user names a mirror.
enum Mirror {
    Variable(&'static str),
    /// The lines `KEY = URL` of a file, and the variable that says the same, if there is one.
    Key(File, &'static str, Option<&'static str>),
    /// The `<mirror>` elements of Maven's settings.
    Maven,
    /// The source or registry that Cargo's settings put in place of the public one.
    Replacement(File),
}

/// A variable, its default below the home folder, and the rest of the file's path.
struct File(&'static str, &'static str, &'static str);

const PIP: Option<&str> = Some("PIP_INDEX_URL");
const UV_SETTINGS: File = File("XDG_CONFIG_HOME", ".config", "uv/uv.toml");

/// Of two mirrors for one variable, the later counts.
pub(crate) const REGISTRIES: &[Registry] = &[
    Registry {
        name: "npm",
        hosts: &["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"],
        redirects: &[],
        mirrors: &[
            Mirror::Variable("NPM_CONFIG_REGISTRY"),
            Mirror::Variable("npm_config_registry"),
            Mirror::Variable("COREPACK_NPM_REGISTRY"),
            Mirror::Variable("YARN_NPM_REGISTRY_SERVER"),
            Mirror::Key(File("NPM_CONFIG_USERCONFIG", ".npmrc", ""), "registry", None),
        ],
        offline_messages: &["enotcached", "err_pnpm_no_offline"],
        failure_messages: &["err_pnpm_fetch", "err_pnpm_meta_fetch", "error when performing the"],
    },
    Registry {
        name: "pypi",
        hosts: &["pypi.org", "files.pythonhosted.org", "pypi.python.org"],
        redirects: &[],
        mirrors: &[
            Mirror::Key(File("HOME", "", "/etc/pip.conf"), "index-url", PIP),
            Mirror::Key(File("HOME", "", ".pip/pip.conf"), "index-url", PIP),
            Mirror::Key(File("XDG_CONFIG_HOME", ".config", "pip/pip.conf"), "index-url", PIP),
            Mirror::Key(File("PIP_CONFIG_FILE", "/dev/null", ""), "index-url", PIP),
            Mirror::Key(UV_SETTINGS, "index-url", Some("UV_INDEX_URL")),
            Mirror::Key(UV_SETTINGS, "url", None),
            Mirror::Variable("PIP_INDEX_URL"),
            Mirror::Variable("UV_DEFAULT_INDEX"),
            Mirror::Variable("UV_INDEX_URL"),
        ],
        offline_messages: &["network connectivity is disabled", "the network was disabled"],
        failure_messages: &["no matching distribution found", "could not install packages"],
    },
    Registry {
        name: "crates",
        hosts: &["index.crates.io", "static.crates.io", "crates.io"],
        redirects: &[],
        mirrors: &[
            Mirror::Replacement(File("CARGO_HOME", ".cargo", "config.toml")),
            Mirror::Replacement(File("CARGO_HOME", ".cargo", "config")),
        ],
        offline_messages: &[
            "offline mode (--offline)",
            "offline mode (via `--offline`)",
            "but --offline was specified",
        ],
        failure_messages: &["download of config.json failed", "failed to download"],
    },
    Registry {
        name: "go",
        hosts: &["proxy.golang.org", "sum.golang.org"],
        redirects: &["storage.googleapis.com"],
        mirrors: &[
            Mirror::Key(File("XDG_CONFIG_HOME", ".config", "go/env"), "GOPROXY", Some("GOPROXY")),
            Mirror::Variable("GOPROXY"),
        ],
        offline_messages: &["disabled by goproxy=off"],
        failure_messages: &[],
    },
    Registry {
        name: "maven",
        hosts: &[
            "repo.maven.apache.org",
            "repo1.maven.org",
            "plugins.gradle.org",
            "plugins-artifacts.gradle.org",
            "services.gradle.org",
        ],
        redirects: &[],
        mirrors: &[Mirror::Maven],
        offline_messages: &["in offline mode and the artifact", "available for offline mode"],
        failure_messages: &["could not transfer artifact"],
    },
];

impl Registry {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        REGISTRIES.iter().find(|registry| registry.name.eq_ignore_ascii_case(name))
    }

    /// The hosts that serve only this registry: the public ones, and the user's mirrors.
    pub(crate) fn own_hosts(&self, environment: &Environment) -> Vec<String> {
        let mut hosts: Vec<String> = self.hosts.iter().map(|host| (*host).into()).collect();
        for urls in self.mirrors.iter().flat_map(|mirror| mirror.read(environment)) {
            for host in urls.split([',', '|']).filter_map(host_of) {
                if !hosts.contains(&host) {
                    hosts.push(host);
                }
            }
        }
        hosts
    }

    /// Every host that a download from it may need.
    pub(crate) fn all_hosts(&self, environment: &Environment) -> Vec<String> {
        let redirects = self.redirects.iter().map(|host| (*host).into());
        self.own_hosts(environment).into_iter().chain(redirects).collect()
    }

    /// Whether these entries of `allow-host` name it, or one of its hosts.
    pub(crate) fn is_among(&self, listed: &[String], environment: &Environment) -> bool {
        let hosts = self.own_hosts(environment);
        listed.iter().map(|entry| entry.to_lowercase()).any(|entry| {
            let entry = entry.strip_suffix(":443").unwrap_or(&entry);
            let covers = |host: &String| match entry.strip_prefix('*') {
                Some(parent) => host.ends_with(parent),
                None => host == entry,
            };
            entry == self.name || hosts.iter().any(covers)
        })
    }
}

/// The entries of `allow-host`, with the hosts of each registry that they name. The name itself
/// stays, since a machine on the local network may have it.
pub(crate) fn expand(listed: &[String], environment: &Environment) -> Vec<String> {
    let named = listed.iter().filter_map(|entry| Registry::named(entry));
    listed.iter().cloned().chain(named.flat_map(|it| it.all_hosts(environment))).collect()
}

/// The variables that would send tools to the user's mirrors, each with its URL.
pub(crate) fn mirror_variables(environment: &Environment) -> Vec<(&'static str, String)> {
    let named = |mirror: &Mirror| match mirror {
        Mirror::Variable(name) | Mirror::Key(_, _, Some(name)) => {
            Some((*name, mirror.read(environment).pop()?))
        }
        _ => None,
    };
    REGISTRIES.iter().flat_map(|registry| registry.mirrors).filter_map(named).collect()
}

/// The `id`, `mirrorOf` and `url` of each mirror in the user's Maven settings, as XML text.
pub(crate) fn maven_mirrors(environment: &Environment) -> Vec<[String; 3]> {
    let settings = File("HOME", "", ".m2/settings.xml").read(environment);
    let settings = format!("-->{settings}");
    let live = settings.split("<!--").filter_map(|it| Some(it.split_once("-->")?.1));
    let live: String = live.collect();
    let fields = |mirror: &str| {
        let mirror = mirror.split("</mirror>").next().unwrap_or_default();
        let field = |name| Some(mirror.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        ["id", "mirrorOf", "url"].map(|name| field(name).unwrap_or_default().trim().to_owned())
    };
    live.split("<mirror>").skip(1).map(fields).collect()
}

impl Mirror {
    fn read(&self, environment: &Environment) -> Vec<String> {
        match self {
            Self::Variable(name) => {
                Vec::from_iter(environment.var(name).map(|url| url.to_string_lossy().into()))
            }
            Self::Key(file, wanted, _) => {
                let contents = file.read(environment);
                let pairs = contents.lines().filter_map(|line| line.split_once('='));
                let pairs = pairs.filter(|(key, _)| key.trim().replace('_', "-") == *wanted);
                let urls = pairs.filter_map(|(_, rest)| rest.split_whitespace().next());
                urls.map(|url| url.trim_matches(['"', '\'']).into()).collect()
            }
            Self::Replacement(file) => {
                let settings = file.read(environment).parse().unwrap_or_default();
                Vec::from_iter(replacement(&settings).map(Into::into))
            }
            Self::Maven => maven_mirrors(environment).into_iter().map(|[_, _, url]| url).collect(),
        }
    }
}

impl File {
    /// A file that cannot be read counts as empty.
    fn read(&self, environment: &Environment) -> String {
        self.path(environment).and_then(|path| text::read(&path).ok()).unwrap_or_default()
    }

    fn path(&self, environment: &Environment) -> Option<PathBuf> {
        let Self(variable, default, rest) = self;
        let start =
            environment.path(variable).or_else(|| Some(environment.path("HOME")?.join(default)))?;
        Some(if rest.is_empty() { start } else { start.join(rest) })
    }
}

fn replacement(settings: &DocumentMut) -> Option<&str> {
    let field = |table, name: &str, key| settings.get(table)?.get(name)?.get(key)?.as_str();
    // The limit ends a cycle.
    let chain = std::iter::successors(Some("crates-io"), |it| field("source", it, "replace-with"));
    let name = chain.take(8).last()?;
    field("source", name, "registry").or_else(|| field("registries", name, "index"))
}

/// The entry of `allow-host` that covers a URL.
fn host_of(url: &str) -> Option<String> {
    let (_, rest) = url.split_once("://").filter(|(scheme, _)| scheme.contains("http"))?;
    let authority = rest.split(['/', '?', '#', '"', '\'']).next()?.rsplit('@').next()?;
    let host = [":443", ":80"].iter().find_map(|port| authority.strip_suffix(port));
    let host = host.unwrap_or(authority).to_lowercase();
    (praetor_sandbox::valid_host(&host) && !host.contains('*')).then_some(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stands_for_the_users_mirrors_too_and_for_nothing_commented_out() {
        let home = tempfile::tempdir().unwrap();
        for (name, text) in [
            (".npmrc", "registry = https://u:canary@npm.test/all/ ; x\n#registry=https://old.test"),
            (".pip/pip.conf", "[global]\r\nindex_url = http://Pip.test:3141/simple\r\n"),
            (
                ".cargo/config.toml",
                "[source]\ncrates-io.replace-with = 'm'\nother.registry = 'https://old.test'
                m.registry = 'sparse+https://cargo.test:443/i/'",
            ),
            (
                ".m2/settings.xml",
                "<!-- <mirror><url>https://old.test</url></mirror> --><url>https://old.test</url>
                <mirrors><mirror><id>a</id><url> https://mvn.test/m2 </url></mirror></mirrors>",
            ),
        ] {
            std::fs::create_dir_all(home.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(home.path().join(name), text).unwrap();
        }
        let environment = Environment::new("/").with_var("HOME", home.path());
        let environment = environment.with_var("GOPROXY", "https://a.test|https://b.test,direct");
        let own = |name: &str| {
            let all = expand(&[name.into()], &environment);
            assert_eq!(all[0], name);
            all.into_iter().filter(|host| host.contains(".test")).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(
            ["npm", "pypi", "crates", "go", "maven", "intranet"].map(own),
            ["npm.test", "pip.test:3141", "cargo.test", "a.test b.test", "mvn.test", ""]
        );
    }
}
