//! Tables that are created, dropped and renamed while others work on them.

use std::fs;

use futures::future::join_all;

use super::{Race, class, shown};
use crate::fixture::run;

#[test]
fn a_commit_to_a_table_that_has_just_gone_fails_and_leaves_the_name_free() {
    run(async {
        for rival in ["DROP TABLE t", "ALTER TABLE t RENAME TO u"] {
            let race = Race::new().await;
            let outcome = race.losing_to(rival, "INSERT INTO t VALUES (3, 30, 'a')").await;
            assert_eq!(class(outcome), "DELTA_METADATA_CHANGED");
            race.rows("CREATE TABLE t USING delta AS SELECT 7 AS id, 70 AS n").await;
            assert_eq!(race.table().await, "7:70");
        }
    });
}

#[test]
fn of_two_replacements_the_later_fails() {
    run(async {
        let race = Race::new().await;
        let replace = |n| format!("REPLACE TABLE t USING delta AS SELECT 1 AS id, {n} AS n");
        assert_eq!(class(race.losing_to(&replace(1), &replace(2)).await), "DELTA_METADATA_CHANGED");
        assert_eq!(race.table().await, "1:1");
    });
}

#[test]
fn of_several_renames_and_a_drop_one_takes_effect() {
    run(async {
        for last in ["DROP TABLE t", "ALTER TABLE t RENAME TO c"] {
            let race = Race::new().await;
            let statements = ["ALTER TABLE t RENAME TO a", "ALTER TABLE t RENAME TO b", last];
            let outcomes = join_all(statements.map(|statement| shown(&race.ours, statement))).await;
            assert_eq!(outcomes.iter().flatten().count(), 1, "{outcomes:?}");
            for (name, outcome) in ["a", "b", "c"].into_iter().zip(outcomes) {
                let is_table = outcome.is_ok() && (name != "c" || last.ends_with('c'));
                let rows = shown(&race.rival, &format!("SELECT count(*) FROM {name}")).await;
                assert_eq!(rows.ok(), is_table.then(|| "2".to_owned()));
                assert_eq!(race.path(name).exists(), is_table);
            }
            assert!(!race.path("t").exists());
        }
    });
}

#[test]
fn a_rename_that_died_after_moving_the_folder_can_be_finished() {
    run(async {
        let race = Race::new().await;
        fs::write(race.path("t/.bayou-renaming-t"), "").unwrap();
        fs::rename(race.path("t"), race.path("u")).unwrap();
        assert_eq!(race.rows("ALTER TABLE t RENAME TO u; SELECT count(*) FROM u").await, "2");
        assert_eq!(race.files("u").await.len(), 2);
    });
}

#[test]
fn a_marker_left_in_a_table_that_is_in_use_moves_nothing() {
    run(async {
        let race = Race::new().await;
        let folder = race.path("u");
        let create = format!("CREATE TABLE e USING delta LOCATION '{}'", folder.display());
        race.rows(&format!("{create} AS SELECT * FROM t")).await;
        fs::write(folder.join(".bayou-creating"), "").unwrap();
        let outcome = shown(&race.ours, "CREATE TABLE u (id INT) USING delta").await;
        assert_eq!(class(outcome), "LOCATION_ALREADY_EXISTS");
        assert_eq!(race.rows("SELECT count(*) FROM e").await, "2");
    });
}
