use arrow::array::BinaryArray;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::TimeUnit::Microsecond;
use bayou_log::partition::{folder, format, from_folder, parse};
use bayou_types::Result;

use crate::fixture::class;

fn instant() -> DataType {
    Timestamp(Microsecond, Some("UTC".into()))
}

/// What we would log for the value that another writer logged as `text`, read in New York.
fn respelled(text: &str, data_type: &DataType) -> Result<Option<String>> {
    let column = parse(&[Some(text)], data_type, "America/New_York".parse().unwrap())?;
    assert_eq!(column.data_type(), data_type);
    format(&column, 0)
}

#[test]
fn values_round_trip_in_sparks_spelling() {
    let cases: [(DataType, &[&str]); 11] = [
        (Boolean, &["true", "false"]),
        (Int8, &["-128"]),
        (Int64, &["9223372036854775807"]),
        (Float32, &["0.1", "1.0E10"]),
        (Float64, &["1.0", "-0.0", "0.001", "9.99E-4", "9999999.0", "1.0E7", "NaN", "-Infinity"]),
        (Decimal128(38, 2), &["-0.50", "123456789012345678901234567890123456.78"]),
        (Date32, &["0001-01-01", "1969-12-31", "+10000-01-01", "-0001-12-31"]),
        (instant(), &["1969-12-31T23:59:59.999999Z", "2024-03-01T00:00:00.000000Z"]),
        (Timestamp(Microsecond, None), &["2024-03-10 02:30:00", "2024-03-01 00:00:10.5"]),
        (Utf8, &[" a ", "null", "%41", "é"]),
        (Binary, &["\u{1}\u{2}", "é"]),
    ];
    for (data_type, texts) in cases {
        for text in texts {
            assert_eq!(respelled(text, &data_type).unwrap().as_deref(), Some(*text));
        }
        assert_eq!(respelled("", &data_type).unwrap(), None);
    }
}

#[test]
fn other_spellings_are_read_too() {
    let cases = [
        ("12", Decimal128(5, 2), "12.00"),
        ("1E-2", Decimal128(5, 2), "0.01"),
        ("0E-18", Decimal128(20, 18), "0.000000000000000000"),
        ("True", Boolean, "true"),
        ("2024-01-01 00:00:00", instant(), "2024-01-01T05:00:00.000000Z"),
        ("2024-01-01T00:00:00.1+05:30", instant(), "2023-12-31T18:30:00.100000Z"),
        // The clocks skipped this time, and passed the next one twice.
        ("2024-03-10 02:30:00", instant(), "2024-03-10T07:30:00.000000Z"),
        ("2024-11-03 01:30:00", instant(), "2024-11-03T05:30:00.000000Z"),
    ];
    for (text, data_type, expected) in cases {
        assert_eq!(respelled(text, &data_type).unwrap().unwrap(), expected);
    }
}

#[test]
fn a_value_that_does_not_fit_is_an_error_and_not_a_null() {
    for (text, data_type) in
        [("128", Int8), ("1000", Decimal128(5, 2)), ("2023-02-29", Date32), ("noon", instant())]
    {
        assert_eq!(class(respelled(text, &data_type)), "DELTA_FAILED_CAST_PARTITION_VALUE");
    }
    assert_eq!(
        class(format(&BinaryArray::from_vec(vec![&[0xFF]]), 0)),
        "DELTA_FAILED_CAST_PARTITION_VALUE"
    );
}

#[test]
fn folders_are_escaped_as_hive_does() {
    assert_eq!(folder("p", Some("a b/c=d:é%\n+")), "p=a b%2Fc%3Dd%3Aé%25%0A+");
    assert_eq!(folder("p", Some("")), "p=__HIVE_DEFAULT_PARTITION__");
    let every_ascii: String = (0..128_u8).map(char::from).collect();
    for value in [None, Some("%41"), Some(".."), Some(&every_ascii)] {
        assert_eq!(
            from_folder(&folder("a=b", value)),
            Some(("a=b".into(), value.map(str::to_owned)))
        );
    }
    assert_eq!((from_folder("plain"), from_folder("=x")), (None, None));
}
