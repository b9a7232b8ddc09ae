//! SQL text, date patterns and variants.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, StructArray};
use bayou_session::{Zone, parse_script};
use bayou_spark::types::variants_as_json;
use futures::TryStreamExt;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use sqllogictest::{DefaultColumnType, Record};

use super::{fuzz, mutate};
use crate::fixture::{Fixture, json_rows, run_paused};
use crate::sql::cases;

/// Mutants are parsed and never run, since they could name any path.
#[test]
fn sql() {
    let files = cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/sql"));
    let records =
        files.iter().flat_map(|file| sqllogictest::parse_file::<DefaultColumnType>(file).unwrap());
    let statements: Vec<_> = records
        .filter_map(|record| match record {
            Record::Statement { sql, .. } | Record::Query { sql, .. } => Some(sql),
            _ => None,
        })
        .collect();
    let mutant = |random: &mut StdRng| {
        let [good, other] = [(); 2].map(|()| statements.choose(random).unwrap());
        mutate::text(random, good, other)
    };
    run_paused(|| {
        fuzz(3000, mutant, async |text: &String| {
            bayou_session::is_complete(text);
            parse_script(text).try_for_each(|statement| statement.map(drop))
        })
    });
}

#[test]
fn date_patterns() {
    const GOOD: [(&str, &str); 6] = [
        ("yyyy-MM-dd HH:mm:ss.SSSSSS XXX", "2024-02-29 23:59:59.123456 +05:30"),
        ("d MMMM yy[ h:mm a]['Z']", "1 March 99 12:05 PM"),
        ("yyyyMMddHHmmssSSS", "20240229235959123"),
        ("G y-D k K VV", "AD 2024-366 24 0 Europe/Paris"),
        ("EEE, dd LLL yyyy Z O z", "Thu, 29 Feb 2024 -0800 GMT-8 PST"),
        ("y M d H m s S x QQQ F", "1 1 1 1 1 1 1 +01 Q1 1"),
    ];
    let mutant = |random: &mut StdRng| {
        let [(pattern, text), other] = [(); 2].map(|()| *GOOD.choose(random).unwrap());
        let letters = mutate::bytes(random, pattern.as_bytes());
        let pattern = match random.random_range(0..4) {
            0 => String::from_utf8_lossy(&letters).into_owned(),
            1 => mutate::text(random, pattern, other.0),
            _ => pattern.to_owned(),
        };
        let texts: Vec<_> = (0..20).map(|_| mutate::text(random, text, other.1)).collect();
        (pattern, texts)
    };
    let literal = |text: &String| format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"));
    run_paused(async || {
        let fixture = Fixture::new();
        let session = fixture.session();
        fuzz(30, mutant, async |(pattern, texts): &(String, Vec<String>)| {
            let (pattern, texts) =
                (literal(pattern), texts.iter().map(literal).collect::<Vec<_>>());
            let format = format!(
                "SELECT date_format(timestamp_micros(t), {pattern}) FROM VALUES (0L), (-1L), \
                 (9223372036854775807L), (-9223372036854775807L) AS v(t)"
            );
            let parse = format!(
                "SELECT try_to_timestamp(t, {pattern}) IS NULL FROM VALUES ({}) AS v(t)",
                texts.join("), (")
            );
            let run = async |query| json_rows(session.sql(query).await?).await.map(drop);
            let formatted = run(&format).await;
            run(&parse).await.or_else(|error| formatted.and(Err(error)))
        })
        .await
    });
}

#[test]
fn variants() {
    let query = r#"SELECT explode(array(
        parse_json('{"a": [1, 300, 70000, 5000000000, 1.5, 1e300, null, true], "": {"b": "é"}}'),
        parse_json('[[[["x"]]], 12345678901234567890.123]'), CAST(repeat('s', 70) AS VARIANT),
        CAST(DATE'2024-01-01' AS VARIANT), CAST(TIMESTAMP'2024-01-01' AS VARIANT),
        CAST(TIMESTAMP_NTZ'2024-01-01' AS VARIANT), CAST(X'00ff' AS VARIANT), CAST(1.5F AS VARIANT)))"#;
    run_paused(async || {
        let fixture = Fixture::new();
        let batch = fixture.session().sql(query).await.unwrap().try_next().await.unwrap().unwrap();
        let good = batch.column(0).as_struct();
        let mutant = |random: &mut StdRng| {
            let row = random.random_range(0..batch.num_rows());
            let mut parts =
                [0, 1].map(|part| good.column(part).as_binary::<i32>().value(row).to_vec());
            let part = &mut parts[usize::from(random.random_ratio(1, 4))];
            *part = mutate::bytes(random, part);
            parts
        };
        fuzz(3000, mutant, async |parts: &[Vec<u8>; 2]| {
            let column = |part| Arc::new(BinaryArray::from_iter_values([part])) as ArrayRef;
            let variant =
                StructArray::new(good.fields().clone(), parts.iter().map(column).collect(), None);
            variants_as_json(&(Arc::new(variant) as ArrayRef), Zone::parse("Asia/Tokyo").unwrap())
                .map(drop)
        })
        .await
    });
}
