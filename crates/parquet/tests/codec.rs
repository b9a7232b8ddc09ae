//! Our encoders and decoders against the `parquet` crate's, on seeded random columns.

#![cfg(test)]

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch,
    StringArray, StructArray, UInt64Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, concat_batches, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_parquet::{Codec, FileLayout, Opening, Parquet, ParquetEncoder, ParquetFile, Selection};
use bayou_types::schema::{array, structure, timestamp};
use bytes::Bytes;
use futures::executor::block_on;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use std::sync::Arc;

/// A column, by what decides how it is encoded.
#[derive(Clone, Debug)]
struct Column {
    kind: DataType,
    distinct: u64,
    nulls: f64,
    /// How likely a row is to repeat the one before.
    repeats: f64,
}

fn columns() -> impl Strategy<Value = Vec<Column>> {
    use DataType::*;
    let kinds = vec![
        Boolean,
        Int8,
        Int16,
        Int32,
        Int64,
        Float32,
        Float64,
        Date32,
        timestamp(),
        Utf8,
        Binary,
        Decimal128(9, 0),
        Decimal128(18, 0),
        Decimal128(38, 0),
        Decimal128(22, 0),
        array(Utf8),
        array(array(Boolean)),
        array(structure([("a", Decimal128(22, 0)), ("b", structure([("c", array(Utf8))]))])),
        structure([("a", Int32), ("b", array(Float64))]),
    ];
    let (distinct, shares) = (vec![1, 2, 255, 257, 5000, u64::MAX], vec![0.0, 0.02, 0.9, 1.0]);
    let column = (select(kinds), select(distinct), select(shares.clone()), select(shares));
    let column = column.prop_map(|(kind, distinct, nulls, repeats)| Column {
        kind,
        distinct,
        nulls,
        repeats,
    });
    prop::collection::vec(column, 1..4)
}

fn values(column: &Column, rows: usize, random: &mut StdRng) -> ArrayRef {
    let mut last = None;
    let draws = (0..rows).map(|row| {
        if row == 0 || !random.random_bool(column.repeats) {
            // The odd factor spreads a few values over all 64 bits.
            let bits = random.random_range(0..column.distinct).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            last = (!random.random_bool(column.nulls)).then_some(bits);
        }
        last
    });
    let draws: Vec<_> = draws.collect();
    let (each, nulls) =
        (draws.iter().copied(), Some(NullBuffer::from_iter(draws.iter().map(Option::is_some))));
    let text = |bits: u64| format!("{bits:x}é").repeat(bits as usize % 4);
    let integers = |shift: u32| {
        Arc::new(Int64Array::from_iter(each.clone().map(|it| it.map(|bits| bits as i64 >> shift))))
            as ArrayRef
    };
    let mut part = |kind: &DataType, rows| {
        values(&Column { kind: kind.clone(), ..column.clone() }, rows, random)
    };
    let values: ArrayRef = match &column.kind {
        DataType::Boolean => {
            Arc::new(BooleanArray::from_iter(each.map(|it| it.map(|bits| bits % 2 == 1))))
        }
        DataType::Int8 => integers(56),
        DataType::Int16 => integers(48),
        DataType::Int32 => integers(32),
        DataType::Date32 => cast(&integers(44), &DataType::Int32).unwrap(),
        DataType::Decimal128(9, _) => integers(35),
        DataType::Decimal128(18, _) => integers(5),
        DataType::Float32 | DataType::Float64 => {
            let odd = [0.0, -0.0, f64::NAN, f64::INFINITY];
            let float =
                |bits: u64| odd.get(bits as usize % 16).copied().unwrap_or(f64::from_bits(bits));
            Arc::new(Float64Array::from_iter(each.map(|it| it.map(float))))
        }
        DataType::Utf8 => Arc::new(StringArray::from_iter(each.map(|it| it.map(text)))),
        DataType::Binary => {
            Arc::new(BinaryArray::from_iter(each.map(|it| it.map(u64::to_le_bytes))))
        }
        DataType::List(item) => {
            let offsets =
                OffsetBuffer::from_lengths(each.map(|it| it.map_or(0, |bits| bits as usize % 3)));
            let items = part(item.data_type(), offsets[rows] as usize);
            Arc::new(ListArray::new(item.clone(), offsets, items, nulls))
        }
        DataType::Struct(fields) => {
            let parts = fields.iter().map(|field| part(field.data_type(), rows)).collect();
            Arc::new(StructArray::new(fields.clone(), parts, nulls))
        }
        _ => integers(0),
    };
    cast(&values, &column.kind).unwrap()
}

fn table(columns: &[Column], rows: usize, random: &mut StdRng) -> RecordBatch {
    let fields = columns
        .iter()
        .enumerate()
        .map(|(at, it)| Field::new(format!("c{at}"), it.kind.clone(), true));
    let values = columns.iter().map(|column| values(column, rows, random)).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), values).unwrap()
}

/// Writes the rows in batches of uneven sizes.
fn encode_with_ours(rows: &RecordBatch, format: Parquet, random: &mut StdRng) -> Bytes {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let layout = FileLayout::new(rows.schema_ref(), format.codec, |_| false).unwrap();
        let mut encoder = ParquetEncoder::new(format, layout.into()).unwrap();
        let (mut file, mut done) = (Vec::new(), 0);
        while done < rows.num_rows() {
            let count = random.random_range(1..=rows.num_rows() - done);
            file.extend(encoder.write(rows.slice(done, count)).await.unwrap().concat());
            done += count;
        }
        file.extend(encoder.finish(&[]).await.unwrap().bytes.concat());
        file.into()
    })
}

/// Holds each way in which we decode a row group, whole, a run or single rows, to `rows`.
fn check_our_decoding(bytes: Bytes, rows: &RecordBatch, random: &mut StdRng) {
    let (store, size) = (Arc::new(InMemory::new()), bytes.len() as u64);
    block_on(store.put(&"file".into(), bytes.into())).unwrap();
    let opening = Opening { page_index: true, ..Opening::plain().unwrap() };
    let file = Arc::new(block_on(ParquetFile::open(store, "file".into(), size, opening)).unwrap());
    assert_eq!(file.footer.num_rows() as usize, rows.num_rows());
    for (group, span) in file.group_rows().into_iter().enumerate() {
        let count = (span.end - span.start) as usize;
        let start = random.random_range(0..count);
        let run = start..random.random_range(start + 1..=count);
        let share = random.random::<f64>().powi(3);
        let picked: Vec<_> =
            (0..count).filter(|row| *row == start || random.random_bool(share)).collect();
        for (selection, fetched, wanted) in [
            (Selection::All, None, (0..count).collect()),
            (Selection::Run(run.clone()), Some(run.clone()), run.collect()),
            (Selection::Picked(picked.clone().into()), None, picked),
        ] {
            let chunks = block_on(file.fetch(group, rows.schema_ref(), fetched)).unwrap();
            let batch_rows = random.random_range(1 + count / 20..=count);
            let batches =
                file.decode(&chunks, group, rows.schema(), &selection, batch_rows).unwrap();
            let batches: Vec<_> = batches.map(Result::unwrap).collect();
            let wanted =
                UInt64Array::from_iter_values(wanted.iter().map(|row| span.start + *row as u64));
            assert_same(
                &concat_batches(rows.schema_ref(), &batches).unwrap(),
                &take_record_batch(rows, &wanted).unwrap(),
            );
        }
    }
}

/// Floats are compared by their bits.
fn assert_same(found: &RecordBatch, expected: &RecordBatch) {
    assert_eq!(found.num_columns(), expected.num_columns());
    for (found, expected) in found.columns().iter().zip(expected.columns()) {
        assert_eq!(cast(found, expected.data_type()).unwrap().to_data(), expected.to_data());
    }
}

fn row_counts() -> impl Strategy<Value = usize> {
    prop_oneof![3 => 0..70_usize, 3 => 70..3000_usize, 1 => 20_000..45_000_usize]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn both_readers_get_back_what_we_encode(
        columns in columns(),
        count in row_counts(),
        groups in 1..4_usize,
        codec in select(vec![Codec::Snappy, Codec::Snappy, Codec::Snappy, Codec::None, Codec::Zstd]),
        seed: u64,
    ) {
        let random = &mut StdRng::seed_from_u64(seed);
        let rows = table(&columns, count, random);
        let format = Parquet { codec, row_group_rows: 1 + count / groups, row_group_bytes: usize::MAX };
        let bytes = encode_with_ours(&rows, format, random);

        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes.clone(), options).unwrap();
        let schema = reader.schema().clone();
        let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
        assert_same(&concat_batches(&schema, &batches).unwrap(), &rows);
        check_our_decoding(bytes, &rows, random);
    }

    #[test]
    fn we_decode_what_the_parquet_crate_encodes(
        columns in columns(),
        count in row_counts(),
        pages in 1..40_usize,
        // A small dictionary fills up, and the rest of its chunk is then encoded without one.
        dictionary_bytes in select(vec![0, 200, 1 << 20]),
        version in select(vec![WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]),
        compression in select(vec![Compression::SNAPPY, Compression::UNCOMPRESSED]),
        seed: u64,
    ) {
        let random = &mut StdRng::seed_from_u64(seed);
        let rows = table(&columns, count, random);
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_compression(compression)
            .set_dictionary_enabled(dictionary_bytes > 0)
            .set_dictionary_page_size_limit(dictionary_bytes)
            .set_write_batch_size(1 + count / pages)
            .set_data_page_row_count_limit(1 + count / pages)
            .set_max_row_group_row_count(Some(1 + count * 2 / 3));
        let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
        writer.write(&rows).unwrap();
        check_our_decoding(writer.into_inner().unwrap().into(), &rows, random);
    }
}
