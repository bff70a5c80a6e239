//! `praetor config`, and tracing.

use serde_json::{Value, json};

use crate::fixture::*;

const FILE: &str = "../home/.praetor/config.toml";

/// A setting, as in `4 from config`.
#[track_caller]
fn shown(project: &Project, key: &str) -> String {
    let rows: Vec<Value> =
        serde_json::from_str(&project.ok(&["config", "show", "--json"]).stdout).unwrap();
    let row = rows.iter().find(|row| row["Key"] == key).unwrap();
    format!("{} from {}", row["Value"].as_str().unwrap(), row["Source"].as_str().unwrap())
}

#[test]
fn show_names_the_source_of_each_value() {
    let project = Project::new();
    assert_eq!(shown(&project, "check-timeout"), "1h from default");
    project.ok(&["config", "set", "check-timeout", "90m"]);
    assert_eq!(shown(&project, "check-timeout"), "1h30m from config");
    project.write(".praetor/config.toml", "check-timeout = '5s'\n");
    assert_eq!(shown(&project, "check-timeout"), "5s from repository");
    project.ok(&["config", "set", "check-timeout", "1m"]).says("is stronger, and stays 5s");
    project.write("sub/file", "");
    project.ok(&["config", "set", "check-timeout", "0", "--project", "sub"]);
    assert_eq!(shown(&project, "check-timeout"), "0s from project");
    let table = project.ok(&["config", "show"]).stdout;
    assert!(table.lines().any(|line| line.split_whitespace().eq([
        "check-timeout",
        "project",
        "0s"
    ])));
    let elsewhere = project.ok(&["config", "show", "--workdir", "../signals"]).stdout;
    assert!(elsewhere.lines().any(|l| l.split_whitespace().eq(["check-timeout", "config", "1m"])));
}

#[test]
fn set_changes_one_value_and_keeps_every_comment() {
    let project = Project::new();
    let before = "# mine\nmax_parallel = 2 # two cores\nagent = codex\n\
        protect = [\n  'a', # first\n]\n\n# checks\n[gates]\n\
        lint = { run = 'old', required = false }\n\n[endpoints.mine]\nurl = 'http://a.invalid' # lab\n# end\n";
    project.write(FILE, before);
    for (key, value) in [
        ("max-parallel", "4"),
        ("stack", "YES"),
        ("protect", "b"),
        ("protect", "b"),
        ("gates.lint", "say \"x=1\""),
        ("gates", "tests=make"),
        ("endpoints.mine.url", "http://b.invalid"),
    ] {
        project.ok(&["config", "set", key, value]);
    }
    project.ok(&["config", "set", "gates.own", "true", "--project", "."]);
    let after = project.read(FILE).replace(project.outside("repo").to_str().unwrap(), "ROOT");
    insta::assert_snapshot!(after);
    assert_eq!(shown(&project, "gates"), "lint=say \"x=1\", tests=make, own=true from project");
    project.write(FILE, "executor = claude\nprotect = 'a'\n");
    project.ok(&["config", "set", "agent", "mock"]);
    assert_eq!(shown(&project, "agent"), "mock from config");
    project.ok(&["config", "set", "protect", ""]);
    assert_eq!(shown(&project, "protect"), " from config");
}

#[test]
fn a_wrong_key_or_value_changes_nothing_and_a_wrong_file_can_be_mended() {
    let project = Project::new();
    project.write(FILE, "retry = 'many'\n");
    for (args, remedy) in [
        (&["max-paralel", "2"][..], "did you mean `max-parallel`?"),
        (&["retry", "-1"], "use a whole number"),
        (&["retry.x", "1"], "has no entries"),
        (&["gates.a.required", "false"], "config edit"),
        (&["retry", "1", "--project", "nowhere"], "nowhere"),
        (&["retry"], "<VALUE>"),
    ] {
        project.praetor(&[&["config", "set"], args].concat()).exits(1).says(remedy);
        assert_eq!(project.read(FILE), "retry = 'many'\n");
    }
    project.praetor(&["config", "show"]).exits(1).says("config.toml:1:9");
    project.ok(&["config", "set", "retry", "1"]);
    assert_eq!(shown(&project, "retry"), "1 from config");
}

#[test]
fn writers_at_the_same_time_lose_nothing() {
    let project = Project::empty();
    let items = ["a", "b", "c", "d", "e", "f"];
    let writers = items.map(|item| project.start(&["config", "set", "protect", item]));
    writers.into_iter().for_each(|writer| drop(writer.finish().exits(0)));
    assert_eq!(shown(&project, "protect").matches(", ").count(), items.len() - 1);
}

#[test]
fn the_template_holds_the_defaults_and_replaces_a_file_only_by_force() {
    let project = Project::empty();
    let own = project.read(FILE);
    project.praetor(&["config", "init"]).exits(1).says("--force");
    assert_eq!(project.read(FILE), own);
    project.ok(&["config", "init", "--force"]);
    let (template, defaults) = (project.read(FILE), project.ok(&["config", "show", "--json"]));
    project.ok(&["config", "set", "retry", "2", "--project", "."]);
    assert!(project.read(FILE).starts_with(&template));

    let lines = template.lines().skip(2).map(|line| line.strip_prefix("# ").unwrap_or(line));
    project.write(FILE, lines.collect::<Vec<_>>().join("\n"));
    let spelt_out = project.ok(&["config", "show", "--json"]);
    let expected = defaults.stdout.replace(r#""Source":"default""#, r#""Source":"config""#);
    assert_eq!((spelt_out.stdout, spelt_out.stderr), (expected, String::new()));
}

#[test]
fn edit_opens_the_file_that_path_names_and_checks_it_afterwards() {
    let mut project = Project::empty();
    let path = project.outside("new folder/mine.toml");
    project.set("PRAETOR_CONFIG", &path);
    assert_eq!(project.ok(&["config", "path"]).stdout.trim_end(), path.to_str().unwrap());
    project.ok(&["config", "edit"]).says("set VISUAL or EDITOR");
    project.set("EDITOR", "sed -i 's/^# retry = 0/retry = 7/'");
    project.ok(&["config", "edit"]);
    assert_eq!(shown(&project, "retry"), "7 from config");
    project.set("VISUAL", "sed -i s/^retry/retyr/");
    project.praetor(&["config", "edit"]).exits(1).says("did you mean `retry`?");
    project.set("VISUAL", "false");
    project.praetor(&["config", "edit"]).exits(1).says("the editor `false`");
}

#[test]
fn tracing_goes_to_stderr_and_only_on_request() {
    let mut project = Project::new();
    let run = |project: &Project, id: &str, args: &[&str]| {
        project.task(id, json!({"run": "true"}));
        let ran = project.ok(args);
        assert!(!ran.stdout.contains("praetor_"));
        ran
    };
    run(&project, "a", &["run"]).omits("praetor_");
    run(&project, "b", &["-v", "run"]).says("AttemptStarted").omits("sandbox started");
    run(&project, "c", &["run", "-vv"]).says("sandbox started");
    project.set("PRAETOR_LOG", "praetor_sandbox=debug");
    run(&project, "d", &["run"]).says("sandbox started").omits("AttemptStarted");
    project.set("PRAETOR_LOG", "praetor=loud");
    project.praetor(&["status"]).exits(2).says("PRAETOR_LOG cannot be read");
}
