//! Merge requests by push options, on a bare repository whose hook stands where GitLab would.

use serde_json::json;

use super::{STACK, give_agent, script};
use crate::fixture::Project;

const HOOK: &str = "#!/bin/sh\nread old new ref\n[ $ref = refs/heads/main ] && exit\n\
    [ -e ../closed ] && echo 'no pushes on Fridays' && exit 1\n\
    env | grep ^GIT_PUSH_OPTION_ | sort > ../options-${ref##*/}\n\
    echo \"View merge request: https://gitlab.example.test/g/p/-/merge_requests/7\"\n";

#[test]
fn a_merge_request_is_opened_by_push_options_and_its_landing_is_found_by_fetching() {
    let project = Project::new();
    give_agent(&project, "forge = 'gitlab'");
    project.shell("git clone -q --bare . ../remote; git remote add origin ../remote; git clone -q ../remote ../theirs");
    project.write("../remote/hooks/pre-receive", HOOK);
    project.shell("cd ../remote; chmod +x hooks/pre-receive; git config receive.advertisePushOptions true; touch ../closed");
    project.write(".git/hooks/pre-push", "#!/bin/sh\nexit 1\n");
    project.shell("chmod +x .git/hooks/pre-push");
    project.task("a", json!({}));
    project.task("b", json!({"depends_on": ["a"]}));
    script(&project, "a", 1, r"echo 1 > a; printf '%s\n' 'Done.\n/merge' /close");

    project
        .praetor(STACK)
        .exits(3)
        .says("no pushes on Fridays")
        .says("opened, but not followed")
        .says("pre-push");
    project.shell("rm ../closed");
    project.ok(&["sync"]);
    project.ok(STACK).says("praetor does not follow it");
    project
        .ok(&["status", "--json"])
        .says("\"pull_request\":\"https://gitlab.example.test/g/p/-/merge_requests/7\"");
    let options = project.read("../options-a");
    for option in [
        "=merge_request.create\n",
        "=merge_request.target=main\n",
        "=merge_request.title=Task a\n",
        "> Done.",
    ] {
        assert!(options.contains(option), "{options}");
    }
    assert!(!options.contains("\\n/") && !options.contains("/close"), "{options}");
    assert!(project.read("../options-b").contains("=merge_request.target=praetor/a\n"));

    project.shell("cd ../theirs; git fetch -q; git merge -q --squash origin/praetor/a; git commit -qm Squashed; git push -q");
    project.shell("git -C ../remote branch -qD praetor/a");
    project.ok(&["sync"]);
    assert_eq!(project.statuses(), "a=done b=pending_merge");
    assert!(project.read("../options-b").contains("=merge_request.target=main\n"));
    assert_eq!(project.shell("git -C ../remote diff --name-only main...praetor/b"), "b\n");
    project.ok(&["cancel", "b"]).says("close that yourself");
}
