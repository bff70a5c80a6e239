//! The store's tables, and the steps that bring an older store up to date.

use rusqlite::{Connection, TransactionBehavior};

use crate::error::Context;
use crate::{Error, Result};

/// One entry for each schema version. Entries are only ever appended.
const MIGRATIONS: &[&str] = &["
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
"];

pub(super) fn migrate(connection: &mut Connection) -> Result<()> {
    let version = |connection: &Connection| {
        let stored =
            connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        stored.map(|version| version as usize).cannot("read the store")
    };
    if version(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let change = connection
        .transaction_with_behavior(TransactionBehavior::Immediate)
        .cannot("open the store")?;
    let found = version(&change)?;
    let Some(pending) = MIGRATIONS.get(found..) else {
        return Err(Error::unavailable(format!(
            "the store has schema version {found}, from a newer praetor"
        ))
        .with_hint("upgrade praetor; nothing was changed"));
    };
    let steps = format!("{} PRAGMA user_version = {};", pending.concat(), MIGRATIONS.len());
    change.execute_batch(&steps).and_then(|()| change.commit()).cannot("update the store's schema")
}
