//! `praetor sandbox allow`, for paths and registries.

use super::server::Server;
use crate::fixture::*;

const USER_CONFIG: &str = "../home/.praetor/config.toml";

#[test]
fn a_path_becomes_readable_and_only_with_the_flag_writable() {
    for level in confining_levels() {
        let project = Project::at_level(level);
        project.write("../home/data sets/a", "mine\n");
        project.write("../sibling/b", "beside\n");
        let [data, sibling] = ["home/data sets", "sibling"].map(|name| project.outside(name));
        let read = format!("cat '{}/a' {}/b", data.display(), sibling.display());
        let write = format!("echo new > {}/b", sibling.display());
        project.inside(&read).exits(1).omits("mine").omits("beside");

        project.ok(&["sandbox", "allow", data.to_str().unwrap(), "../sibling/"]);
        let expected = format!("allow-read = [\"~/data sets\", {sibling:?}]");
        assert!(project.read(USER_CONFIG).contains(&expected), "{}", project.read(USER_CONFIG));
        project.inside(&read).exits(0).says("mine\nbeside\n");
        project.inside(&write).exits(2);
        project.ok(&["sandbox", "allow", "--write", "../sibling"]);
        project.inside(&write).exits(0);
        assert_eq!(project.read("../sibling/b"), "new\n");
    }
}

#[test]
fn what_the_users_own_programs_run_is_neither_allowed_nor_suggested_for_writing() {
    let project = Project::new();
    project.write("../home/hooks/README", "");
    project.write("../home/.config/pnpm/rc", "canary");
    project.shell("git config --global core.hooksPath '~/hooks'; touch ~/.bashrc");
    for path in ["~/hooks", "~/.gitconfig", "~/.bashrc", "/usr/bin"] {
        project.praetor(&["sandbox", "allow", "--write", path]).exits(1).says("run or obey");
    }
    project.praetor(&["sandbox", "allow", "~/.config/pnpm"]).exits(1).says("credentials");
    project.ok(&["sandbox", "allow", "~/hooks", "pip"]).says("the registry is called `pypi`");
    project.inside("touch ~/hooks/pre-commit").exits(1).omits("--write");
}

#[test]
fn a_path_that_is_missing_or_shows_too_much_is_refused_and_nothing_is_written() {
    let project = Project::new();
    for name in [".env", "../home/.ssh/config", "../home/.config/gh/hosts.yml", "../sibling/a"] {
        project.write(name, "canary");
    }
    project.shell("ln -s home/.ssh ../harmless");
    let before = project.read(USER_CONFIG);
    for (path, why) in [
        ("../absent", "No such file"),
        (".env", "config set copy .env --project ."),
        (".", "is in the checkout"),
        ("~", "whole home folder"),
        ("/", "whole home folder"),
        ("~/.praetor/config.toml", "praetor's own files"),
        ("/etc", "too much"),
        ("~/.ssh/config", "credentials"),
        ("~/.config", "credentials"),
        ("../harmless", "credentials"),
    ] {
        project.praetor(&["sandbox", "allow", "npm", "../sibling", path]).exits(1).says(why);
    }
    project.praetor(&["sandbox", "allow", "--write", "npm"]).exits(2).says("is for paths");
    assert_eq!(project.read(USER_CONFIG), before);

    project.write("intranet/a", "");
    project.ok(&["sandbox", "allow", "intranet"]);
    assert!(project.read(USER_CONFIG).contains("allow-host = [\"intranet\"]"));
}

#[test]
fn a_registrys_name_opens_the_users_mirror_of_it_and_no_other() {
    for level in confining_levels() {
        let (mut project, npm, pypi) = (Project::at_level(level), Server::start(), Server::start());
        if !project.uses("curl") {
            return;
        }
        project.write("../home/.npmrc", format!("registry={}/\n", npm.url()));
        project.set("PIP_INDEX_URL", pypi.url());
        let [from_npm, from_pypi] = [&npm, &pypi].map(|server| {
            server.publish("file", "served\n");
            format!("curl -fsS {}/file", server.url())
        });
        project.inside(&from_npm).exits(22);
        project.ok(&["sandbox", "allow", "npm"]).says(&npm.address.to_string());
        project.inside(&from_npm).exits(0).says("served");
        project.inside(&from_pypi).exits(22);
        project.ok(&["sandbox", "run", "--allow-host", "pypi", "--", "sh", "-c", &from_pypi]);
    }
}
