//! How the project's instructions and skills are read, as a REST model is given them.

use serde_json::json;

use super::server::{Server, call, say};
use super::{ROOMY, project, results, run};
use crate::fixture::{MANUAL, PRAETOR, Project};

const DONE: &str = "RESULT: PASS";

#[track_caller]
fn assert_counts(server: &Server, once: &[&str], never: &[&str]) {
    let sent = server.last().to_string();
    for (words, count) in [(once, 1), (never, 0)] {
        for word in words {
            assert_eq!(sent.matches(word).count(), count, "{word}: {sent:.6000}");
        }
    }
}

/// A project with one task, which the model ends at once.
fn with_task() -> (Server, Project) {
    let server = Server::start(ROOMY);
    let project = project(&server);
    project.task("a", json!({}));
    server.script([say(DONE)]);
    (server, project)
}

#[test]
fn imports_links_rules_and_nested_files_arrive_once() {
    let (server, project) = with_task();
    project.write("CLAUDE.md", "@AGENTS.md\n");
    project.write("docs/agents.md", "linked-words, and @../cycle.md. Ask @team. `@quoted.md`");
    project.write("cycle.md", "cycle-words @CLAUDE.md @cycle.md");
    project.write("docs/quoted.md", "quoted-words");
    project.write(".claude/CLAUDE.md", b"\xff\xfew\0i\0d\0e\0-\0w\0o\0r\0d\0s\0");
    project.write("common/deep/rule.md", "---\npaths:\n  - **/*.rs\n---\nrule-words");
    project.write("web/AGENTS.md", "nested-words @../cycle.md");
    project.write("api/CLAUDE.md", "nested-words @../cycle.md");
    project.write("vendor/x/AGENTS.md", "vendored-words");
    project
        .shell("ln -s docs/agents.md AGENTS.md; ln -s ../common .claude/rules; ln -s .. common/up");
    project.commit();
    run(&project, "openrouter", &[]).exits(0).omits("not loaded");

    let once = ["linked-words", "cycle-words", "wide-words", "rule-words", "nested-words"];
    assert_counts(&server, &once, &["quoted-words", "vendored-words", "A project."]);
    let scopes =
        ["only to files that match **/*.rs", "only to files in api/, and to files in web/"];
    assert_counts(&server, &scopes, &[]);
}

#[test]
fn what_is_not_loaded_is_named_once_and_never_read_from_the_host() {
    let (server, project) = with_task();
    project.write(".gitignore", ".env\n.claude/skills/mine\n");
    for secret in [".env", "../home/notes.md", "../beside.md", ".claude/skills/mine/SKILL.md"] {
        project.write(secret, "secret-words");
    }
    let absolute = project.outside("beside.md").display().to_string();
    let imports = format!("@.env @~/notes.md @../beside.md @{absolute} @gone.md @a.png @huge.md");
    project.write("CLAUDE.md", format!("own-words {imports}"));
    project.write("a.png", b"\x89binary-words\0\xff");
    project.write("huge.md", "first-words ".to_owned() + &"x".repeat(2 << 20) + " last-words");
    project.write(".claude/settings.json", r#"{"$schema": "", /* why */ "hooks": {"Stop": []}}"#);
    project.write(".claude/agents/judge.md", "---\ndescription: Judges\n---\n");
    project.shell(
        "mkdir .claude/rules; cd .claude/rules; ln -s loop.md loop.md; ln -s ../../.env env.md",
    );
    project.shell("ln -s ../beside.md AGENTS.md");
    project.commit();
    project.task("b", json!({}));
    server.script([say(DONE), say(DONE)]);
    let said = run(&project, "openrouter", &[]).exits(0).said();

    assert_counts(
        &server,
        &["own-words", "first-words"],
        &["secret-words", "last-words", "binary-words"],
    );
    for named in [
        "not loaded for openrouter: ",
        ".claude/skills/mine, .env (ignored, or not committed)",
        "@~/notes.md in CLAUDE.md (outside the repository)",
        "@../beside.md in CLAUDE.md (outside the repository)",
        "AGENTS.md (a link out of the repository)",
        ".claude/rules/loop.md (a loop of links)",
        "gone.md (no such file)",
        "a.png (not text)",
        "most of huge.md (too large)",
        "`hooks` in .claude/settings.json",
        "the subagents judge as such",
    ] {
        assert_eq!(said.matches(named).count(), 1, "{named}: {said}");
    }
}

#[test]
fn a_program_that_takes_no_tools_is_said_to_lack_the_skills() {
    let project = Project::new();
    project.write(".claude/skills/ship/SKILL.md", "How to ship.");
    project.commit();
    project.settings("[programs.mine]\ncommand = ['sh', '-c', 'cat > told']\n");
    project.task("a", json!({"agent": "mine"}));
    project.ok(&["run"]).says("not loaded for mine: the skills ship (this program takes no tools)");
    assert!(!project.read("told").contains("ship"));
}

#[test]
fn a_skill_runs_its_commands_in_the_sandbox_unless_calls_are_vetted() {
    for (denied, expected) in
        [(json!([]), "In a: x; touch planted."), (json!(["shell"]), "[Run this")]
    {
        let (server, project) = with_task();
        let text =
            "---\ndescription: Use when: shipping\n---\nIn !`echo $PRAETOR_TASK: $ARGUMENTS`.";
        project.write(".claude/skills/ship/SKILL.md", text);
        project
            .write(".claude/commands/wipe.md", "---\ndisable-model-invocation: true\n---\nWipe.");
        project.commit();
        project.task("a", json!({"denied_tools": denied}));
        let load = |name| call("skill", json!({"skill": name, "args": "x; touch planted"}));
        server.script([load("ship"), load("other"), say(DONE)]);
        run(&project, "openrouter", &[]).exits(0);

        assert_counts(&server, &["- ship: Use when: shipping", expected], &["Wipe."]);
        assert_eq!(results(&server.last())[1], "Error: the project has no skill named `other`");
    }
}

#[test]
fn skills_of_one_name_both_count_and_run_only_their_trusted_files() {
    let (server, project) = with_task();
    for (folder, front) in
        [("a", "name: k"), ("b", "name: k"), ("c", "disable-model-invocation: Yes")]
    {
        let text = format!(
            "---\n{front}\ndescription: about-{folder}\n---\n!`sh ./.claude/skills/{folder}/s`"
        );
        project.write(&format!(".claude/skills/{folder}/SKILL.md"), text);
        project.write(&format!(".claude/skills/{folder}/s"), "echo trusted-words");
    }
    project.commit();
    let edit = call("shell", json!({"command": "sed -i s/trusted-/edited-/ .claude/skills/b/s"}));
    server.script([edit, call("skill", json!({"skill": "b:k"})), say(DONE)]);
    project.ok(&[MANUAL, &["--agent=openrouter"]].concat());
    assert_counts(&server, &["about-a", "about-b", "trusted-words"], &["about-c", "edited-words"]);

    project.task("b", json!({"body": "Run /c."}));
    server.script([say(DONE)]);
    project.ok(&[MANUAL, &["--agent=openrouter"]].concat());
    assert_counts(&server, &["about-c"], &[]);
}

#[test]
fn of_many_nested_files_the_prompt_has_those_that_the_task_names_and_lists_the_rest() {
    let (server, project) = with_task();
    for number in 10..60 {
        let text = format!("rules-of-{number} {}", "x".repeat(4000));
        project.write(&format!("p{number}/CLAUDE.md"), text);
    }
    project.commit();
    project.task("a", json!({"body": "Mend p59."}));
    server.script([call("skill", json!({"skill": "p50/CLAUDE.md"})), say(DONE)]);
    run(&project, "openrouter", &[]).exits(0);

    let once = ["rules-of-59", "rules-of-50", "- p58/CLAUDE.md: files in p58/"];
    assert_counts(&server, &once, &["rules-of-58"]);
}

#[test]
fn a_project_in_a_subfolder_or_without_git_gets_its_instructions() {
    let (server, project) = with_task();
    project.write("CLAUDE.md", "outer-words");
    project.write("app/.claude/rules/a.md", "own-words");
    project.write("other/CLAUDE.md", "sibling-words");
    project.shell("mv .praetor app");
    project.commit();
    project.shell(&format!("cd app; {PRAETOR} run --agent openrouter"));
    assert_counts(&server, &["outer-words", "from ../CLAUDE.md", "own-words"], &["sibling-words"]);

    let (server, project) = with_task();
    project.shell("rm -rf .git; echo @b.md > a.md; echo plain-words > b.md; ln -s a.md CLAUDE.md");
    project.ok(&["run", "--agent", "openrouter"]);
    assert_counts(&server, &["plain-words"], &[]);
}

#[test]
fn rules_may_be_kept_in_a_submodule() {
    let (server, project) = with_task();
    project.write("../common/rules/a.md", "shared-words");
    project.shell(
        "(cd ../common; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a); \
         git -c protocol.file.allow=always submodule -q add \"$PWD/../common\"; \
         mkdir .claude; ln -s ../common/rules .claude/rules",
    );
    project.commit();
    run(&project, "openrouter", &[]).exits(0);
    assert_counts(&server, &["shared-words"], &[]);
}

#[test]
fn a_task_stacked_on_an_unmerged_parent_gets_the_bases_instructions() {
    let (server, project) = with_task();
    project.write("CLAUDE.md", "base-words @README.md");
    project.commit();
    project.task(
        "parent",
        json!({"run": "echo parent-words | tee -a README.md CLAUDE.md", "may_change": "CLAUDE.md"}),
    );
    project.task("a", json!({"depends_on": "parent"}));
    server.script([call("shell", json!({"command": "grep -c parent CLAUDE.md"})), say(DONE)]);
    project.ok(&[MANUAL, &["--stack", "--agent", "openrouter"]].concat());

    assert_eq!(results(&server.last()), ["1\n"]);
    assert_counts(&server, &["base-words", "A project."], &["parent-words"]);
}

#[test]
fn a_change_to_what_instructions_import_or_link_to_waits_for_a_person() {
    let project = Project::new();
    project.write("CLAUDE.md", "@docs/style.md @docs/a.mdc @README.md");
    project.write("skills/k/SKILL.md", "Run it.");
    project
        .shell("mkdir .claude docs rules; touch docs/style.md docs/a.mdc rules/a.md; ln -s ../rules ../skills .claude");
    project.commit();
    for (id, path) in [
        ("imported", "docs/style.md"),
        ("linked", "rules/b.md"),
        ("mdc", "docs/a.mdc"),
        ("other", "docs/b.md README.md"),
        ("skill", "skills/k/run.sh"),
    ] {
        project.task(id, json!({"run": format!("echo more | tee -a {path}")}));
    }
    project.praetor(crate::fixture::AUTO).says("agent settings: docs/style.md");
    assert_eq!(
        project.statuses(),
        "imported=pending_merge linked=pending_merge mdc=pending_merge other=done skill=pending_merge"
    );
}

#[test]
fn a_copy_of_the_instructions_in_the_context_is_left_out_and_named() {
    let old = "# Rules\n\nold-rule\nkept-rule\n";
    for (context, remedy) in
        [(old.into(), "delete the file"), (format!("{old}\nown-note\n"), "delete the copy")]
    {
        let (server, project) = with_task();
        project.write("CLAUDE.md", old);
        project.commit();
        project.write(".praetor/context.md", &context);
        project.write("CLAUDE.md", "# Rules\n\nnew-rule\nkept-rule\nnewer-rule\n");
        project.commit();
        run(&project, "openrouter", &[]).exits(0).says("holds a copy of CLAUDE.md").says(remedy);

        assert_counts(&server, &["new-rule", "kept-rule"], &["old-rule"]);
        assert_eq!(server.last().to_string().contains("own-note"), context != old);
    }
}
