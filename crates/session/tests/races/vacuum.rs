//! What VACUUM may not delete.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use super::{Race, class, shown};
use crate::fixture::run;

const EVERYTHING: &str =
    "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS";

#[test]
fn the_files_of_an_uncommitted_write_stay() {
    run(async {
        let race = Race::new().await;
        race.losing_to("VACUUM t", "INSERT INTO t VALUES (3, 30, 'c')").await.unwrap();
        assert_eq!(race.table().await, "1:10 2:20 3:30");
    });
}

#[test]
fn the_strays_of_a_dead_writer_go_once_they_pass_the_retention() {
    run(async {
        let race = Race::new().await;
        let name = format!("part-00000-{}-c000.snappy.parquet", uuid::Uuid::nil());
        let (live, stray) = (race.files("t").await, race.path(&format!("t/p=a/{name}")));
        fs::copy(&live[0], &stray).unwrap();
        assert_eq!(race.rows("VACUUM t; SELECT count(*) FROM t").await, "2");
        let eight_days_ago = SystemTime::now() - Duration::from_secs(8 * 86_400);
        fs::File::open(&stray).unwrap().set_modified(eight_days_ago).unwrap();
        race.rows("VACUUM t").await;
        assert_eq!(race.files("t").await, live);
    });
}

#[test]
fn a_file_that_cannot_be_deleted_is_not_counted() {
    run(async {
        let race = Race::new().await;
        race.rows("DELETE FROM t WHERE id = 1").await;
        race.store.refuses_deletions.store(true, Ordering::SeqCst);
        assert_eq!(class(shown(&race.ours, EVERYTHING).await), "STORAGE_ERROR");
        race.rows(EVERYTHING).await;
        let counts = "SELECT operationMetrics.numDeletedFiles FROM (DESCRIBE HISTORY t) \
                      WHERE operation = 'VACUUM END'";
        assert_eq!(race.rows(counts).await, "1");
    });
}

#[test]
fn nothing_outside_the_table_is_deleted_whatever_leads_there() {
    run(async {
        let race = Race::new().await;
        fs::create_dir_all(race.path("t2/empty")).unwrap();
        let names = ["absolute", "dots", "linked", "uri"];
        names.iter().for_each(|name| fs::write(race.path("t2").join(name), "precious").unwrap());
        symlink(race.path("t2"), race.path("t/folder")).unwrap();
        symlink(race.path("t2/linked"), race.path("t/file")).unwrap();
        let outside = race.path("t2").display().to_string();
        let paths = [
            format!("{outside}/absolute"),
            format!("file://{outside}/uri"),
            "../t2/dots".into(),
            "%2E%2E/t2/dots".into(),
            "folder/linked".into(),
        ];
        let remove = |path| {
            format!(r#"{{"remove":{{"path":"{path}","deletionTimestamp":1,"dataChange":true}}}}"#)
        };
        let commit = race.path(&format!("t/_delta_log/{:020}.json", 1));
        fs::write(commit, paths.map(remove).join("\n")).unwrap();

        race.rows(&format!("{EVERYTHING}; VACUUM t LITE RETAIN 0 HOURS; DROP TABLE t")).await;
        assert_eq!(race.files("t2").await.len(), names.len());
        assert!(race.path("t2/empty").exists());
    });
}

#[test]
fn a_live_file_that_the_log_reaches_through_a_link_stays() {
    run(async {
        let race = Race::new().await;
        fs::rename(race.path("t/p=a"), race.path("t/moved")).unwrap();
        symlink(race.path("t/moved"), race.path("t/p=a")).unwrap();
        race.rows(EVERYTHING).await;
        assert_eq!(race.table().await, "1:10 2:20");
    });
}

#[test]
fn the_file_that_a_live_file_is_a_link_to_stays() {
    run(async {
        let race = Race::new().await;
        let (live, target) = (race.files("t").await, race.path("t/target.parquet"));
        fs::rename(&live[0], &target).unwrap();
        symlink(&target, &live[0]).unwrap();
        race.rows(EVERYTHING).await;
        assert_eq!(race.table().await, "1:10 2:20");
    });
}

#[test]
fn a_vacuumed_version_is_not_restored() {
    run(async {
        let race = Race::new().await;
        race.rows(&format!("DELETE FROM t WHERE id = 1; {EVERYTHING}")).await;
        let outcome = shown(&race.ours, "RESTORE TABLE t TO VERSION AS OF 0").await;
        assert_eq!(class(outcome), "DELTA_RESTORE_MISSING_DATA_FILES");
        assert_eq!(race.rows("SELECT max(version) FROM (DESCRIBE HISTORY t)").await, "3");
    });
}
