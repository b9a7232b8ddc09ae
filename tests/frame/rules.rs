//! Rules that hold for all the crates.

use regex::Regex;
use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first. The crates of one layer do not import each other.
const LAYERS: &[&[&str]] = &[
    &["types"],
    &["storage"],
    &["log", "parquet"],
    &["engine"],
    &["spark"],
    &["table"],
    &["catalog", "sources"],
    &["session"],
    &["streams"],
    &["server", "cluster"],
    &["bayou"],
];

/// What a crate must not know, although it lies below.
const HIDDEN: &[(&str, &[&str])] = &[
    ("storage", &["datafusion"]),
    ("log", &["datafusion"]),
    ("parquet", &["datafusion"]),
    ("engine", &["bayou-log", "bayou-parquet"]),
    ("spark", &["bayou-log", "bayou-parquet"]),
];

fn crates() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crates")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn layer(name: &str) -> usize {
    let found = LAYERS.iter().position(|layer| layer.contains(&name));
    found.unwrap_or_else(|| panic!("the crate {name} is in no layer"))
}

#[test]
fn each_crate_imports_only_those_below_it() {
    let key = Regex::new(r"(?m)^([\w-]+)(?:\.workspace)? =").unwrap();
    let mut imports = 0;
    for folder in entries(&crates()) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        let hidden =
            HIDDEN.iter().find(|(of, _)| *of == name).map_or(&[][..], |(_, hidden)| hidden);
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        for used in key.captures_iter(&manifest).map(|found| found[1].to_owned()) {
            assert!(!hidden.contains(&used.as_str()), "{name} imports {used}");
            if let Some(own) = used.strip_prefix("bayou-") {
                assert!(layer(own) < layer(name), "{name} imports {used}");
                imports += 1;
            }
        }
    }
    assert!(imports >= LAYERS.len(), "the manifests were not understood");
}

fn source_text(path: &Path) -> String {
    match path.is_dir() {
        true => entries(path).iter().map(|it| source_text(it)).collect(),
        false => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn every_class_of_error_is_in_the_table() {
    let table = fs::read_to_string(crates().join("types/src/error/classes.txt")).unwrap();
    let listed: Vec<_> = table.lines().filter_map(|row| row.split(' ').next()).collect();
    let source: String = entries(&crates()).iter().map(|it| source_text(&it.join("src"))).collect();
    let made = r#"(?:Error::[a-z_]+\(\s*|class = )"([A-Z][A-Z_0-9]+)(\.[A-Z_0-9]+)?""#;
    let classes: Vec<_> = Regex::new(made).unwrap().captures_iter(&source).collect();
    assert!(classes.len() > 100, "the source was not understood");
    let is_listed = |class: &regex::Captures| {
        let whole = format!("{}{}", &class[1], class.get(2).map_or("", |it| it.as_str()));
        listed.contains(&&class[1]) || listed.contains(&whole.as_str())
    };
    let unlisted: Vec<_> = classes.iter().filter(|it| !is_listed(it)).map(|it| &it[1]).collect();
    assert_eq!(unlisted, [""; 0]);
}
