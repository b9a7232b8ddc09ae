use bayou_log::{Action, Operation, Version};
use serde_json::json;

use crate::fixture::*;

async fn times(table: &Table) -> Vec<i64> {
    table.log.history(None).await.unwrap().iter().rev().map(|(_, info)| info.timestamp).collect()
}

async fn versions_at(table: &Table, times: &[i64]) -> Vec<i64> {
    let found =
        futures::future::try_join_all(times.iter().map(|time| table.log.version_at(*time))).await;
    found.unwrap().into_iter().map(|version| version.0).collect()
}

#[tokio::test]
async fn a_commit_describes_itself_as_sparks_do() {
    let mut table = Table::create(&[]).await;
    table.log = table.log.with_clock(|| 1234);
    let write = Operation {
        name: "WRITE".into(),
        parameters: vec![("mode".into(), "Append".into()), ("partitionBy".into(), "[]".into())],
        metrics: vec![("numFiles".into(), 1)],
        user_metadata: Some("nightly".into()),
    };
    table.begin().await.commit(write, vec![Action::Add(file("a", "a"))]).await.unwrap();

    let mut logged = table.read(1)[0]["commitInfo"].as_object().unwrap().clone();
    assert!(logged.remove("engineInfo").unwrap().as_str().unwrap().starts_with("bayou/"));
    assert_ne!(logged.remove("txnId").unwrap(), table.read(0)[0]["commitInfo"]["txnId"]);
    let expected = json!({
        "timestamp": 1234, "operation": "WRITE", "operationParameters": { "mode": "Append", "partitionBy": "[]" },
        "readVersion": 0, "isolationLevel": "Serializable", "isBlindAppend": true,
        "operationMetrics": { "numFiles": "1" }, "userMetadata": "nightly",
    });
    assert_eq!(json!(logged), expected);
    let [(version, info)] = &table.log.history(Some(1)).await.unwrap()[..] else {
        panic!("not one commit")
    };
    assert_eq!(
        (*version, &json!(info)["operationParameters"]),
        (Version(1), &expected["operationParameters"])
    );
}

#[tokio::test]
async fn history_takes_commit_info_of_any_shape() {
    let table = Table::by_hand(legacy(1, 2), &metadata(&[]));
    let info = json!({ "operationParameters": { "n": 1, "by": ["p"] }, "readVersion": "?", "job": { "jobId": 5 } });
    table.write(1, &[add("a"), json!({ "commitInfo": info })]);
    let history = table.log.history(None).await.unwrap();
    let (odd, absent) = (&history[0].1, &history[1].1);
    assert_eq!(json!(odd.operation_parameters), json!({ "n": "1", "by": r#"["p"]"# }));
    assert_eq!((odd.read_version, odd.job.as_ref().unwrap().job_id.as_deref()), (None, Some("5")));
    assert_eq!(absent.operation, None);
}

#[tokio::test]
async fn file_times_are_made_to_rise() {
    let table = Table::with_versions(3).await;
    [1000, 3000, 2000, 5000]
        .into_iter()
        .zip(0..)
        .for_each(|(time, version)| table.set_time(version, time));
    assert_eq!(times(&table).await, [1000, 3000, 3001, 5000]);
    assert_eq!(
        versions_at(&table, &[1000, 2999, 3000, 3001, 4999, 5000]).await,
        [0, 0, 1, 2, 2, 3]
    );
    assert_eq!(
        class(table.log.version_at(999).await),
        "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION"
    );
    assert_eq!(class(table.log.version_at(5001).await), "DELTA_TIMESTAMP_GREATER_THAN_COMMIT");
    // Version 1 is still in the history, but can no longer be rebuilt.
    table.delete_commits([0]);
    assert_eq!(
        class(table.log.version_at(3000).await),
        "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION"
    );
}

#[tokio::test]
async fn in_commit_timestamps_rule_from_the_version_that_turns_them_on() {
    let table = Table::by_hand(listing(&[], &["inCommitTimestamp"]), &metadata(&[]));
    let on = metadata(&[
        ("delta.enableInCommitTimestamps", "true"),
        ("delta.inCommitTimestampEnablementVersion", "1"),
    ]);
    let at = |time| json!({ "commitInfo": { "inCommitTimestamp": time } });
    table.write(1, &[at(2000), json!({ "metaData": on })]);
    table.write(2, &[at(3000)]);
    table.set_time(0, 1000);
    assert_eq!(times(&table).await, [1000, 2000, 3000]);
    assert_eq!(versions_at(&table, &[1999, 2000, 2999, 3000]).await, [0, 1, 1, 2]);
    assert_eq!(table.reopen().await.unwrap().timestamp(), 3000);
    // Copying a table resets its file times.
    table.set_time(0, 9000);
    assert_eq!(versions_at(&table, &[2500]).await, [1]);
}

#[tokio::test]
async fn each_version_has_its_own_files() {
    let table = Table::with_versions(5).await;
    for version in 0..=5 {
        let snapshot = table.log.snapshot_at(Version(version)).await.unwrap();
        assert_eq!(
            paths(&snapshot, None).await,
            (1..=version).map(|n| format!("f{n}")).collect::<Vec<_>>()
        );
    }
    for version in [-1, 6] {
        assert_eq!(class(table.log.snapshot_at(Version(version)).await), "DELTA_VERSION_NOT_FOUND");
    }
}
