//! Runs every `.slt` file under `tests/sql`, or those whose path holds `$BAYOU_SLT`.
//!
//! Each file has its own warehouse and session, and `${DIR}` is an empty folder. A row is its
//! JSON values joined by spaces, each spelled as Python prints it, so that the same files can be
//! run against other engines through PySpark. A `query` has a letter for each column's type: `I`
//! for an integer, `B` for a boolean and `T` for any other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use bayou_session::Session;
use bayou_types::Error;
use futures::{StreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::value::RawValue;
use sqllogictest::{AsyncDB, ColumnType, DBOutput, QueryExpect, Record, Runner, SortMode};

use crate::fixture::{self, Fixture, json_rows};

#[test]
fn every_case_passes() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/sql");
    let filter = std::env::var("BAYOU_SLT").unwrap_or_default();
    let mut files = cases(&root.canonicalize().unwrap());
    files.retain(|file| file.to_string_lossy().contains(&filter));
    let count = files.len();
    assert!(count > 0, "no case matches {filter:?}");

    let outcomes = stream::iter(files).map(|file| async move {
        let outcome = tokio::spawn(run_file(file.clone())).await;
        outcome.unwrap_or_else(|panic| Err(format!("{}: {panic}", file.display())))
    });
    let outcomes = outcomes.buffer_unordered(std::thread::available_parallelism().unwrap().get());
    let outcomes: Vec<_> = fixture::run(outcomes.collect());
    let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}\n{} of {count} failed", failures.join("\n"), failures.len());
}

pub fn cases(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return path
            .extension()
            .filter(|it| *it == "slt")
            .map(|_| path.into())
            .into_iter()
            .collect();
    }
    path.read_dir().unwrap().flat_map(|entry| cases(&entry.unwrap().path())).sorted().collect()
}

async fn run_file(file: PathBuf) -> Result<(), String> {
    let fixture = Fixture::new();
    let scratch = fixture.folder.path().join("dir");
    std::fs::create_dir(&scratch).unwrap();
    let text = std::fs::read_to_string(&file).unwrap().replace("${DIR}", scratch.to_str().unwrap());
    let records = sqllogictest::parse_with_name(&text, file.to_str().unwrap());

    let session = Arc::new(fixture.session());
    let mut runner = Runner::new(move || std::future::ready(Ok(Connection(Arc::clone(&session)))));
    runner.with_validator(|_, actual, expected| actual.iter().flatten().eq(expected));
    runner.with_column_validator(sqllogictest::strict_column_validator);
    for mut record in records.map_err(|error| error.to_string())? {
        if let Record::Query { expected, .. } = &mut record
            && let QueryExpect::Results { sort_mode: Some(SortMode::RowSort), results, .. } =
                expected
        {
            results.sort();
        }
        runner.run_async(record).await.map_err(|error| error.to_string())?;
    }
    Ok(())
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Letter(char);

impl Letter {
    fn of(data_type: &DataType) -> Self {
        Self(match data_type {
            DataType::Boolean => 'B',
            _ if data_type.is_integer() => 'I',
            _ => 'T',
        })
    }
}

impl ColumnType for Letter {
    fn from_char(letter: char) -> Option<Self> {
        "IBT".contains(letter).then_some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

struct Connection(Arc<Session>);

#[async_trait]
impl AsyncDB for Connection {
    type Error = Error;
    type ColumnType = Letter;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<Letter>, Error> {
        let rows = self.0.sql(sql).await?;
        let types = rows.schema().fields().iter().map(|it| Letter::of(it.data_type())).collect();
        let line = |row: &String| vec![members(row).values().map(|value| cell(value)).join(" ")];
        Ok(DBOutput::Rows { types, rows: json_rows(rows).await?.iter().map(line).collect() })
    }

    async fn shutdown(&mut self) {}
}

fn members(object: &str) -> IndexMap<String, &RawValue> {
    serde_json::from_str(object).unwrap()
}

fn cell(value: &RawValue) -> String {
    match value.get() {
        "null" => "NULL".into(),
        "\"\"" => "(empty)".into(),
        text @ ("true" | "false") => text.into(),
        text if text.starts_with('"') => serde_json::from_str(text).unwrap(),
        _ => repr(value),
    }
}

fn repr(value: &RawValue) -> String {
    match value.get() {
        "null" => "None".into(),
        "true" => "True".into(),
        "false" => "False".into(),
        text if text.starts_with('"') => {
            string_repr(&serde_json::from_str::<String>(text).unwrap())
        }
        text if text.starts_with('[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).unwrap();
            format!("[{}]", items.into_iter().map(repr).join(", "))
        }
        text if text.starts_with('{') => {
            let member =
                |(key, value): (String, _)| format!("{}: {}", string_repr(&key), repr(value));
            format!("{{{}}}", members(text).into_iter().map(member).join(", "))
        }
        text if text.contains(['.', 'E']) => float_repr(text.parse().unwrap()),
        whole => whole.into(),
    }
}

fn string_repr(text: &str) -> String {
    let text =
        text.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t");
    if text.contains('\'') && !text.contains('"') {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', "\\'"))
    }
}

/// Rust and Python take up exponents at the same sizes, but Python pads and signs them.
fn float_repr(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e') {
        Some((digits, exponent)) => format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap()),
        None => text,
    }
}
