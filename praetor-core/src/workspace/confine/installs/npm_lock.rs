//! Whether `npm ci` would accept a tree's lock file. praetor's own `npm install` takes any.

use std::collections::BTreeSet;
use std::path::Path;

use semver::{Version, VersionReq};
use serde_json::Value;

use super::set::{Reader, Set};

/// The dependencies of the set's packages for which the lock file has no version that fits.
pub(super) fn unlocked(set: &Set, read: Reader<'_>) -> BTreeSet<String> {
    let json = |path: &Path| serde_json::from_slice::<Value>(&read(path)?).ok();
    let mut locks = ["npm-shrinkwrap.json", "package-lock.json"].into_iter();
    let lock = locks.find_map(|name| json(&set.root.join(name))).unwrap_or_default();
    let (locked, mut found) = (&lock["packages"], BTreeSet::new());
    for package in set.packages.iter().filter(|_| set.recipe.file == "package.json") {
        let folder = package.strip_prefix(&set.root).unwrap_or(package);
        let manifest = json(&package.join("package.json")).unwrap_or_default();
        // The oldest format has no such entry, and neither has a fixture.
        let Some(as_locked) = locked.get(&*folder.to_string_lossy()) else { continue };
        for table in ["dependencies", "devDependencies"] {
            for (name, range) in manifest[table].as_object().into_iter().flatten() {
                let places = folder.ancestors().map(|above| above.join("node_modules").join(name));
                let entry = places.into_iter().find_map(|it| locked.get(&*it.to_string_lossy()));
                let is_fitting = entry.is_some_and(|entry| match entry["resolved"].as_str() {
                    Some(own) if entry["link"] == true => {
                        let own = json(&set.root.join(own).join("package.json"));
                        fits(&own.unwrap_or_default()["version"], range)
                    }
                    _ => as_locked[table][name] == *range || fits(&entry["version"], range),
                });
                found.extend((!is_fitting).then(|| name.clone()));
            }
        }
    }
    found
}

/// Whether a version lies in one of npm's ranges. It fits what is no range, such as a tag or a URL.
fn fits(version: &Value, range: &Value) -> bool {
    let Some(version) = version.as_str().and_then(|it| Version::parse(it).ok()) else {
        return true;
    };
    range.as_str().unwrap_or_default().split("||").any(|range| {
        let exact = |bound: &str| match bound.starts_with(|c: char| c.is_ascii_digit()) {
            true => format!("={bound}"),
            false => bound.into(),
        };
        let bounds: Vec<_> = range.split_whitespace().map(exact).collect();
        bounds == ["*"]
            || VersionReq::parse(&bounds.join(",")).map_or(true, |it| it.matches(&version))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_fits_as_it_does_for_npm() {
        let fits = |range: &str| fits(&"1.2.3".into(), &range.into());
        for range in ["^1.0.0", "1", "1.x", "*", "", ">=1 <2", "^0.1 || ~1.2", "latest", "1 - 2"] {
            assert!(fits(range), "{range}");
        }
        for range in ["^2.0.0", "1.0.0", "~1.1.0", ">=1 <1.2", "2.x || 3"] {
            assert!(!fits(range), "{range}");
        }
    }
}
