//! What each crate may know.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// Each library, the layers below it, and the crates that it must do without.
const LAYERS: [(&str, &str, &str); 8] = [
    ("graph", "", "tokio git2 rusqlite"),
    ("turn", "", "git2 rquickjs reqwest"),
    ("sandbox", "", "git2 rquickjs"),
    ("script", "turn", "git2 reqwest"),
    ("agents", "turn", "git2 landlock rusqlite"),
    ("core", "graph sandbox turn", "rquickjs clap anstream temporalio-client object_store"),
    ("integrations", "core", "git2 rusqlite rquickjs clap"),
    ("temporal", "core", "git2 rusqlite rquickjs clap"),
];

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[test]
fn each_crate_depends_only_on_the_layers_below_it() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .current_dir(workspace());
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    for (layer, below, barred) in LAYERS {
        let mut packages = metadata["packages"].as_array().unwrap().iter();
        let package =
            packages.find(|package| package["name"] == format!("praetor-{layer}")).unwrap();
        let needed = package["dependencies"].as_array().unwrap().iter();
        let needed: BTreeSet<_> = needed
            .filter(|on| on["kind"].is_null())
            .map(|on| on["name"].as_str().unwrap())
            .collect();
        let ours: Vec<_> = needed.iter().filter_map(|name| name.strip_prefix("praetor-")).collect();
        assert_eq!(ours.join(" "), below, "{layer}");
        assert!(barred.split(' ').all(|name| !needed.contains(name)), "{layer}: {needed:?}");
    }
}

#[test]
fn only_the_sandbox_lifts_the_ban_on_unsafe_code() {
    let crates = LAYERS.map(|(layer, ..)| layer).into_iter().chain(["cli"]);
    let mut grep = Command::new("grep");
    grep.args(["-rl", "unsafe_code"]).args(crates.map(|layer| format!("praetor-{layer}/src")));
    let found = grep.current_dir(workspace()).output().unwrap().stdout;
    assert_eq!(String::from_utf8(found).unwrap(), "praetor-sandbox/src/lib.rs\n");
}

/// The trait is public within core, so that git's functions can ask for it.
#[test]
fn only_the_delivery_module_has_the_right_to_commit() {
    let mut grep = Command::new("grep");
    grep.args(["-rE", r"Authority for|struct Host;", "praetor-core/src"]);
    let found = String::from_utf8(grep.current_dir(workspace()).output().unwrap().stdout).unwrap();
    let expected = "praetor-core/src/delivery/mod.rs:struct Host;\n\
                    praetor-core/src/delivery/mod.rs:impl Authority for Host {}\n";
    assert_eq!(found, expected);
}
