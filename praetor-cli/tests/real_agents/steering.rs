//! Talk between a person and a program at work: messages, questions and proposals.

use serde_json::json;

use crate::fixture::AUTO;
use crate::rig::{Mode, Rig};
use crate::server::Step::{Call, Finish};
use crate::server::shell;

in_modes!(all: a_message_a_question_and_a_proposal_pass_in_one_conversation);

fn a_message_a_question_and_a_proposal_pass_in_one_conversation(mode: Mode) {
    let rig = Rig::new(mode);
    let steps = vec![
        shell(format!("touch draft; {}", rig.pause("tool"))),
        Finish,
        // The message has brought about this turn.
        Call("propose_task", json!({"title": "Paint the shed", "body": "It is peeling."})),
        Call("ask_person", json!({"question": "Which colour?"})),
        Finish,
        // And the answer this one.
        shell("touch final"),
        Finish,
    ];
    rig.scripted("a", json!({"verify": "test -e draft -a -e final"}), steps);
    rig.ok(&["tell", "a", "before-start"]);
    let running = rig.start(&[AUTO, &["--ask-tools"]].concat());
    rig.reached("tool");
    rig.ok(&["tell", "a", "during-tool"]);
    rig.resume("tool");
    running.finish().says("Which colour?").omits("attempt_rejected");

    rig.ok(&["status"]).says("asks: Which colour?");
    rig.ok(&["proposals"]).says("# Paint the shed").says("It is peeling.");
    let requests = rig.server.requests("a");
    assert!(requests[0].body.contains("before-start") && requests[0].body.contains("ask_person"));
    assert!(requests[2].body.contains("during-tool") && requests.len() == 5);

    rig.ok(&["answer", "a", "Bottle green."]);
    rig.run(&["--ask-tools"]).exits(0).omits("attempt_rejected");
    assert_eq!((&*rig.statuses(), &*rig.landed("draft")), ("a=done", ""));
    let transcript = rig.server.transcript("a");
    for text in ["before-start", "during-tool", "The answer: Bottle green.", "It is proposed."] {
        assert_eq!(transcript.matches(text).count(), 1, "{text}");
    }
    rig.ok(&["accept", "paint"]);
    assert!(rig.statuses().contains("paint-the-shed"));
}
