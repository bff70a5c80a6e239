//! The store's tables, and the steps that bring an older store up to date.

use rusqlite::{Connection, TransactionBehavior};

use crate::base::{Cannot, Cause, Error, Result};

/// One entry for each schema version. Entries are only ever appended. Queries do not migrate,
/// so they must be able to read every version.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        micros INTEGER NOT NULL,
        source TEXT NOT NULL,
        task TEXT,
        kind TEXT NOT NULL
    );
    CREATE INDEX events_of_task ON events (source, task);
    CREATE TABLE tasks (
        source TEXT NOT NULL,
        id TEXT NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (source, id)
    ) WITHOUT ROWID;
    CREATE INDEX events_of_type ON events (source, kind ->> 'type');
    CREATE INDEX tasks_by_status ON tasks (source, record ->> 'status');
    CREATE TABLE parked (agent TEXT PRIMARY KEY, until_micros INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE passed_checks (fingerprint TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE effects (
        source TEXT NOT NULL,
        task TEXT NOT NULL,
        step TEXT NOT NULL,
        place TEXT NOT NULL,
        effect TEXT NOT NULL,
        PRIMARY KEY (source, task, step, place)
    );
    CREATE TABLE landings (
        merge TEXT PRIMARY KEY,
        branch TEXT NOT NULL,
        kept TEXT NOT NULL,
        landing TEXT NOT NULL,
        open INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX open_landings ON landings (branch) WHERE open;
    CREATE INDEX landings_of_result ON landings (kept);
    CREATE TABLE made (
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        source TEXT NOT NULL,
        task TEXT NOT NULL,
        PRIMARY KEY (kind, name)
    ) WITHOUT ROWID;
    CREATE INDEX made_for_task ON made (source, task);
",
    // No table changes. Records, events and landings have variants that version 1 does not know, and
    // its program takes such a value for damage and replaces the store. A record's reason is an
    // object now; one that is still text is converted as it is read.
    "",
    "
    CREATE TABLE IF NOT EXISTS imports (
        name TEXT PRIMARY KEY,
        defaults TEXT NOT NULL,
        priority TEXT NOT NULL,
        write_back INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS imported (
        origin TEXT PRIMARY KEY,
        import TEXT NOT NULL,
        task TEXT NOT NULL,
        created TEXT NOT NULL,
        digest TEXT NOT NULL,
        title TEXT NOT NULL,
        shown TEXT,
        edit TEXT
    ) WITHOUT ROWID;
",
    "ALTER TABLE imported ADD COLUMN traits TEXT NOT NULL DEFAULT '{}';",
    "
    CREATE TABLE IF NOT EXISTS jobs (
        id TEXT PRIMARY KEY,
        source TEXT NOT NULL,
        task TEXT NOT NULL,
        record TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS jobs_of_task ON jobs (source, task);
",
];

/// The store's schema version, which is 0 until it has tables. A newer one than ours is refused.
pub(super) fn version(connection: &Connection) -> Result<usize> {
    let stored = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
    let found = stored.map_err(Cause::into_error)? as usize;
    if found > MIGRATIONS.len() {
        let message = format!("the store has schema version {found}, from a newer praetor");
        return Err(Error::unavailable(message).with_hint("upgrade praetor; nothing was changed"));
    }
    Ok(found)
}

pub(super) fn migrate(connection: &mut Connection) -> Result<()> {
    if version(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let change = connection
        .transaction_with_behavior(TransactionBehavior::Immediate)
        .cannot("open the store")?;
    let pending = MIGRATIONS[version(&change)?..].concat();
    let steps = format!("{pending} PRAGMA user_version = {};", MIGRATIONS.len());
    change.execute_batch(&steps).and_then(|()| change.commit()).cannot("update the store's schema")
}
