//! Statements interleaved by hand: a rival runs while one of ours is about to store a file.

mod cancelled;
mod catalog;
mod conflicts;
mod reruns;
mod store;
mod vacuum;

use std::path::PathBuf;
use std::sync::Arc;

use bayou_session::{Session, Warehouse};
use bayou_storage::Location;
use bayou_types::Result;
use itertools::Itertools;
use serde_json::Value;

use self::store::Hooked;
use crate::fixture::{Fixture, json_rows};

/// Two processes on one local warehouse.
struct Race {
    ours: Session,
    rival: Arc<Session>,
    store: Arc<Hooked>,
    fixture: Fixture,
}

impl Race {
    /// With the table `t`, which has the rows (1, 10, 'a') and (2, 20, 'b') at version 0.
    async fn new() -> Self {
        let (fixture, store) = (Fixture::new(), Arc::new(Hooked::default()));
        let folder = fixture.folder.path().join("warehouse");
        let root = Location::parse(folder.to_str().unwrap()).unwrap().root().clone();
        let warehouse = Warehouse::at(Location::new(store.clone(), root, "file:/"), None).unwrap();
        let rival = Arc::new(fixture.session());
        let race = Self { ours: Session::new(&warehouse), rival, store, fixture };
        race.rows(
            "CREATE TABLE t USING delta PARTITIONED BY (p) \
             AS SELECT * FROM VALUES (1, 10, 'a'), (2, 20, 'b') AS v(id, n, p)",
        )
        .await;
        race
    }

    /// Runs `ours`, and `rival` just before it would commit.
    async fn losing_to(&self, rival: &str, ours: &str) -> Result<String> {
        let (session, rival) = (self.rival.clone(), rival.to_owned());
        self.store
            .before_put("_delta_log/0", async move { drop(session.sql(&rival).await.unwrap()) });
        let outcome = shown(&self.ours, ours).await;
        assert!(self.store.has_fired(), "{ours} never came to its commit: {outcome:?}");
        outcome
    }

    async fn rows(&self, script: &str) -> String {
        shown(&self.rival, script).await.unwrap()
    }

    async fn table(&self) -> String {
        self.rows("SELECT id, n FROM t").await
    }

    fn path(&self, name: &str) -> PathBuf {
        self.fixture.folder.path().join("warehouse").join(name)
    }

    /// The files below a folder of the warehouse, apart from a log.
    async fn files(&self, name: &str) -> Vec<String> {
        let files =
            Location::parse(self.path(name).to_str().unwrap()).unwrap().list().await.unwrap();
        let paths = files.into_iter().map(|file| format!("/{}", file.location));
        paths.filter(|path| !path.contains("_delta_log")).collect()
    }
}

/// Sorted rows, as in `1:10 2:20`.
async fn shown(session: &Session, script: &str) -> Result<String> {
    let lines = json_rows(session.sql(script).await?).await?;
    let row = |line: &String| {
        let row: indexmap::IndexMap<String, Value> = serde_json::from_str(line).unwrap();
        row.values().map(|value| value.as_str().map_or(value.to_string(), str::to_owned)).join(":")
    };
    Ok(lines.iter().map(row).sorted().join(" "))
}

fn class(outcome: Result<String>) -> String {
    outcome.unwrap_err().class.into()
}
