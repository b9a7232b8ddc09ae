//! Statements over a source and a catalog that the crates do not know.

use crate::catalog::{Lake, Switches};
use crate::source::Squares;
use bayou_session::limits::STACK_BYTES;
use bayou_session::{Session, Warehouse, render};
use bayou_spark::parse_query;
use bayou_spark::plan::{Node, Read, ReadOptions};
use bayou_storage::Location;
use bayou_streams::{OutputMode, Streams, Trigger, WriteStream};
use bayou_types::{ErrorKind, Name};
use futures::TryStreamExt;
use futures::future::try_join_all;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use tempfile::TempDir;

const MERGE: &str = "MERGE INTO lake.db.t USING squares s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";

struct World {
    folder: TempDir,
    warehouse: Warehouse,
    session: Session,
    switches: Arc<Switches>,
}

/// Runs a test that has the table `lake.db.t`, and the view `squares` of four rows.
fn run<F: Future<Output = ()> + Send + 'static>(test: impl FnOnce(World) -> F + Send + 'static) {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.thread_stack_size(STACK_BYTES).enable_all().build().unwrap();
    let task = runtime.spawn(async move {
        let folder = tempfile::tempdir().unwrap();
        let root = Location::parse(folder.path().to_str().unwrap()).unwrap();
        let lake = Lake::at(root.child("lake"));
        let switches = lake.switches.clone();
        let warehouse = Warehouse::at(root.child("warehouse"), None).unwrap();
        let warehouse = warehouse.with_catalog("Lake", Arc::new(lake)).unwrap();
        let warehouse = warehouse.with_source(Arc::new(Squares)).unwrap();
        let world = World { folder, session: Session::new(&warehouse), warehouse, switches };
        world.rows("CREATE TABLE lake.db.t USING delta AS SELECT * FROM VALUES (2L, -1L), (9L, -1L) t(id, value)").await;
        world.rows("CREATE TEMPORARY VIEW squares USING squares OPTIONS (count 4)").await;
        test(world).await;
    });
    runtime.block_on(task).unwrap();
}

async fn lines(rows: bayou_session::Rows) -> Vec<String> {
    let zone = rows.time_zone();
    let batches: Vec<_> = rows.try_collect().await.unwrap();
    let text = batches.iter().flat_map(|batch| render::csv_lines(batch, zone).unwrap());
    String::from_utf8(text.collect()).unwrap().lines().map(str::to_owned).collect()
}

impl World {
    async fn rows(&self, sql: &str) -> Vec<String> {
        lines(self.session.sql(sql).await.unwrap()).await
    }

    async fn class(&self, sql: &str) -> String {
        self.session.sql(sql).await.err().unwrap().class.into_owned()
    }

    fn published(&self) -> Vec<String> {
        let files = std::fs::read_dir(self.folder.path().join("lake/0/_delta_log")).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with('0')).collect()
    }
}

#[test]
fn a_merge_runs_from_a_source_with_no_path_into_a_catalog_that_commits() {
    run(|world| async move {
        assert_eq!(world.rows(MERGE).await, ["4,1,0,3"]);
        let merged = ["0,0", "1,1", "2,4", "3,9", "9,-1"];
        assert_eq!(world.rows("SELECT * FROM lake.db.t ORDER BY id").await, merged);
        assert_eq!(world.rows("SELECT count(*) FROM lake.db.t VERSION AS OF 0").await, ["2"]);
        let history = "SELECT version, operation FROM (DESCRIBE HISTORY lake.db.t)";
        assert_eq!(world.rows(history).await, ["1,MERGE", "0,CREATE TABLE AS SELECT"]);
        assert_eq!(world.published(), [""; 0]);

        world.switches.publishes.store(true, SeqCst);
        world.rows("DELETE FROM lake.db.t WHERE id = 9").await;
        let by_path =
            format!("SELECT * FROM delta.`{}/lake/0` ORDER BY id", world.folder.path().display());
        assert_eq!(world.rows(&by_path).await, merged[..4]);
    });
}

#[test]
fn a_checkpoint_waits_until_its_commits_are_published() {
    run(|world| async move {
        world
            .rows("ALTER TABLE lake.db.t SET TBLPROPERTIES ('delta.checkpointInterval' = 1)")
            .await;
        world.rows(MERGE).await;
        assert_eq!(world.published(), [""; 0]);
        world.switches.publishes.store(true, SeqCst);
        world.rows(MERGE).await;
        assert!(world.published().contains(&format!("{:020}.checkpoint.parquet", 3)));
        world.switches.publishes.store(false, SeqCst);
        world.rows("INSERT INTO lake.db.t VALUES (10, 100)").await;
        assert_eq!(world.rows("SELECT count(*), sum(value) FROM lake.db.t").await, ["6,113"]);
    });
}

#[test]
fn writers_that_race_for_a_committer_each_count_once() {
    run(|world| async move {
        let add = async || {
            Session::new(&world.warehouse).sql("UPDATE lake.db.t SET value = value + 1").await
        };
        try_join_all((0..6).map(|_| add())).await.unwrap();
        assert_eq!(world.rows("SELECT value FROM lake.db.t").await, ["5", "5"]);
    });
}

#[test]
fn a_commit_whose_outcome_is_unknown_keeps_its_files() {
    run(|world| async move {
        world.switches.loses_reply.store(true, SeqCst);
        assert_eq!(world.session.sql(MERGE).await.err().unwrap().kind, ErrorKind::UnknownOutcome);
        assert_eq!(world.rows("SELECT sum(value) FROM lake.db.t").await, ["13"]);
    });
}

#[test]
fn a_dataframe_follows_commits_that_are_not_published() {
    run(|world| async move {
        let frame = parse_query("SELECT count(*) FROM lake.db.t").unwrap();
        let frame = world.session.analyze(frame).await.unwrap();
        world.rows(MERGE).await;
        assert_eq!(lines(world.session.query(&frame).await.unwrap()).await, ["5"]);
    });
}

#[test]
fn vacuum_and_inspect_see_commits_that_are_not_published() {
    run(|world| async move {
        world.rows(MERGE).await;
        world.rows("SET spark.databricks.delta.retentionDurationCheck.enabled = false").await;
        world.rows("VACUUM lake.db.t RETAIN 0 HOURS").await;
        assert_eq!(world.rows("SELECT sum(value) FROM lake.db.t").await, ["13"]);
        let soundness = world.session.verify("lake.db.t").await.unwrap();
        assert_eq!((soundness.rows, soundness.faults.len()), (5, 0));
        world.session.inspect("lake.db.t", 5).await.unwrap();
    });
}

#[test]
fn a_stream_reads_and_writes_through_committers() {
    run(|world| async move {
        let name = |table: &str| Name(["lake", "db", table].map(str::to_owned).into());
        let checkpoint = world.folder.path().join("checkpoint").display().to_string();
        for expected in ["2", "3"] {
            let options = ReadOptions { is_stream: true, ..ReadOptions::default() };
            let request = WriteStream {
                query: Node::Read(Read { name: name("t"), as_of: None, options }).into(),
                name: None,
                mode: OutputMode::Append,
                trigger: Trigger::AvailableNow,
                format: Some("delta".to_owned()),
                table: Some(name("copy")),
                each_batch: None,
                options: vec![("checkpointLocation".to_owned(), checkpoint.clone())],
                partitioned_by: Vec::new(),
                clustered_by: Vec::new(),
            };
            let streams = Streams::default();
            streams.start(&world.session, request).await.unwrap().terminated().await.unwrap();
            assert_eq!(world.rows("SELECT count(*) FROM lake.db.copy").await, [expected]);
            world.rows("INSERT INTO lake.db.t VALUES (7, 7)").await;
        }
    });
}

#[test]
fn a_source_refuses_what_it_leaves_out() {
    run(|world| async move {
        assert_eq!(
            world.rows("SELECT squares.value FROM squares.`` WITH (count = 2)").await,
            ["0", "1"]
        );
        assert_eq!(
            world.class("SELECT * FROM squares.`` WITH (size = 2)").await,
            "UNSUPPORTED_FEATURE.OPTION"
        );
        for sql in [
            "INSERT INTO squares VALUES (1, 1)",
            "DELETE FROM squares",
            "CREATE TABLE s USING squares",
        ] {
            assert_eq!(world.class(sql).await, "UNSUPPORTED_FEATURE.TABLE_OPERATION");
        }
        assert_eq!(world.class("USE lake.db").await, "UNSUPPORTED_FEATURE");
        assert_eq!(world.class("CREATE DATABASE lake.other").await, "UNSUPPORTED_FEATURE");
    });
}

/// What every catalog must do. A new one joins the list.
#[test]
fn catalogs_conform() {
    run(|world| async move {
        world.rows("CREATE DATABASE db; DROP TABLE lake.db.t; DROP VIEW squares").await;
        assert_eq!(world.rows("SHOW CATALOGS").await, ["lake", "spark_catalog"]);
        for catalog in ["spark_catalog", "lake"] {
            let rows = async |sql: &str| world.rows(&sql.replace('@', catalog)).await;
            let class = async |sql: &str| world.class(&sql.replace('@', catalog)).await;
            assert_eq!(rows("SHOW DATABASES IN @ LIKE 'db'").await, ["db"]);
            assert_eq!(class("SHOW TABLES IN @.other").await, "SCHEMA_NOT_FOUND");
            assert_eq!(class("CREATE TABLE @.other.a (id INT)").await, "SCHEMA_NOT_FOUND");
            assert_eq!(class("TABLE @.db.a").await, "TABLE_OR_VIEW_NOT_FOUND");

            rows("CREATE TABLE @.DB.A USING delta AS SELECT 1 AS id").await;
            rows("CREATE TABLE @.db.p USING parquet AS SELECT 2 AS id").await;
            rows("CREATE VIEW @.db.v AS TABLE @.db.a UNION ALL SELECT id FROM @.db.p").await;
            assert_eq!(class("CREATE TABLE @.db.a (id INT)").await, "TABLE_OR_VIEW_ALREADY_EXISTS");
            rows("CREATE OR REPLACE TABLE @.db.a USING delta AS SELECT 3 AS id").await;
            rows("ALTER TABLE @.db.p ADD COLUMNS (note STRING)").await;
            assert_eq!(rows("SHOW COLUMNS IN @.db.p").await, ["id", "note"]);
            assert_eq!(rows("SELECT * FROM @.db.v ORDER BY id").await, ["2", "3"]);
            assert_eq!(rows("SHOW VIEWS IN @.db").await, ["db,v,false"]);

            assert_eq!(
                class("ALTER TABLE @.db.a RENAME TO p").await,
                "TABLE_OR_VIEW_ALREADY_EXISTS"
            );
            rows("ALTER TABLE @.db.a RENAME TO @.db.b").await;
            assert_eq!(rows("TABLE @.db.b").await, ["3"]);
            assert_eq!(class("DROP TABLE @.db.v").await, "WRONG_COMMAND_FOR_OBJECT_TYPE");
            rows("DROP VIEW @.db.v; DROP TABLE @.db.p; DROP TABLE IF EXISTS @.db.p").await;
            assert_eq!(rows("SHOW TABLES IN @.db").await, ["db,b,false"]);
        }
    });
}
