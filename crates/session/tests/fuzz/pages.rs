//! Parquet pages with no checksums, so that a mutant reaches the readers of flat chunks.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use bayou_session::{Session, Warehouse};
use bayou_storage::Location;
use bayou_types::{Error, Result};
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::{fuzz, mutate};
use crate::fixture::{json_rows, run_paused};

const ROWS: i32 = 600;

#[derive(Clone)]
struct File {
    bytes: Vec<u8>,
    /// The offset and the length of each page.
    pages: Vec<(usize, usize)>,
}

fn file(version: WriterVersion, compression: Compression, has_dictionary: bool) -> File {
    let some = || (0..ROWS).map(|row| (row % 11 > 0).then_some(row / 3 % 20));
    let columns: [(_, ArrayRef); 4] = [
        ("id", Arc::new(Int32Array::from_iter_values(0..ROWS))),
        ("n", Arc::new(some().map(|it| it.map(i64::from)).collect::<Int64Array>())),
        ("f", Arc::new(some().map(|it| it.map(f64::from)).collect::<Float64Array>())),
        ("s", Arc::new(some().map(|it| Some(format!("é{}", it?))).collect::<StringArray>())),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = (WriterProperties::builder().set_writer_version(version))
        .set_compression(compression)
        .set_dictionary_enabled(has_dictionary)
        .set_write_batch_size(200)
        .set_data_page_row_count_limit(200);
    let mut bytes = Vec::new();
    let mut writer =
        ArrowWriter::try_new(&mut bytes, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    let (footer, mut pages) = (writer.close().unwrap(), Vec::new());
    for (chunk, index) in
        footer.row_group(0).columns().iter().zip(&footer.offset_index().unwrap()[0])
    {
        pages.extend(chunk.dictionary_page_offset().map(|at| (at, chunk.data_page_offset() - at)));
        pages.extend(
            index.page_locations.iter().map(|it| (it.offset, it.compressed_page_size.into())),
        );
    }
    File { bytes, pages: pages.iter().map(|&(at, size)| (at as usize, size as usize)).collect() }
}

/// The page keeps its length, so the footer stays true.
fn with_odd_page(good: &File, random: &mut StdRng) -> Vec<u8> {
    let (mut bytes, &(at, length)) = (good.bytes.clone(), good.pages.choose(random).unwrap());
    // Levels and runs come soon after the header.
    let skipped = random.random_range(0..length.min(48));
    let page = &mut bytes[at + skipped..at + length];
    let mut mutant = mutate::bytes(random, page);
    mutant.resize(page.len(), 0);
    page.copy_from_slice(&mutant);
    bytes
}

/// Reads all rows and a few, and rewrites the file. A panic outranks other errors.
async fn exercise(file: &[u8]) -> Result<()> {
    let store = Location::new(Arc::new(InMemory::new()), "".into(), "fuzz://store");
    let session = Session::new(&Warehouse::at(store.child("w"), None)?);
    store.store().put(&"t/a.parquet".into(), file.to_vec().into()).await.unwrap();
    let (table, mut errors) = ("delta.`fuzz://store/t`", Vec::<Error>::new());
    for statement in [
        "CONVERT TO DELTA parquet.`fuzz://store/t` NO STATISTICS".to_owned(),
        format!("SELECT max(id), max(n), max(f), max(s) FROM {table}"),
        format!("SELECT * FROM {table} WHERE id % 250 = 7"),
        format!("DELETE FROM {table} WHERE id = 300"),
    ] {
        let rows = async { json_rows(session.sql(&statement).await?).await };
        errors.extend(rows.await.err());
    }
    errors.into_iter().max_by_key(|error| error.message.contains("panicked")).map_or(Ok(()), Err)
}

#[test]
fn pages() {
    let good = [
        file(WriterVersion::PARQUET_1_0, Compression::SNAPPY, true),
        file(WriterVersion::PARQUET_1_0, Compression::UNCOMPRESSED, true),
        file(WriterVersion::PARQUET_1_0, Compression::UNCOMPRESSED, false),
        file(WriterVersion::PARQUET_2_0, Compression::UNCOMPRESSED, true),
    ];
    run_paused(async || {
        for file in &good {
            exercise(&file.bytes).await.unwrap();
        }
        let mutant = |random: &mut StdRng| with_odd_page(good.choose(random).unwrap(), random);
        fuzz(60, mutant, async |bytes: &Vec<u8>| exercise(bytes).await).await
    });
}
