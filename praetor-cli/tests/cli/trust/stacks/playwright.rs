//! The system's Chromium under Playwright.

use super::*;

/// Clicks a button on a page of its own server.
const TEST: &str = r#"
const page = "<button onclick='this.textContent = 6 * 7'>press</button>";
const server = require("http").createServer((_, to) => to.setHeader("content-type", "text/html").end(page));
server.listen(8080, async () => {
  const browser = await require("playwright-core").chromium.launch(require("./launch.json"));
  const tab = await browser.newPage();
  await tab.goto("http://localhost:8080");
  await tab.click("button");
  await tab.screenshot({ path: require("os").homedir() + "/page.png" });
  console.log("the button says", await tab.textContent("button"));
  await browser.close();
  server.close();
});
"#;

fn prepare(project: &Project, launch: serde_json::Value) {
    let driver = installed("node_modules/playwright-core");
    let manifest = json!({"devDependencies": {"playwright-core": "*"}});
    project.write("package.json", manifest.to_string());
    project.write("launch.json", launch.to_string());
    project.write("test.js", TEST);
    project.write(".gitignore", "node_modules/\n");
    project.shell(&format!("mkdir node_modules && cp -r {} node_modules/", driver.display()));
    project.commit();
}

fn passes_outside_and_inside(project: &Project) {
    assert_eq!(project.shell("node test.js"), "the button says 42\n");
    project.task("click", json!({"run": "node test.js > seen"}));
    project.deliver(Delivery::Auto);
    assert_eq!(project.landed("seen"), "the button says 42\n");
}

#[test]
fn it_drives_the_chromium_on_the_path() {
    with_tools(&["node", "chromium"], |project| {
        prepare(&project, json!({"executablePath": project.shell("command -v chromium").trim()}));
        passes_outside_and_inside(&project);
    });
}

#[test]
fn it_finds_a_browser_in_its_own_folder_below_the_home() {
    with_tools(&["node", "chromium"], |project| {
        prepare(&project, json!({"channel": "chromium"}));
        project.shell(
            r#"set -e; at=$(node -p 'require("playwright-core").chromium.executablePath()')
            mkdir -p "${at%/*}"; cp "$(command -v chromium)" "$at""#,
        );
        passes_outside_and_inside(&project);
        project.assert_copy_on_write(&[".cache/ms-playwright"]);
        project.write("../home/.config/chromium/Default/Cookies", "canary");
        project.assert_credentials_hidden(&[".config/chromium/Default/Cookies"]);
    });
}
