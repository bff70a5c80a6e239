//! What `praetor init` installs for the user's own agents, and shell completion.

use serde_json::{Value, json};

use crate::fixture::*;

#[test]
fn init_lists_what_it_wrote_and_a_second_one_changes_nothing() {
    let project = Project::empty();
    let root = project.outside("repo");
    let listed = project.ok(&["init"]).stdout.replace(root.to_str().unwrap(), "ROOT");
    insta::assert_snapshot!(listed);
    let entry = json!({"command": "praetor", "args": ["mcp", "--project-dir", "."]});
    let registry: Value = serde_json::from_str(&project.read(".mcp.json")).unwrap();
    assert_eq!(registry, json!({"mcpServers": {"praetor": entry}}));

    let doctor = ".claude/commands/praetor-doctor.md";
    let ours = project.read(doctor);
    project.write(doctor, "mine");
    project.ok(&["init"]).omits("Wrote").omits("Linked").says("--force replaces it");
    assert_eq!(project.read(doctor), "mine");
    project.ok(&["init", "--force"]).says("Wrote .agents/commands/praetor-doctor.md");
    assert_eq!(project.read(doctor), ours);
}

#[test]
fn either_half_can_be_skipped_and_agents_are_set_up_at_the_top_of_the_checkout() {
    let project = Project::empty();
    project.write(".claude/commands/own.md", "");
    project.shell(&format!("git init -q; mkdir sub; cd sub; {PRAETOR} init --no-queue"));
    assert_eq!(
        project.shell("ls -A . sub | xargs"),
        ".: .agents .claude .git .mcp.json sub sub:\n"
    );
    assert_eq!(project.shell("ls .claude/commands"), "own.md\n");

    let project = Project::empty();
    project.ok(&["init", "--no-agents"]);
    assert_eq!(project.shell("ls -A"), ".praetor\n");
}

#[test]
fn registering_keeps_every_other_key_and_comment() {
    let project = Project::empty();
    let before = "\u{feff}// team file\r\n{\r\n\t\"inputs\": [1.50, \"é\"], /* kept */\r\n\t\"TABLE\": {\r\n\
        \t\t// theirs\r\n\t\t\"other\": {\"url\": \"http://a.invalid\", \"env\": {\"A\": \"b\"}},\r\n";
    let after = "\t},\r\n\t\"z\": null // last\r\n}\r\n";
    let files = [
        (".mcp.json", "mcpServers"),
        (".cursor/mcp.json", "mcpServers"),
        (".vscode/mcp.json", "servers"),
    ];
    for (name, table) in files {
        project.write(name, before.replace("TABLE", table) + after);
    }
    project.shell("chmod 600 .mcp.json");
    project.ok(&["init"]);
    for (name, table) in files {
        let text = project.read(name);
        let added = text.strip_prefix(&before.replace("TABLE", table)).unwrap();
        assert!(added.strip_suffix(after).unwrap().starts_with("\t\t\"praetor\": {\r\n"), "{text}");
    }
    assert_eq!(project.shell("stat -c %a .mcp.json"), "600\n");

    let own = r#"{"mcpServers": {"praetor": {"command": "old", /* why */ "env": {"A": "b"}}}}"#;
    project.write(".mcp.json", own);
    project.ok(&["init"]);
    assert_eq!(project.read(".mcp.json"), own);
    project.ok(&["init", "--force"]);
    let text = project.read(".mcp.json");
    assert!(!text.contains("old") && text.contains("/* why */") && text.contains(r#""A": "b""#));
}

#[test]
fn a_file_that_cannot_be_understood_or_lies_elsewhere_is_left_alone() {
    let project = Project::empty();
    for (text, place) in
        [("{\n  \"a\": ]", ":2:8"), ("[]", ":1:1"), (r#"{"mcpServers": 1}"#, ":1:1")]
    {
        project.write(".mcp.json", text);
        project.praetor(&["init", "--force"]).exits(1).says(&format!(".mcp.json{place}"));
        assert_eq!(project.read(".mcp.json"), text);
    }
    project.write("../elsewhere.json", "{}");
    project.shell("ln -sf ../elsewhere.json .mcp.json");
    project.praetor(&["init", "--force"]).exits(1).says("out of the checkout");
    assert_eq!(project.read("../elsewhere.json"), "{}");
}

#[test]
fn a_terminal_gets_to_choose_the_agents() {
    let Some(_) = has_program("script") else { return };
    let project = Project::empty();
    let said = project
        .shell(&format!("printf '9\\n3, Claude\\n' | script -qec '{PRAETOR} init' /dev/null"));
    assert!(said.contains("2. cursor") && said.contains("not on the list"), "{said}");
    assert_eq!(project.shell("ls -A | xargs"), ".agents .claude .codex .mcp.json .praetor\n");
}

#[test]
fn bash_completes_commands_and_flags_with_the_installed_script() {
    let mut project = Project::empty();
    project.praetor(&["--show-completion"]).exits(2).says("name one");
    project.set("SHELL", "/bin/bash");
    project.ok(&["--install-completion"]);
    let script = "../home/.local/share/bash-completion/completions/praetor";
    assert_eq!(project.read(script), project.ok(&["--show-completion"]).stdout);
    for (words, expected) in [("conf", "config"), ("run --merge-s", "--merge-strategy")] {
        let ask = format!(
            "COMP_WORDS=(praetor {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _praetor praetor ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        assert_eq!(project.shell(&format!("bash -c '. {script}; {ask}'")).trim_end(), expected);
    }
    project.ok(&["install-completion", "fish"]).says(".config/fish/completions/praetor.fish");
    project.ok(&["--install-completion", "zsh"]).says("fpath");
}
