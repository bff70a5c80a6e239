//! PostgreSQL and Redis: one of each in every sandbox, or the user's own.

use super::*;

const SERVICES: &str = r#"setup = "psql $DATABASE_URL -c 'create table owners (name text)'"

[services.db]
command = "initdb -A trust -U postgres /tmp/db && postgres -D /tmp/db -k /tmp"
ready = "pg_isready -h localhost"
env = { DATABASE_URL = "postgres://postgres@localhost/postgres" }
timeout = "3m"

[services.cache]
command = "redis-server --dir /tmp"
ready = "redis-cli ping"
"#;

#[test]
fn two_sandboxes_at_once_each_have_their_own_servers_on_the_default_ports() {
    with_tools(&[], |project| {
        project.write(".praetor/config.toml", SERVICES);
        let read = "psql $DATABASE_URL -Atc 'table owners'; redis-cli lrange owners 0 -1";
        for (id, other) in [("left", "right"), ("right", "left")] {
            let run = format!(
                r#"set -e; psql $DATABASE_URL -c "insert into owners values ('{id}')"
                redis-cli rpush owners {id}; {}; {}; ({read}) > {id}"#,
                project.signal(id),
                project.await_signal(other)
            );
            let verify = format!("set -e; ({read}) > /tmp/rows; ! grep . /tmp/rows");
            project.task(id, json!({"run": run, "verify": verify}));
        }
        project.deliver(Delivery::Auto);
        assert_eq!(project.landed("left"), "left\nleft\n");
        assert_eq!(project.landed("right"), "right\nright\n");
        // This test's process namespace holds nothing but what it started.
        let programs = project.shell("cat /proc/[0-9]*/comm || true");
        assert!(programs.contains("sh\n"), "{programs}");
        assert!(!programs.contains("postgres") && !programs.contains("redis"), "{programs}");
    });
}

#[test]
fn psql_reaches_the_users_own_server_once_its_port_is_allowed() {
    with_tools(&[], |project| {
        // PostgreSQL refuses to run as root.
        let server =
            "initdb -N -A trust -U postgres ../db && exec postgres -D ../db -k '' -p 15432";
        let mut command = project.command("unshare");
        let _server = Running::start(command.args(["--map-user=1000", "sh", "-c", server]));
        let psql = "psql -h 127.0.0.1 -p 15432 -U postgres -Atc";
        let create = format!("{psql} 'create table answers as select 6 * 7'");
        eventually("the server", || {
            Ran::of(project.command("sh").args(["-c", &create])).code == Some(0)
        });
        let query = format!("{psql} 'table answers'");
        project.inside(&query).exits(2).says("refused");
        project.ok(&["sandbox", "allow", "127.0.0.1:15432"]);
        assert_eq!(project.inside(&query).exits(0).stdout, "42\n");
    });
}
