//! Images and other binary files, in `context_files` and through `read`.

use serde_json::{Value, json};

use super::server::{Server, Step, call, say, shell};
use super::{PROVIDERS, ROOMY, project, results, run};
use crate::fixture::Project;
use crate::fixture::http::Response;
use crate::fixture::images::{ANY_PNG, BLUE, RED, bytes};

fn read(path: &str) -> Step {
    call("read", json!({ "path": path }))
}

fn done() -> Step {
    say("Done.\nRESULT: PASS")
}

/// A project whose task lists `red.png`, beside which lies `blue.png`.
fn with_images(server: &Server) -> Project {
    let project = project(server);
    project.write("red.png", bytes(RED));
    project.write("blue.png", bytes(BLUE));
    project.commit();
    project.task("a", json!({"context_files": ["red.png"]}));
    project
}

/// The PNG images of a request, in Base64. Only the user's messages may hold any.
fn images(request: &Value) -> Vec<&str> {
    let messages = request["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "user");
    let parts = messages.flat_map(|it| [&it["content"], &it["images"]]);
    let found = parts.filter_map(Value::as_array).flatten().filter_map(|part| {
        let url = || part["image_url"]["url"].as_str()?.strip_prefix("data:image/png;base64,");
        part.as_str().or_else(url)
    });
    found.collect()
}

#[test]
fn each_provider_gets_the_listed_image_and_the_one_that_was_read() {
    for agent in PROVIDERS {
        let server = Server::start(ROOMY);
        let project = with_images(&server);
        project
            .task("a", json!({"context_files": ["red.png"], "verify": "test -e work", "retry": 1}));
        let both =
            vec![("read", json!({"path": "blue.png"})), ("shell", json!({"command": "true"}))];
        server.script([Step::Call(both), done(), shell("touch work"), done()]);
        run(&project, agent, &[]).exits(0);

        // The last request is of the second attempt, which loaded the conversation from disk.
        let last = server.last();
        assert_eq!(images(&last), [RED, BLUE], "{agent}: {last}");
        assert_eq!(results(&last)[0], "[blue.png is an image of 32 by 32 pixels]");
        project.ok(&["logs", "a"]).says("blue.png is an image").omits(ANY_PNG);
        let stored = format!(
            "grep -rl {ANY_PNG} {} | grep -v conversation.json; true",
            project.state().display()
        );
        assert_eq!(project.shell(&stored), "");
    }
}

#[test]
fn other_binary_files_are_named_and_text_in_any_encoding_is_read() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    let utf16: Vec<_> = "\u{feff}wide 語\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let padded = |mib: usize| [bytes(RED), vec![0; mib << 20]].concat();
    let files = [
        ("wide.txt", utf16, "wide 語"),
        ("latin.txt", b"caf\xe9 cr\xe8me".to_vec(), "café crème"),
        ("text.png", b"only words".to_vec(), "only words"),
        ("data.txt", b"\x7fELF\0\0canary-inside".to_vec(), "data.txt is a binary file"),
        ("cut.png", bytes(RED)[..50].to_vec(), "cut.png is a damaged image"),
        ("large.png", padded(4), "large.png is an image over the limit"),
        ("huge.png", padded(9), "huge.png is a"),
        (".praetor/notes/huge.bin", vec![0; 9 << 20], "huge.bin is a binary file"),
    ];
    let (kept, uncommitted) = files.split_at(files.len() - 1);
    kept.iter().for_each(|(name, contents, _)| project.write(name, contents));
    project.commit();
    project.write(uncommitted[0].0, &uncommitted[0].1);
    project.task("a", json!({"context_files": files.each_ref().map(|(name, ..)| *name)}));
    let reads = kept.iter().map(|(name, ..)| ("read", json!({ "path": name })));
    server.script([Step::Call(reads.collect()), done()]);
    run(&project, "mine", &[]).exits(0);

    let last = server.last();
    for (_, _, expected) in &files {
        assert!(last["messages"][1]["content"].as_str().unwrap().contains(expected), "{expected}");
    }
    assert_eq!(results(&last).len(), kept.len());
    for ((_, _, expected), result) in kept.iter().zip(results(&last)) {
        assert!(result.contains(expected), "{result}");
    }
    for mangled in ["canary-inside", ANY_PNG, "\u{fffd}", "\\u0000"] {
        assert!(!last.to_string().contains(mangled), "{mangled}");
    }
    project.ok(&["logs", "a"]).says("praetor: the context file cut.png is a damaged image");
}

#[test]
fn an_image_that_is_ignored_or_outside_the_project_is_refused_as_text_is() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    project.write("../home/private.png", bytes(RED));
    project.write("ignored.png", bytes(RED));
    project.shell("echo ignored.png >> .gitignore; ln -s ../home/private.png link.png");
    project.commit();
    project.task("a", json!({"context_files": ["link.png"]}));
    project.task("b", json!({"context_files": ["ignored.png"]}));
    let ran = run(&project, "mine", &[]).exits(3);
    ran.says("link.png is ignored or outside").says("ignored.png is ignored or outside");
    assert!(server.chats().is_empty());
}

#[test]
fn an_image_in_git_lfs_is_read_from_the_checkout() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    let pointer = "version https://git-lfs.github.com/spec/v1\\noid sha256:0\\nsize 1\\n";
    project.shell(&format!("git config filter.lfs.clean 'cat > /dev/null; printf \"{pointer}\"'"));
    project.write(".gitattributes", "*.png filter=lfs\n");
    project.write("red.png", bytes(RED));
    project.commit();
    assert!(project.shell("git cat-file -p HEAD:red.png").starts_with("version"));
    project.task("a", json!({"context_files": ["red.png"]}));
    server.script([done()]);
    run(&project, "mine", &[]).exits(0);
    assert_eq!(images(&server.last()), [RED]);
}

#[test]
fn a_model_that_is_listed_without_vision_is_sent_only_the_names() {
    for agent in PROVIDERS {
        let server = Server::start(ROOMY);
        server.describe_model(json!({"architecture": {"input_modalities": ["text"]},
            "capabilities": if agent == "ollama" { json!(["tools"]) } else { json!({"vision": false}) }}));
        let project = with_images(&server);
        server.script([read("blue.png"), done()]);
        run(&project, agent, &[]).exits(0);

        let last = server.last().to_string();
        assert!(server.chats().len() == 2 && !last.contains(ANY_PNG), "{agent}");
        assert!(["red", "blue"].iter().all(|it| last.contains(&format!("{it}.png is not shown"))));
    }
}

#[test]
fn an_image_that_the_server_refuses_is_named_and_the_task_goes_on() {
    for (agent, refused, status, words, left) in [
        ("openrouter", ANY_PNG, 404, "No endpoints found that support image input", &[][..]),
        ("ollama", ANY_PNG, 500, "this model is missing data required for image input", &[]),
        ("mine", BLUE, 400, "invalid request", &[RED]),
        ("mine", BLUE, 413, "too large", &[RED]),
    ] {
        let server = Server::start(ROOMY);
        server.refuse_if(move |request| {
            let refusal = Response::json(status, json!({ "error": words }));
            request.to_string().contains(refused).then_some(refusal)
        });
        let project = with_images(&server);
        server.script([read("blue.png"), shell("true"), done()]);
        run(&project, agent, &[]).exits(0);

        let last = server.last();
        assert_eq!(images(&last), left, "{words}");
        assert!(results(&last)[0].ends_with("[the image blue.png is not shown]"), "{last}");
        // Each image is refused once.
        assert_eq!(server.chats().len(), 3 + 2 - left.len(), "{words}");
        project.ok(&["logs", "a"]).says("asking again with images named");
    }
}

#[test]
fn a_large_file_does_not_fill_a_small_context_and_a_prompt_takes_twenty_images() {
    let server = Server::start(8000);
    let project = project(&server);
    let names: Vec<_> = (0..22).map(|number| format!(".praetor/{number}.png")).collect();
    for (number, name) in names.iter().enumerate() {
        project.write(name, [bytes(RED), vec![0; if number == 0 { 1 << 20 } else { 0 }]].concat());
    }
    project.task("a", json!({ "context_files": names }));
    server.script([done()]);
    run(&project, "mine", &[]).exits(0);

    assert_eq!(images(&server.last()).len(), 20);
    project
        .ok(&["logs", "a"])
        .says("21.png is an image of 32 by 32 pixels, and is not")
        .omits("compacted");
}
