//! Older kernels and stricter containers, as `pretend.c` imitates them.

use praetor_sandbox::{Error, Level, probe, self_test};

use crate::fixture::*;

const ROLE: &str = "PRAETOR_TEST_PRETENDING";
const CANNOT_PRETEND: i32 = 77;

/// Runs the named test again on each pretended host, with the number in its role variable.
async fn pretend(test: &str, host: &str, numbers: &[u32]) {
    let project = Project::new();
    let program = project.compile("pretend", include_str!("pretend.c"));
    for number in numbers.iter().map(u32::to_string) {
        let mut command = tokio::process::Command::new(&program);
        command.args([host, &number]).arg(std::env::current_exe().unwrap()).env(ROLE, &number);
        let output = command.args(["--exact", test]).output().await.unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        match output.status.code() {
            Some(CANNOT_PRETEND) => skip(&format!("this host cannot imitate `{host} {number}`")),
            _ => assert!(report.contains("ok. 1 passed"), "{host} {number}: {report}"),
        }
    }
}

#[tokio::test]
async fn each_landlock_version_has_exactly_the_gaps_named_for_it() {
    let Ok(version) = std::env::var(ROLE) else {
        let test = "other_hosts::each_landlock_version_has_exactly_the_gaps_named_for_it";
        return pretend(test, "landlock", &[0, 1, 2, 3, 4, 6]).await;
    };
    let levels = match version.parse::<u32>().unwrap() {
        0 | 1 => {
            assert!(matches!(probe(Level::Landlock).await, Err(Error::Unavailable { .. })));
            full().await
        }
        _ => confining().await,
    };
    for level in levels {
        for finding in self_test(level, &Project::new().path("scratch")).await.unwrap() {
            assert_eq!(finding.denied, !finding.known_gap, "{level}: {finding:?}");
        }
    }
}

#[tokio::test]
async fn another_systems_level_is_refused_with_the_name_of_this_ones() {
    let levels = [Level::Full, Level::Landlock, Level::Seatbelt];
    assert!(Level::default().is_native() && !levels.iter().all(|level| level.is_native()));
    for foreign in levels.into_iter().filter(|level| !level.is_native()) {
        let error = probe(foreign).await.unwrap_err();
        assert!(matches!(error, Error::Unavailable { level, .. } if level == foreign), "{error}");
        assert!(error.ways_forward().unwrap().contains(&format!("--sandbox {}", Level::default())));
    }
}

#[tokio::test]
async fn without_user_namespaces_full_fails_closed_and_landlock_works() {
    if std::env::var(ROLE).is_err() {
        let test = "other_hosts::without_user_namespaces_full_fails_closed_and_landlock_works";
        return pretend(test, "no-userns", &[0]).await;
    }
    let error = probe(Level::Full).await.unwrap_err();
    assert!(
        matches!(&error, Error::Unavailable { level: Level::Full, step, .. } if step.contains("user"))
    );
    let program = std::env::current_exe().unwrap();
    assert!(error.ways_forward().unwrap().contains(program.file_name().unwrap().to_str().unwrap()));
    for level in available(&[Level::Landlock]).await {
        let findings = self_test(level, &Project::new().path("scratch")).await.unwrap();
        assert!(!findings.is_empty() && !findings.iter().any(|finding| finding.is_breach()));
    }
}
