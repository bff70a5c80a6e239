//! Images, from `context_files` and from the tool that reads files.

use serde_json::json;

use crate::fixture::http::Response;
use crate::fixture::images::{ANY_PNG, BLUE, RED, bytes};
use crate::rig::{Mode, Rig};
use crate::server::Step;
use crate::server::Step::{Call, Finish, ReadInProcess};

in_modes!([claude_key, codex_key, claude_login, codex_login, gemini_key, copilot_key, kimi_key, opencode_key]:
    the_model_sees_listed_images_and_those_that_it_reads,
);
in_modes!([claude_login, codex_login, gemini_key]: a_provider_that_refuses_images_fails_no_task);
in_modes!([opencode_key]: an_image_that_the_program_cannot_decode_fails_no_task);

fn with_images(mode: Mode) -> Rig {
    let rig = Rig::new(mode);
    rig.write("red.png", bytes(RED));
    rig.write("blue.png", bytes(BLUE));
    rig.write("data.bin", b"\x7fELF\0\0canary-inside");
    rig.commit();
    rig
}

/// Opens `blue.png` with the tool that the model has for that.
fn read_blue(mode: Mode) -> Option<Step> {
    Some(match (mode.program, mode.login) {
        ("claude", true) => Call("read", json!({"path": "blue.png"})),
        ("claude" | "codex", _) => ReadInProcess("blue.png".into()),
        // With a key, Copilot does not send what its `view` opens, under praetor or on its own.
        ("copilot", _) => return None,
        ("gemini", _) => Call("read_file", json!({"file_path": "blue.png"})),
        ("kimi", _) => Call("ReadMediaFile", json!({"path": "blue.png"})),
        _ => Call("read", json!({"filePath": "blue.png"})),
    })
}

fn the_model_sees_listed_images_and_those_that_it_reads(mode: Mode) {
    let rig = with_images(mode);
    rig.scripted(
        "a",
        json!({"context_files": ["red.png", "data.bin"]}),
        read_blue(mode).into_iter().chain([Finish]).collect(),
    );
    let ran = rig.run(&[]).exits(0).omits(ANY_PNG);

    let last = rig.server.transcript("a");
    let counts = [RED, BLUE, "canary-inside"].map(|data| last.matches(data).count());
    assert_eq!(counts, [1, read_blue(mode).iter().len(), 0], "{}", ran.said());
    assert!(last.contains("data.bin is a binary file"));
}

fn a_provider_that_refuses_images_fails_no_task(mode: Mode) {
    let rig = with_images(mode);
    let error =
        json!({"type": "invalid_request_error", "message": "This model takes no image input"});
    rig.server
        .refuse_any_with(ANY_PNG, Response::json(400, json!({"type": "error", "error": error})));
    let read = read_blue(mode).filter(|_| mode.login);
    rig.scripted(
        "a",
        json!({"context_files": ["red.png"]}),
        read.into_iter().chain([Finish]).collect(),
    );
    rig.run(&[]).exits(0);

    assert!(rig.server.requests("a").iter().any(|request| request.body.contains(RED)));
    assert!(rig.server.transcript("a").contains("red.png is an image"));
}

fn an_image_that_the_program_cannot_decode_fails_no_task(mode: Mode) {
    let rig = Rig::new(mode);
    // The header now promises 4,128 rows, which a program must scale down.
    let mut damaged = bytes(RED);
    damaged[22] = 0x10;
    rig.write(".praetor/damaged.png", damaged);
    rig.scripted("a", json!({"context_files": [".praetor/damaged.png"]}), vec![Finish]);
    rig.run(&[]).exits(0).says("starting again without images");
    assert!(rig.server.transcript("a").contains("damaged.png is an image"));
}
