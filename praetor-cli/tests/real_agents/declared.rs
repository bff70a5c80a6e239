//! A real program that the user declares, and a real login that the user exposes.

use serde_json::json;

use crate::rig::{KEY, Mode, Rig, TOKEN};
use crate::server::Step::Finish;
use crate::server::shell;

in_modes!([gemini_key]: a_declared_acp_program_lands_a_task);
in_modes!([opencode_key]: a_login_is_used_only_once_the_user_exposes_it);

fn a_declared_acp_program_lands_a_task(mode: Mode) {
    let mut rig = Rig::new(mode);
    rig.set("MY_KEY", format!("{KEY}-mine"));
    rig.configure(&format!(
        "[programs.mine]\nprotocol = 'acp'\ncommand = [{:?}, '--acp', '--model={{model}}']\n\
         model = 'my-model'\nurl = '{}'\nwire = 'gemini'\napi-key-env = 'MY_KEY'\n\
         env = ['GOOGLE_GEMINI_BASE_URL={{url}}', 'GEMINI_API_KEY={{key}}']\n",
        rig.programs.join("gemini"),
        rig.server.url(),
    ));
    rig.scripted("a", json!({"agent": "mine"}), vec![shell("echo done > work"), Finish]);
    rig.run(&[]).exits(0).omits(KEY);

    assert_eq!(rig.landed("work"), "done\n");
    let first = rig.server.requests("a").remove(0);
    assert_eq!(first.credential(), format!("{KEY}-mine"));
    assert!(first.path.contains("/my-model:"));
}

fn a_login_is_used_only_once_the_user_exposes_it(mode: Mode) {
    let mut rig = Rig::new(mode);
    let (url, authority) = (rig.server.url(), rig.outside("authority.pem"));
    rig.write("../authority.pem", rig.server.authority());
    rig.set("HTTPS_PROXY", url);
    rig.set("NODE_EXTRA_CA_CERTS", authority);
    rig.set("OPENCODE_API_KEY", "");
    rig.set("OPENCODE_MODEL", "mine/some-model");
    let login = json!({"mine": {"type": "api", "key": TOKEN}});
    rig.write("../home/.local/share/opencode/auth.json", login.to_string());
    // A made-up provider stands in for one that the program knows. Only the login has its key.
    let options = json!({"baseURL": "https://llm.invalid/v1"});
    let provider = json!({"options": options, "models": {"some-model": {}}});
    rig.write("provider.json", json!({"provider": {"mine": provider}}).to_string());
    rig.commit();
    let fields = json!({"env": {"OPENCODE_CONFIG": rig.path("provider.json")}});
    rig.scripted("a", fields, vec![shell("echo done > work"), Finish]);
    rig.praetor(&["run"]).exits(1).says("expose-login");

    rig.configure("expose-login = ['opencode']\nallow-host = ['llm.invalid']\n");
    rig.run(&[]).exits(0);
    assert_eq!(rig.landed("work"), "done\n");
    assert_eq!(rig.server.requests("a")[0].credential(), TOKEN);
    rig.ok(&["status"]).says("opencode last signed in by exposed-login");
}
