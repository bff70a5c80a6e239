//! A real Ollama, with a real model.

use std::env;
use std::net::TcpStream;
use std::path::PathBuf;

use crate::fixture::isolation::offline;
use crate::fixture::{AUTO, Project, Ran, Running, eventually};

/// In the test's own network, where nothing else listens.
const ADDRESS: &str = "127.0.0.1:11500";

#[test]
#[ignore = "run it with .ci/ollama/test"]
fn a_model_makes_a_call_and_a_long_prompt_is_not_truncated() {
    offline(|| {
        let folder = PathBuf::from(env::var_os("PRAETOR_TEST_AGENTS").unwrap());
        let project = Project::new();
        let ollama = |args: &[&str]| {
            let mut command = project.command(folder.join("programs/bin/ollama"));
            command.args(args).env("OLLAMA_HOST", ADDRESS).current_dir(&folder);
            command
        };
        let _server = Running::start(&mut ollama(&["serve"]));
        eventually("Ollama's start", || TcpStream::connect(ADDRESS).is_ok());
        Ran::of(&mut ollama(&["create", "small", "-f", "Modelfile"])).exits(0);
        project.settings(&format!(
            "agent = 'ollama'\nollama-url = 'http://{ADDRESS}'\nollama-model = 'small'\n\
             ollama-context = 4096\n"
        ));
        let task = |id: &str, text: &str| {
            project
                .write(&format!(".praetor/tasks/{id}.md"), format!("---\nid: {id}\n---\n{text}\n"));
            project.praetor(AUTO)
        };

        let ran = task("call", "Write hello to the file hello.txt");
        project.ok(&["logs", "call"]).says("wrote 5 bytes to hello.txt");
        ran.exits(0);
        assert_eq!(project.landed("hello.txt"), "hello");

        // Each digit is a token, so this passes praetor's guess by size, and Ollama must refuse it.
        task("long", &"1234567890".repeat(500)).exits(3).says("exceeds the context length");
    });
}
