//! The demo's project and its tasks. They need nothing but a shell.

use std::fs;
use std::path::Path;

use praetor_core::{Result, Task};

const FILES: [(&str, &str); 4] = [
    ("README.md", "# Shop\n\n`sh total.sh` adds up the prices in `prices.csv`.\n"),
    ("supplier.txt", "tea 4\nbread 3\ncheese 35\n"),
    ("total.sh", "# Prints the sum of the prices in prices.csv.   \ntotal=0  \necho \"$total\"\n"),
    (
        "test.sh",
        "total=$(sh total.sh)\n\
         [ \"$total\" = 42 ] || { echo \"expected 42, got $total\"; exit 1; }\n",
    ),
];

pub(super) fn write(folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    Ok(FILES.into_iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?)
}

pub(super) fn tasks() -> Result<Vec<Task>> {
    let task = |id, body: &str, verify: &str| -> Result<Task> {
        Ok(Task::new(id, body)?.verify(verify).retry(2).protect("test.sh"))
    };
    Ok(vec![
        task(
            "fetch",
            "Copy supplier.txt into prices.csv, as `name,price` lines with no heading.",
            "grep -qx cheese,35 prices.csv",
        )?,
        task(
            "lint",
            "Remove the spaces at the ends of lines in total.sh, and change nothing else.",
            "! grep -n ' $' total.sh",
        )?,
        task(
            "audit",
            "Write AUDIT.md, listing every shell script in the project.",
            "grep -q total.sh AUDIT.md",
        )?,
        task("test", "Make total.sh add up prices.csv, so that test.sh passes.", "sh test.sh")?
            .after("fetch")
            .after("lint"),
        task(
            "ship",
            "Write RELEASE.md, with the total that total.sh prints and what AUDIT.md lists.",
            "sh test.sh && grep -q 42 RELEASE.md && grep -q total.sh RELEASE.md",
        )?
        .after("test")
        .after("audit"),
    ])
}
