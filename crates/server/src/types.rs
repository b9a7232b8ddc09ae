//! Connect's data types, and the Arrow types that clients send, to and from our declared types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, Schema, TimeUnit};
use bayou_spark::types::{
    CALENDAR, DAY_TIME, TIME, TIMESTAMP_NTZ, Unit, Units, YEAR_MONTH, timestamp,
};
use bayou_types::schema::{METADATA_KEY, from_json, is_variant, variant};

use crate::error::{malformed, required, unsupported_case};
use crate::limits::MAX_TYPE_DEPTH;
use crate::proto::data_type::{self as wire, Kind};
use crate::{Error, Result, proto};

const MAX_PRECISION: u8 = 38;

pub fn schema_to_proto(schema: &Schema) -> Result<proto::DataType> {
    to_proto(&DataType::Struct(schema.fields().clone()))
}

pub fn to_proto(data_type: &DataType) -> Result<proto::DataType> {
    let inner = |field: &FieldRef| to_proto(field.data_type()).map(|inner| Some(Box::new(inner)));
    let kind = match data_type {
        DataType::Null => Kind::Null(Default::default()),
        DataType::Boolean => Kind::Boolean(Default::default()),
        DataType::Int8 => Kind::Byte(Default::default()),
        DataType::Int16 => Kind::Short(Default::default()),
        DataType::Int32 => Kind::Integer(Default::default()),
        DataType::Int64 => Kind::Long(Default::default()),
        DataType::Float32 => Kind::Float(Default::default()),
        DataType::Float64 => Kind::Double(Default::default()),
        DataType::Utf8 => Kind::String(Default::default()),
        DataType::Binary => Kind::Binary(Default::default()),
        DataType::Date32 => Kind::Date(Default::default()),
        DataType::Timestamp(_, Some(_)) => Kind::Timestamp(Default::default()),
        DataType::Timestamp(_, None) => Kind::TimestampNtz(Default::default()),
        DataType::Time64(_) => Kind::Time(wire::Time { precision: Some(6), ..Default::default() }),
        DataType::Duration(_) => Kind::DayTimeInterval(Default::default()),
        DataType::Interval(IntervalUnit::YearMonth) => Kind::YearMonthInterval(Default::default()),
        DataType::Interval(_) => Kind::CalendarInterval(Default::default()),
        DataType::Decimal128(precision, scale) => Kind::Decimal(wire::Decimal {
            precision: Some((*precision).into()),
            scale: Some((*scale).into()),
            ..Default::default()
        }),
        DataType::List(item) => Kind::Array(Box::new(wire::Array {
            element_type: inner(item)?,
            contains_null: item.is_nullable(),
            ..Default::default()
        })),
        DataType::Map(entries, _) => {
            let (key, value) = key_and_value(entries)?;
            Kind::Map(Box::new(wire::Map {
                key_type: inner(key)?,
                value_type: inner(value)?,
                value_contains_null: value.is_nullable(),
                ..Default::default()
            }))
        }
        _ if is_variant(data_type) => Kind::Variant(Default::default()),
        DataType::Struct(fields) => Kind::Struct(wire::Struct {
            fields: fields.iter().map(field_to_proto).collect::<Result<_>>()?,
            ..Default::default()
        }),
        other => return Err(foreign(other)),
    };
    Ok(proto::DataType { kind: Some(kind) })
}

/// The protocol numbers an interval's fields by their places in these lists.
const MONTH_UNITS: &[Unit] = &[Unit::Year, Unit::Month];
const TIME_UNITS: &[Unit] = &[Unit::Day, Unit::Hour, Unit::Minute, Unit::Second];

/// The fields of an interval type that names them.
pub fn units_of(data_type: &proto::DataType) -> Option<Units> {
    let (all, start, end) = match data_type.kind.as_ref()? {
        Kind::YearMonthInterval(it) => (MONTH_UNITS, it.start_field?, it.end_field),
        Kind::DayTimeInterval(it) => (TIME_UNITS, it.start_field?, it.end_field),
        _ => return None,
    };
    let unit = |number: i32| all.get(usize::try_from(number).ok()?).copied();
    Some(Units { first: unit(start)?, last: unit(end.unwrap_or(start).max(start))? })
}

fn field_to_proto(field: &FieldRef) -> Result<wire::StructField> {
    let (mut data_type, units) = (to_proto(field.data_type())?, Units::of_field(field));
    let numbers = |all: &[Unit]| {
        let number = |unit| all.iter().zip(0..).find(|it| *it.0 == unit).map(|it| it.1);
        units.map_or((None, None), |units| (number(units.first), number(units.last)))
    };
    match &mut data_type.kind {
        Some(Kind::YearMonthInterval(it)) => (it.start_field, it.end_field) = numbers(MONTH_UNITS),
        Some(Kind::DayTimeInterval(it)) => (it.start_field, it.end_field) = numbers(TIME_UNITS),
        _ => {}
    }
    Ok(wire::StructField {
        name: field.name().clone(),
        data_type: Some(data_type),
        nullable: field.is_nullable(),
        metadata: field.metadata().get(METADATA_KEY).cloned(),
    })
}

/// The declared type. CHAR and VARCHAR are strings here: their lengths belong to a field.
pub fn from_proto(data_type: &proto::DataType) -> Result<DataType> {
    if nests_past(data_type, MAX_TYPE_DEPTH) {
        let message = format!("A data type may nest {MAX_TYPE_DEPTH} levels. Flatten it.");
        return Err(Error::invalid("CONNECT_INVALID_PLAN.PLAN_TOO_DEEP", message));
    }
    declared_type(data_type)
}

fn nests_past(data_type: &proto::DataType, levels: usize) -> bool {
    let inner = match &data_type.kind {
        Some(Kind::Array(array)) => vec![array.element_type.as_deref()],
        Some(Kind::Map(map)) => vec![map.key_type.as_deref(), map.value_type.as_deref()],
        Some(Kind::Struct(given)) => given.fields.iter().map(|it| it.data_type.as_ref()).collect(),
        _ => Vec::new(),
    };
    inner.into_iter().flatten().any(|inner| levels == 0 || nests_past(inner, levels - 1))
}

fn declared_type(data_type: &proto::DataType) -> Result<DataType> {
    let inner = |inner: &Option<Box<proto::DataType>>| declared_type(required(inner, "type")?);
    Ok(match required(&data_type.kind, "type")? {
        Kind::Null(_) => DataType::Null,
        Kind::Boolean(_) => DataType::Boolean,
        Kind::Byte(_) => DataType::Int8,
        Kind::Short(_) => DataType::Int16,
        Kind::Integer(_) => DataType::Int32,
        Kind::Long(_) => DataType::Int64,
        Kind::Float(_) => DataType::Float32,
        Kind::Double(_) => DataType::Float64,
        Kind::String(text) if !matches!(text.collation.as_str(), "" | "UTF8_BINARY") => {
            return Err(Error::lacking(format_args!("The collation {}", text.collation)));
        }
        Kind::String(_) | Kind::Char(_) | Kind::VarChar(_) => DataType::Utf8,
        Kind::Binary(_) => DataType::Binary,
        Kind::Date(_) => DataType::Date32,
        Kind::Timestamp(_) => timestamp(),
        Kind::TimestampNtz(_) => TIMESTAMP_NTZ,
        Kind::Time(time) if time.precision.is_none_or(|digits| digits == 6) => TIME,
        Kind::CalendarInterval(_) => CALENDAR,
        Kind::YearMonthInterval(_) => YEAR_MONTH,
        Kind::DayTimeInterval(_) => DAY_TIME,
        Kind::Decimal(given) => decimal(given.precision.unwrap_or(10), given.scale.unwrap_or(0))?,
        Kind::Array(array) => DataType::new_list(inner(&array.element_type)?, array.contains_null),
        Kind::Map(given) => {
            map(inner(&given.key_type)?, inner(&given.value_type)?, given.value_contains_null)
        }
        Kind::Struct(given) => {
            DataType::Struct(given.fields.iter().map(field_from_proto).collect::<Result<_>>()?)
        }
        Kind::Variant(_) => variant(),
        Kind::Unparsed(text) => parse_type(&text.data_type_string)?,
        other => return Err(unsupported_case("data type", other)),
    })
}

/// The declared fields of a struct.
pub fn columns_from_proto(schema: &proto::DataType) -> Result<Vec<Field>> {
    match declared_type(schema)? {
        DataType::Struct(fields) => Ok(fields.iter().map(|field| field.as_ref().clone()).collect()),
        _ => Err(malformed("a schema is not a struct")),
    }
}

/// A nullable column, which keeps the lengths of any CHAR or VARCHAR in its type.
pub fn column_of(name: &str, data_type: &proto::DataType) -> Result<Field> {
    if let Some(Kind::Unparsed(text)) = &data_type.kind {
        return Ok(bayou_spark::parse_column_type(&text.data_type_string)?.with_name(name));
    }
    let (name, data_type) = (name.to_owned(), Some(data_type.clone()));
    field_from_proto(&wire::StructField { name, data_type, nullable: true, metadata: None })
}

fn field_from_proto(field: &wire::StructField) -> Result<Field> {
    let data_type = required(&field.data_type, "type")?;
    let mut metadata: serde_json::Map<_, _> =
        serde_json::from_str(field.metadata.as_deref().unwrap_or("{}")).map_err(malformed)?;
    if let Some(bounded) = bounded_text(data_type) {
        metadata.insert("__CHAR_VARCHAR_TYPE_STRING".to_owned(), bounded.into());
    }
    let metadata = (!metadata.is_empty())
        .then(|| (METADATA_KEY.to_owned(), serde_json::Value::from(metadata).to_string()));
    Ok(Field::new(&field.name, declared_type(data_type)?, field.nullable)
        .with_metadata(HashMap::from_iter(metadata)))
}

/// The type's name, if it has a CHAR or VARCHAR that no field inside it will record.
fn bounded_text(data_type: &proto::DataType) -> Option<String> {
    let any = |inner: &proto::DataType| {
        bounded_text(inner).or_else(|| Some(bayou_spark::types::name(&declared_type(inner).ok()?)))
    };
    match data_type.kind.as_ref()? {
        Kind::Char(text) => Some(format!("char({})", text.length)),
        Kind::VarChar(text) => Some(format!("varchar({})", text.length)),
        Kind::Array(array) => {
            Some(format!("array<{}>", bounded_text(array.element_type.as_ref()?)?))
        }
        Kind::Map(map) => {
            let (key, value) = (map.key_type.as_ref()?, map.value_type.as_ref()?);
            match (bounded_text(key), bounded_text(value)) {
                (Some(key), None) => Some(format!("map<{key},{}>", any(value)?)),
                (_, Some(value)) => Some(format!("map<{},{value}>", any(key)?)),
                (None, None) => None,
            }
        }
        _ => None,
    }
}

/// A type in DDL, where a list of columns is a struct.
pub fn parse_type(ddl: &str) -> Result<DataType> {
    let columns = bayou_spark::parse_schema(ddl).map(|schema| DataType::Struct(schema.fields));
    columns.or_else(|error| bayou_spark::parse_type(ddl).map_err(|_| error))
}

/// A declared schema from Spark's JSON or from DDL. A type that is no struct is one column.
pub fn parse_schema(text: &str) -> Result<Schema> {
    let data_type =
        if text.trim_start().starts_with(['{', '"']) { parse_json(text) } else { parse_type(text) };
    Ok(match data_type? {
        DataType::Struct(fields) => Schema::new(fields),
        other => Schema::new(vec![Field::new("value", other, true)]),
    })
}

pub fn parse_json(text: &str) -> Result<DataType> {
    // A table's schema may be read without these, but a DataFrame's answers would differ.
    let marks = [(r#""type":"udt""#, "A user-defined type"), (r#""__COLLATIONS":"#, "A collation")];
    if let Some((_, what)) = marks.iter().find(|(mark, _)| text.contains(mark)) {
        return Err(Error::lacking(what));
    }
    let schema = from_json(&format!(r#"{{"fields":[{{"name":"value","type":{text}}}]}}"#))?;
    let field = schema.fields().first().ok_or_else(|| malformed("a schema is not JSON"))?;
    Ok(field.data_type().clone())
}

/// The declared fields that hold what a client's Arrow fields hold.
pub fn fields_from_arrow(fields: &Fields) -> Result<Fields> {
    let declared = |field: &FieldRef| {
        Ok(Field::new(field.name(), from_arrow(field.data_type())?, field.is_nullable()))
    };
    fields.iter().map(declared).collect()
}

fn from_arrow(data_type: &DataType) -> Result<DataType> {
    use DataType as T;
    Ok(match data_type {
        T::Null | T::Boolean | T::Int8 | T::Int16 | T::Int32 | T::Int64 => data_type.clone(),
        T::Float32 | T::Float64 | T::Interval(IntervalUnit::YearMonth) => data_type.clone(),
        T::Interval(IntervalUnit::MonthDayNano) => CALENDAR,
        T::Decimal128(precision, scale) => decimal((*precision).into(), (*scale).into())?,
        T::Utf8 | T::LargeUtf8 | T::Utf8View => T::Utf8,
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => T::Binary,
        T::Date32 | T::Date64 => T::Date32,
        T::Timestamp(_, Some(_)) => timestamp(),
        T::Timestamp(_, None) => TIMESTAMP_NTZ,
        T::Time32(_) | T::Time64(_) => TIME,
        T::Duration(_) => T::Duration(TimeUnit::Microsecond),
        T::Dictionary(_, values) => from_arrow(values)?,
        T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) => {
            T::new_list(from_arrow(item.data_type())?, item.is_nullable())
        }
        T::Map(entries, _) => {
            let (key, value) = key_and_value(entries)?;
            map(from_arrow(key.data_type())?, from_arrow(value.data_type())?, value.is_nullable())
        }
        _ if is_variant(data_type) => variant(),
        T::Struct(fields) => T::Struct(fields_from_arrow(fields)?),
        other => return Err(foreign(other)),
    })
}

fn decimal(precision: i32, scale: i32) -> Result<DataType> {
    match (u8::try_from(precision), i8::try_from(scale)) {
        (Ok(digits @ 1..=MAX_PRECISION), Ok(places @ 0..)) if scale <= precision => {
            Ok(DataType::Decimal128(digits, places))
        }
        _ => Err(Error::invalid(
            "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
            format!(
                "There is no DECIMAL({precision},{scale}). The precision is 1 to {MAX_PRECISION}, \
                 and the scale is 0 to the precision."
            ),
        )),
    }
}

fn map(key: DataType, value: DataType, nullable_values: bool) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, nullable_values)];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

fn key_and_value(entries: &Field) -> Result<(&FieldRef, &FieldRef)> {
    match entries.data_type() {
        DataType::Struct(pair) if let [key, value] = &pair[..] => Ok((key, value)),
        other => Err(foreign(other)),
    }
}

fn foreign(data_type: &DataType) -> Error {
    let message = format!("The Arrow type {data_type} has no Spark type. Cast the column first.");
    Error::invalid("UNSUPPORTED_ARROWTYPE", message)
}
