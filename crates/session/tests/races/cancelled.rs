//! Statements whose futures are dropped.

use tokio::sync::oneshot;

use super::Race;
use crate::fixture::run;

impl Race {
    /// Cancels `statement` while it stores a file whose path holds `part`. The put then goes on.
    async fn cancel_at(&self, part: &'static str, statement: &str) {
        let ((reach, reached), (resume, resumed)) = (oneshot::channel(), oneshot::channel());
        self.store.before_put(part, async move {
            reach.send(()).unwrap();
            resumed.await.unwrap()
        });
        tokio::select! {
            _ = self.ours.sql(statement) => panic!("{statement} stores no {part}"),
            _ = reached => {}
        }
        let _ = resume.send(());
        bayou_session::settled().await;
    }
}

#[test]
fn a_cancelled_command_removes_its_files() {
    run(async {
        let race = Race::new().await;
        let before = race.files("t").await;
        for write in ["INSERT INTO t VALUES (3, 30, 'a'), (4, 40, 'b')", "UPDATE t SET n = 0"] {
            race.cancel_at("p=b", write).await;
            assert_eq!(race.files("t").await, before);
        }
        assert_eq!(race.table().await, "1:10 2:20");
    });
}

#[test]
fn a_commit_that_is_on_its_way_keeps_its_files() {
    run(async {
        let race = Race::new().await;
        race.cancel_at("1.json", "UPDATE t SET n = 0").await;
        assert_eq!(race.table().await, "1:0 2:0");
    });
}

#[test]
fn a_cancelled_create_leaves_nothing_and_frees_the_name() {
    run(async {
        let race = Race::new().await;
        for (format, part) in [("delta", "part-"), ("delta", "0.json"), ("parquet", "part-")] {
            let create = format!("CREATE TABLE u USING {format} AS SELECT * FROM t");
            race.cancel_at(part, &create).await;
            assert!(!race.path("u").exists(), "{format} at {part}");
            assert_eq!(race.rows(&format!("{create}; SELECT count(*) FROM u")).await, "2");
            race.rows("DROP TABLE u").await;
        }
    });
}

#[test]
fn a_rename_that_has_begun_is_finished() {
    run(async {
        let race = Race::new().await;
        race.cancel_at("_bayou.catalog", "ALTER TABLE t RENAME TO u").await;
        assert_eq!(race.rows("SELECT count(*) FROM u").await, "2");
    });
}
