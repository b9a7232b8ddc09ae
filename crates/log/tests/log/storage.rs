use std::fs;

use bayou_storage::{Location, is_staged_upload};
use object_store::path::Path;
use object_store::{Error, ObjectStoreExt, PutMode};
use tempfile::TempDir;

use crate::fixture::class;

fn folder() -> (TempDir, Location) {
    let folder = TempDir::new().unwrap();
    let location = Location::parse(folder.path().to_str().unwrap()).unwrap();
    (folder, location)
}

async fn logged_files(location: &Location) -> Vec<String> {
    location.list().await.unwrap().iter().map(|file| location.logged_path(&file.location)).collect()
}

#[test]
fn every_spelling_of_a_folder_gives_one_location() {
    for text in [
        "/a/b c%20",
        "/a//x/../b c%20/",
        "file:/a/b c%20",
        "FILE:///a/./b c%20",
        "file://localhost/a/b c%20",
    ] {
        assert_eq!(Location::parse(text).unwrap().to_string(), "file:/a/b c%20");
    }
    let relative = Location::parse("x/a:b").unwrap().local_path();
    assert_eq!(relative, Some(std::env::current_dir().unwrap().join("x/a:b")));
    assert!(Location::parse("hdfs://node/t").unwrap_err().message.contains("hdfs"));
    assert_eq!(class(Location::parse("")), "INVALID_EMPTY_LOCATION");
}

#[test]
fn logged_paths_are_decoded_once() {
    let table = Location::parse("/t%41").unwrap();
    let cases = [
        ("p=a%2520b/f", "t%41/p=a%20b/f"),
        ("a+b%20c", "t%41/a+b c"),
        ("/t%2541/f", "t%41/f"),
        ("file:///u/f", "u/f"),
        ("../u/f", "u/f"),
    ];
    for (logged, path) in cases {
        assert_eq!(table.resolve(logged).unwrap().as_ref(), path);
    }
    assert_eq!(table.logged_path(&Path::parse("t%41x/a b").unwrap()), "file:/t%2541x/a%20b");
    assert_eq!(class(table.resolve("hdfs://node/f")), "UNSUPPORTED_FILE_SYSTEM");
    assert!(table.child("../x").root().prefix_matches(table.root()));
}

#[tokio::test]
async fn any_legal_name_is_stored_as_it_is() {
    let (folder, location) = folder();
    let longest = "n".repeat(255);
    for name in ["p=a%20b/100%", "file#1", "a b/ü?*[]\\", "a:/b+c", &longest] {
        let path = location.child(name).root().clone();
        location.store().put(&path, "data".into()).await.unwrap();
        assert_eq!(fs::read(folder.path().join(name)).unwrap(), b"data");
        assert_eq!(location.resolve(&location.logged_path(&path)).unwrap(), path);
        assert_eq!(location.store().get_ranges(&path, &[1..3, 3..9]).await.unwrap(), ["at", "a"]);
    }
    assert_eq!(logged_files(&location).await.len(), 5);
}

#[tokio::test]
async fn creating_a_file_never_replaces_one() {
    let (_folder, location) = folder();
    let (store, path) = (location.store(), location.child("f").root().clone());
    store.put_opts(&path, "first".into(), PutMode::Create.into()).await.unwrap();
    let second = store.put_opts(&path, "second".into(), PutMode::Create.into()).await;
    assert!(matches!(second, Err(Error::AlreadyExists { .. })));
    assert_eq!(store.get(&path).await.unwrap().bytes().await.unwrap(), "first");
    assert_eq!(logged_files(&location).await, ["f"]);
}

#[tokio::test]
async fn an_upload_appears_whole_or_leaves_nothing() {
    let (folder, location) = folder();
    let path = location.child("f").root().clone();
    for aborts in [true, false] {
        let mut upload = location.store().put_multipart(&path).await.unwrap();
        upload.put_part("lost".into()).await.unwrap();
        assert!(is_staged_upload(&location.list().await.unwrap()[0].location));
        if aborts {
            upload.abort().await.unwrap()
        } else {
            drop(upload)
        }
        assert!(logged_files(&location).await.is_empty());
    }
    let mut upload = location.store().put_multipart(&path).await.unwrap();
    let (first, second) = (upload.put_part("one ".into()), upload.put_part("two".into()));
    second.await.unwrap();
    first.await.unwrap();
    upload.complete().await.unwrap();
    assert_eq!(fs::read(folder.path().join("f")).unwrap(), b"one two");
}

#[tokio::test]
async fn walks_stay_inside_the_folder() {
    let ((inside, location), (outside, _)) = (folder(), folder());
    for path in ["p=1/q=1", "_p=2", "_delta_log", "full/empty"] {
        fs::create_dir_all(inside.path().join(path)).unwrap();
    }
    fs::write(inside.path().join("full/f"), "").unwrap();
    fs::write(outside.path().join("theirs"), "").unwrap();
    fs::create_dir(outside.path().join("empty")).unwrap();
    std::os::unix::fs::symlink(outside.path(), inside.path().join("link")).unwrap();

    assert_eq!(logged_files(&location).await, ["full/f"]);
    assert!(logged_files(&location.child("absent")).await.is_empty());
    location
        .remove_empty_folders(|name| !name.starts_with(['_', '.']) || name.contains('='))
        .await
        .unwrap();
    let left = ["p=1", "_p=2", "full/empty", "_delta_log", "link/empty"]
        .map(|p| inside.path().join(p).exists());
    assert_eq!(left, [false, false, false, true, true]);
}
