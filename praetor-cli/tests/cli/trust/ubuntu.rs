//! `sandbox setup`, on a host that pretends to restrict user namespaces as Ubuntu does.
//!
//! Each command gets namespaces of its own, in which `/etc` and the kernel's settings are scratch
//! folders. A script stands in for `apparmor_parser`, so nothing is ever loaded into the kernel.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use praetor_core::sandbox::Level;

use crate::fixture::*;

const ROOT: &[&str] = &[];
const USER: &[&str] = &["unshare", "--map-user=1000", "--map-group=1000"];
const SETUP: &[&str] = &["sandbox", "setup"];

struct Ubuntu {
    project: Project,
    program: PathBuf,
}

impl Ubuntu {
    fn new() -> Option<Self> {
        has_program("unshare").filter(|_| has_level(Level::Full))?;
        let mut project = Project::new();
        project.shell("mkdir -p ../etc/apparmor.d");
        project.write("../kernel/apparmor_restrict_unprivileged_userns", "1\n");
        project.prepend_path(project.outside("bin"));
        let host = Self { project, program: PRAETOR.into() };
        host.parser_does("{ echo \"$@\"; cat; } > ../loaded");
        Some(host)
    }

    fn parser_does(&self, script: &str) {
        self.project.write("../bin/apparmor_parser", format!("#!/bin/sh\n{script}\n"));
        self.project.shell("chmod +x ../bin/apparmor_parser");
    }

    /// Level `full` fails here, since the kernel gives no new `/proc` while the old is partly covered.
    fn run(&self, who: &[&str], args: &[&str]) -> Ran {
        let script =
            r#"mount --bind ../kernel /proc/sys/kernel && mount --bind ../etc /etc && exec "$@""#;
        let mut command = self.project.command("unshare");
        command.args(["--map-root-user", "--mount", "--net", "sh", "-c", script, "sh"]);
        Ran::of(command.args(who).arg(&self.program).args(args))
    }

    fn profiles(&self) -> String {
        self.project.shell("ls -A ../etc/apparmor.d | xargs").trim().into()
    }
}

#[test]
fn errors_lead_to_setup_which_shows_a_user_the_profile_and_installs_it_for_root() {
    let Some(host) = Ubuntu::new() else { return };
    let program = Path::new(PRAETOR).canonicalize().unwrap();
    let command = format!("sudo {} sandbox setup", program.display());
    host.run(USER, &["sandbox", "run", "true"]).exits(1).says(&command).says("praetor-container");
    host.run(USER, &["doctor"]).says(&command);

    let shown = host.run(USER, SETUP).exits(0).says(&command).says("Nothing has changed").stdout;
    let head =
        format!("profile praetor \"{}\" flags=(unconfined) {{\n  userns,", program.display());
    assert!(shown.contains(&head), "{shown}");
    assert!(host.profiles().is_empty() && !host.project.outside("loaded").exists());

    for _ in 0..2 {
        host.run(ROOT, SETUP).exits(0).says("Installed and loaded /etc/apparmor.d/praetor.");
        assert_eq!(host.profiles(), "praetor");
        assert_eq!(host.project.read("../etc/apparmor.d/praetor"), shown);
        assert_eq!(host.project.read("../loaded"), format!("--replace\n{shown}"));
    }
    let file = fs::metadata(host.project.outside("etc/apparmor.d/praetor")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o644);
}

#[test]
fn a_second_copy_and_containers_get_profiles_of_their_own() {
    let Some(mut host) = Ubuntu::new() else { return };
    let first = host.run(ROOT, SETUP).exits(0).stdout;
    let folder = host.project.outside("it's \"my\" *");
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    host.program = folder.join("praetor");
    Ran::of(host.project.command("cp").arg(PRAETOR).arg(&host.program)).exits(0);

    let warning = format!("Not only root can change {}", folder.display());
    let second = host.run(ROOT, SETUP).exits(0).says(&warning).stdout;
    assert!(second.contains(r#"/it\047s \042my\042 \052/praetor" flags"#), "{second}");
    // The command that a user is given runs this very copy.
    let said = host.run(USER, SETUP).exits(0).stderr;
    let command = said.lines().find_map(|line| line.trim().strip_prefix("sudo ")).unwrap();
    host.program = "sh".into();
    assert_eq!(host.run(ROOT, &["-c", command]).exits(0).stdout, second);

    let container = format!("{command} --container");
    let ran = host.run(ROOT, &["-c", &container]).exits(0).says("apparmor=praetor-container");
    assert!(ran.stdout.contains("profile praetor-container flags=(unconfined)"));
    assert_eq!(host.profiles(), "praetor praetor-2 praetor-container");
    assert_eq!(host.project.read("../etc/apparmor.d/praetor"), first);
}

#[test]
fn a_profile_that_cannot_be_loaded_or_written_leaves_nothing_behind() {
    let Some(host) = Ubuntu::new() else { return };
    host.parser_does("echo syntax error >&2; exit 1");
    host.run(ROOT, SETUP).exits(1).says("syntax error").says("version 4").omits("Installed");
    assert_eq!(host.profiles(), "");

    host.parser_does("touch ../loaded");
    host.project.shell("rmdir ../etc/apparmor.d");
    host.run(ROOT, SETUP).exits(1).says("cannot write /etc/apparmor.d/praetor").says("--container");
    assert!(!host.project.outside("loaded").exists());
}

#[test]
fn without_the_restriction_nothing_is_installed() {
    let Some(host) = Ubuntu::new() else { return };
    host.project.write("../kernel/apparmor_restrict_unprivileged_userns", "0\n");
    host.run(ROOT, &["sandbox", "setup", "--container"]).exits(0).says("Nothing is needed");
    // A profile would not mend what else is wrong with this host.
    host.run(ROOT, SETUP).exits(1).says("`full` is not available").omits("Nothing is needed");
    assert_eq!(host.profiles(), "");

    let ran = Project::of_ordinary_user().ok(SETUP).says("Nothing is needed");
    assert!(ran.stdout.contains("userns,"));
}
