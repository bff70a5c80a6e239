//! Puts the page together. It is one document, so that a report is the same page as the dashboard.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256};

macro_rules! assets {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../dashboard/", $name)), "\n"),*)
    };
}

const STYLE: &str = assets!("page.css", "review.css", "candidates.css");

/// The page's scripts share one scope, as they do for the type checker.
const SCRIPT: &str = concat!(
    "'use strict';(() => {\n",
    assets!(
        "dom.js",
        "format.js",
        "backend.js",
        "reload.js",
        "toasts.js",
        "together.js",
        "relations.js",
        "titles.js",
        "storage.js",
        "workers.js",
        "actions.js",
        "patch.js",
        "colours.js",
        "comments.js",
        "lines.js",
        "file.js",
        "diff.js",
        "reader.js",
        "evidence.js",
        "combined.js",
        "attempts.js",
        "transcript.js",
        "prompt.js",
        "candidates.js",
        "task.js",
        "search.js",
        "list.js",
        "selection.js",
        "inbox.js",
        "camera.js",
        "graph.js",
        "figures.js",
        "timeline.js",
        "header.js",
        "keys.js",
        "main.js"
    ),
    "})();"
);

/// What the worker that lays the graph out runs. The library's licence goes wherever it does.
const LAYOUT: &str = concat!(
    "/* dagre and graphlib:\n",
    assets!("vendor/dagre.LICENSE"),
    "*/\n",
    assets!("vendor/dagre.min.js", "layout/layout.js")
);

/// What the worker that colours diffs runs.
const COLOURS: &str = concat!(
    "/* highlight.js, then jsdiff:\n",
    assets!("vendor/highlight.LICENSE", "vendor/diff.LICENSE"),
    "*/\n",
    assets!("vendor/highlight.min.js", "vendor/diff.min.js", "colours/colours.js")
);

const ICON: &str = include_str!("../../dashboard/icon.svg");

/// Allows the page's own script and style and nothing else, and makes the browser refuse to read
/// any string as markup. `connect` is where it may send requests.
pub(super) fn policy(connect: &str) -> String {
    let hash = |text| BASE64_STANDARD.encode(Sha256::digest(text));
    format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; \
         worker-src blob:; connect-src {connect}; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'; trusted-types workers",
        hash(SCRIPT),
        hash(STYLE)
    )
}

/// With a `report`, the page shows that and asks no server.
pub(super) fn html(report: Option<&Value>) -> String {
    let policy = policy(if report.is_some() { "'none'" } else { "'self'" });
    // JSON has `<` only inside strings, and without it nothing can end the element.
    let report = report.unwrap_or(&Value::Null).to_string().replace('<', "\\u003c");
    let icon = BASE64_STANDARD.encode(ICON);
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>praetor</title>
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>{STYLE}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="report">{report}</script>
<script type="text/plain" id="layout">{LAYOUT}</script>
<script type="text/plain" id="colours">{COLOURS}</script>
<script>{SCRIPT}</script>
</html>
"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_asset_ends_its_own_element_or_is_changed_by_the_parser() {
        for asset in [STYLE, SCRIPT, LAYOUT, COLOURS].map(str::to_lowercase) {
            for text in ["</script", "</style", "<!--", "\r", "\0"] {
                assert!(!asset.contains(text), "{text:?}");
            }
        }
    }
}
