//! What a DataFrame's schema says of a computed column. No plan depends on it.
//!
//! The rules are Spark's, since test libraries compare schemas. What they miss may be NULL.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use bayou_types::schema::METADATA_KEY;
use bayou_types::{Name, same_name};
use itertools::Itertools;
use serde_json::Value;

use super::Lowering;
use super::context::Context;
use super::scope::{Column, Relation};
use super::star::Item;
use crate::plan::{Call, Expr};
use crate::types::{self, is_variant};

const NEVER_NULL: &str = "isnull isnotnull isnan <=> equal_null count count_if regr_count grouping \
    grouping_id approx_count_distinct collect_list collect_set array_agg row_number rank \
    dense_rank ntile percent_rank cume_dist array map struct named_struct hash xxhash64 uuid rand \
    random randn randstr uniform monotonically_increasing_id distributed_id \
    distributed_sequence_id spark_partition_id curdate current_date current_time \
    current_timestamp localtimestamp now current_timezone current_catalog current_database \
    current_schema current_user session_user user version pi e typeof collation zeroifnull \
    input_file_name input_file_block_start input_file_block_length is_variant_null schema_of_csv \
    schema_of_json";

/// These are NULL only if an argument is.
const FROM_ANY: &str = "and or not ! space from_csv to_char to_varchar to_number || concat upper ucase lower \
    lcase initcap length len char_length character_length bit_length octet_length trim ltrim rtrim \
    btrim substr substring substring_index left lpad rpad like ilike rlike regexp regexp_like \
    regexp_count regexp_extract regexp_extract_all regexp_instr regexp_replace contains startswith \
    endswith md5 sha sha1 crc32 base64 unbase64 hex ascii char chr instr locate position overlay \
    levenshtein soundex find_in_set repeat replace reverse translate split str_to_map parse_json \
    size cardinality array_size array_append array_prepend array_insert array_compact \
    array_distinct array_except array_intersect array_union array_join array_position \
    array_remove array_sort sort_array arrays_zip sequence shuffle slice filter transform zip_with \
    map_concat map_entries map_filter map_from_arrays map_keys map_values map_zip_with \
    transform_keys transform_values";

/// The same, unless text has to be cast for them.
const FROM_CAST: &str = "+ - * negative positive abs & | ^ ~ << >> >>> shiftleft shiftright \
    shiftrightunsigned bit_count bit_get getbit bin power pow hypot atan2 year quarter month day \
    dayofmonth dayofweek dayofyear weekday weekofyear hour minute second date_add date_sub dateadd \
    datediff date_diff add_months last_day months_between date_format date_from_unix_date \
    unix_date unix_micros unix_millis unix_seconds timestamp_seconds timestamp_micros timestamp_millis \
    from_utc_timestamp to_utc_timestamp make_dt_interval make_ym_interval date_part datepart \
    extract";

/// Without ANSI mode, these give NULL for a bad value.
const FROM_ANY_IF_ANSI: &str =
    "make_date make_interval make_timestamp make_timestamp_ltz to_unix_timestamp unix_timestamp";

/// The values inside their result are those inside their first argument.
const KEEP_PARTS: &str = "array_distinct array_except array_remove array_sort sort_array filter \
    reverse shuffle slice map_filter transform_keys first last first_value last_value any_value \
    min max min_by max_by nth_value nullif";

const NO_NULL_ELEMENT: &str = "split sequence array_compact percentile percentile_approx \
    approx_percentile arrays_zip";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// Where NULL can be in a value.
#[derive(Clone, Default)]
struct Nulls {
    is_certain: bool,
    /// For a struct's fields, an array's element, or a map's key and value. One that is left out
    /// may be NULL anywhere.
    parts: Vec<Self>,
    /// The value's type, where it can be told without resolving a call.
    data_type: Option<DataType>,
}

impl Nulls {
    fn of(field: &Field) -> Self {
        let parts = parts_of(field.data_type()).iter().map(|part| Self::of(part)).collect();
        Self { is_certain: !field.is_nullable(), parts, data_type: Some(field.data_type().clone()) }
    }

    fn leaf(is_certain: bool, data_type: &DataType) -> Self {
        Self { is_certain, parts: Vec::new(), data_type: Some(data_type.clone()) }
    }

    fn part(&self, at: usize) -> Self {
        self.parts.get(at).cloned().unwrap_or_default()
    }

    fn within(self, is_certain: bool) -> Self {
        Self { is_certain: self.is_certain && is_certain, ..self }
    }

    fn field(&self, name: &str) -> Self {
        let Some(DataType::Struct(fields)) = &self.data_type else { return Self::default() };
        let at = fields.iter().position(|field| same_name(field.name(), name));
        at.map(|at| self.part(at).within(self.is_certain)).unwrap_or_default()
    }

    /// For a value that may be any of `all`. A bare NULL has no parts to go by.
    fn either(all: impl IntoIterator<Item = Self>) -> Self {
        let merge = |a: Self, b: Self| {
            let is_certain = a.is_certain && b.is_certain;
            match [&a, &b].map(|it| it.data_type == Some(DataType::Null)) {
                [true, _] => Self { is_certain, ..b },
                [_, true] => Self { is_certain, ..a },
                _ => {
                    let parts = a.parts.into_iter().zip(b.parts).map(|(a, b)| Self::either([a, b]));
                    let data_type = a.data_type.filter(|it| Some(it) == b.data_type.as_ref());
                    Self { is_certain, parts: parts.collect(), data_type }
                }
            }
        };
        all.into_iter().reduce(merge).unwrap_or(Self { is_certain: true, ..Self::default() })
    }

    fn declare(&self, field: &Field) -> Field {
        let parts = parts_of(field.data_type()).iter().enumerate();
        let parts = parts.map(|(at, part)| self.part(at).declare(part)).collect_vec();
        let data_type = match (field.data_type(), parts.as_slice()) {
            (DataType::List(_), [element]) => DataType::List(element.clone().into()),
            (DataType::Map(entries, is_sorted), [key, value]) => {
                let pair = Fields::from(vec![key.clone().with_nullable(false), value.clone()]);
                let entries = Field::clone(entries).with_data_type(DataType::Struct(pair));
                DataType::Map(entries.into(), *is_sorted)
            }
            (DataType::Struct(_), [_, ..]) => DataType::Struct(parts.into()),
            (leaf, _) => leaf.clone(),
        };
        field.clone().with_data_type(data_type).with_nullable(!self.is_certain)
    }
}

fn parts_of(data_type: &DataType) -> &[Arc<Field>] {
    match data_type {
        DataType::List(element) => std::slice::from_ref(element),
        DataType::Map(entries, _) => parts_of(entries.data_type()),
        DataType::Struct(fields) if !is_variant(data_type) => fields,
        _ => &[],
    }
}

/// Whether Spark counts on a cast to give NULL only for NULL.
fn is_safe_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let digits = |data_type: &DataType| match data_type {
        Boolean => Some((1, 0)),
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((20, 0)),
        Decimal128(precision, scale) => Some((i16::from(*precision) - i16::from(*scale), *scale)),
        _ => None,
    };
    match (from, to) {
        (Utf8, Binary) | (_, Utf8) | (Timestamp(..), Date32) | (Date32, Timestamp(..)) => true,
        _ if from == to => true,
        (Utf8 | Date32, _) | (_, Date32) => false,
        (_, Decimal128(..)) => digits(from)
            .zip(digits(to))
            .is_some_and(|(from, to)| from.0 < to.0 || (from.0 == to.0 && from.1 <= to.1)),
        (Float32 | Float64 | Decimal128(..), _) => to.is_floating() || *to == Boolean,
        _ => !is_variant(from),
    }
}

/// A table's columns show their NOT NULL, and the metadata that is not the table's own.
pub fn showing(mut table: Relation, declared: &Fields) -> Relation {
    let declared: HashMap<_, _> = declared.iter().map(|field| (field.name(), field)).collect();
    for column in &mut table.scope.columns {
        let Some(field) = declared.get(&column.name) else { continue };
        let all = field.metadata().get(METADATA_KEY).and_then(|json| json.parse::<Value>().ok());
        let mut own = all.and_then(|all| all.as_object().cloned()).unwrap_or_default();
        own.retain(|key, _| {
            !(key.starts_with("delta.") || key.starts_with("__") || key.ends_with("_DEFAULT"))
        });
        let entry =
            (!own.is_empty()).then(|| (METADATA_KEY.to_owned(), Value::from(own).to_string()));
        let shown = column.field().with_nullable(field.is_nullable());
        column.shown = Some(Arc::new(shown.with_metadata(HashMap::from_iter(entry))));
    }
    table
}

impl Lowering<'_> {
    /// `column` as the holder of `expr`. A mere alias passes on all that its source declares.
    pub fn declaring(&self, column: Column, expr: &Expr, context: Context) -> Column {
        match expr {
            Expr::Alias { expr, .. } => self.declaring(column, expr, context),
            Expr::Annotated { expr, metadata } => {
                let column = self.declaring(column, expr, context);
                let entry = (metadata != "{}").then(|| (METADATA_KEY.to_owned(), metadata.clone()));
                let field: Field = column.field().with_metadata(HashMap::from_iter(entry));
                Column { shown: Some(Arc::new(field)), ..column }
            }
            _ => match self.bare_column(expr, context) {
                Ok(Some(source)) => Column { shown: source.shown.clone(), ..column },
                _ => showing_nulls(column, &self.nulls(expr, context, &[])),
            },
        }
    }

    /// The columns that `explode` and its kin make of their argument.
    pub fn declaring_exploded(&self, items: Vec<Item>, call: &Call, context: Context) -> Vec<Item> {
        let mut parts = match (call.name.trim_end_matches("_outer"), call.args.as_slice()) {
            ("explode" | "posexplode", [value]) => self.nulls(value, context, &[]).parts,
            _ => return items,
        };
        if call.name.starts_with("pos") {
            parts.insert(0, Nulls::leaf(true, &DataType::Int32));
        }
        let whole = Nulls { parts, ..Nulls::default() };
        let declared = items.into_iter().enumerate().map(|(at, Item { column, value })| {
            let nulls = whole.part(at).within(!call.name.ends_with("_outer"));
            Item { column: showing_nulls(column, &nulls), value }
        });
        declared.collect()
    }

    /// `variables` are those of the lambdas around it.
    fn nulls(&self, expr: &Expr, context: Context, variables: &[(&str, Nulls)]) -> Nulls {
        let of = |expr| self.nulls(expr, context, variables);
        match expr {
            Expr::Literal(value) => Nulls::leaf(!value.is_null(), &value.data_type()),
            Expr::TypedLiteral { data_type, .. } => Nulls::leaf(true, data_type),
            Expr::Interval { value, .. } => Nulls::leaf(true, &value.data_type()),
            Expr::Exists(_) => Nulls::leaf(true, &DataType::Boolean),
            Expr::Alias { expr, .. } | Expr::Annotated { expr, .. } | Expr::Secret(expr) => {
                of(expr)
            }
            Expr::Cast { expr, data_type, or_null, .. } => {
                let from = of(expr);
                let unknown = self.settings.ansi || *data_type == DataType::Utf8;
                let is_safe = from.data_type.map_or(unknown, |it| is_safe_cast(&it, data_type));
                Nulls::leaf(from.is_certain && is_safe && !or_null, data_type)
            }
            Expr::Field { value, name } => of(value).field(name),
            Expr::Index { value, key } => match (of(value), &**key) {
                (whole, Expr::Literal(name)) if let Some(DataType::Struct(_)) = whole.data_type => {
                    whole.field(&name.to_string())
                }
                (Nulls { data_type: Some(DataType::Map(..)), mut parts, .. }, _) => {
                    parts.pop().unwrap_or_default().within(false)
                }
                _ => Nulls::default(),
            },
            Expr::Call(call) if self.udf(call).is_none() => {
                self.call_nulls(call, context, variables)
            }
            Expr::Column { name, plan_id } => {
                let is_it =
                    |it: &&(&str, Nulls)| name.0.first().is_some_and(|n| same_name(it.0, n));
                let (start, fields) = match (variables.iter().rfind(is_it), context.find(name)) {
                    (Some((_, variable)), _) => (variable.clone(), name.0.get(1..)),
                    _ if let Ok(Some(column)) = self.bare_column(expr, context) => {
                        (Nulls::of(&column.field()), None)
                    }
                    (_, Ok(Some(found))) if plan_id.is_none() => {
                        (Nulls::of(&found.column.field()), Some(found.fields))
                    }
                    _ => {
                        (Nulls { is_certain: is_niladic(name, context), ..Nulls::default() }, None)
                    }
                };
                fields.unwrap_or_default().iter().fold(start, |whole, name| whole.field(name))
            }
            _ => Nulls::default(),
        }
    }

    fn call_nulls(&self, call: &Call, context: Context, variables: &[(&str, Nulls)]) -> Nulls {
        let (mut args, mut body) = (Vec::<Nulls>::new(), Nulls::default());
        for arg in &call.args {
            match arg {
                Expr::Lambda { parameters, body: expr } if call.name == "transform" => {
                    let element = args.first().map(|list| list.part(0)).unwrap_or_default();
                    let own = [element, Nulls::leaf(true, &DataType::Int32)];
                    let own = parameters.iter().map(String::as_str).zip(own);
                    body = self.nulls(
                        expr,
                        context,
                        &variables.iter().cloned().chain(own).collect_vec(),
                    );
                }
                Expr::Lambda { .. } => {}
                _ if let Ok(Some(items)) = self.several(arg, context) => {
                    args.extend(items.iter().map(|item| Nulls::of(&item.column.field())));
                }
                _ => args.push(self.nulls(arg, context, variables)),
            }
        }
        let name = call.name.as_str();
        let results = match name {
            "coalesce" | "nvl" | "ifnull" | "greatest" | "least" => {
                let is_certain = args.iter().any(|arg| arg.is_certain);
                return Nulls { is_certain, ..Nulls::either(args) };
            }
            "if" | "nvl2" => args.iter().skip(1).cloned().collect_vec(),
            "when" | "case" => {
                let branches = args.get(usize::from(name == "case")..).unwrap_or_default();
                let otherwise =
                    (branches.len() % 2 == 0).then(|| Nulls::leaf(false, &DataType::Null));
                branches.chunks(2).filter_map(<[Nulls]>::last).cloned().chain(otherwise).collect()
            }
            _ => {
                let is_certain = self.is_certain(name, &args);
                return Nulls { is_certain, parts: parts_from(name, args, body), data_type: None };
            }
        };
        Nulls::either(results)
    }

    fn is_certain(&self, name: &str, args: &[Nulls]) -> bool {
        let all = || args.iter().all(|arg| arg.is_certain);
        let casts_safely = |arg: &Nulls| match arg.data_type {
            Some(DataType::Decimal128(..)) | None => self.settings.ansi,
            ref known => *known != Some(DataType::Utf8),
        };
        let values = match name {
            "date_format" | "from_utc_timestamp" | "to_utc_timestamp" => args.get(..1),
            "date_part" | "datepart" | "extract" => args.get(1..),
            _ => Some(args),
        };
        match name {
            "concat_ws" | "format_string" | "printf" => {
                args.first().is_some_and(|it| it.is_certain)
            }
            "=" | "==" | "!=" | "<>" | "<" | "<=" | ">" | ">=" | "in" | "between" => {
                let is_text = |arg: &Nulls| Some(*arg.data_type.as_ref()? == DataType::Utf8);
                let is_sure = self.settings.ansi || args.iter().all(|it| it.data_type.is_some());
                all() && is_sure && args.iter().filter_map(is_text).all_equal()
            }
            "array_repeat" => args.last().is_some_and(|count| count.is_certain),
            "array_contains" | "flatten" => {
                all() && args.first().is_some_and(|it| it.part(0).is_certain)
            }
            "size" | "cardinality" if !self.settings.ansi => true,
            "to_date" | "to_timestamp" => {
                let is_time =
                    |arg: &Nulls| arg.data_type.as_ref().is_some_and(DataType::is_temporal);
                all() && args.iter().all(is_time)
            }
            _ if is_among(FROM_ANY, name) => all(),
            _ if is_among(FROM_CAST, name) => {
                all() && values.into_iter().flatten().all(casts_safely)
            }
            _ if is_among(FROM_ANY_IF_ANSI, name) => all() && self.settings.ansi,
            _ => is_among(NEVER_NULL, name),
        }
    }
}

/// What is inside the result of a call. `body` is that of its lambda.
fn parts_from(name: &str, args: Vec<Nulls>, body: Nulls) -> Vec<Nulls> {
    let certain = |nulls: Nulls| Nulls { is_certain: true, ..nulls };
    let (first, second) = (args.first().cloned(), args.get(1).cloned());
    let (first, second) = (first.unwrap_or_default(), second.unwrap_or_default());
    let every_other = |from| args.iter().skip(from).step_by(2).cloned();
    match name {
        "struct" => args,
        "named_struct" => every_other(1).collect(),
        "array" => vec![Nulls::either(args)],
        "map" => vec![certain(Nulls::either(every_other(0))), Nulls::either(every_other(1))],
        "map_from_arrays" => vec![certain(first.part(0)), second.part(0)],
        "map_entries" => vec![certain(Nulls { parts: first.parts, ..Nulls::default() })],
        "concat" | "||" | "array_union" | "map_concat" => Nulls::either(args).parts,
        "array_intersect" if second.part(0).is_certain => vec![certain(Nulls::default())],
        "array_repeat" => vec![first],
        "collect_list" | "collect_set" | "array_agg" => vec![certain(first)],
        "transform" => vec![body],
        "flatten" => first.part(0).parts,
        _ if is_among(KEEP_PARTS, name) || name == "array_intersect" => first.parts,
        _ if is_among(NO_NULL_ELEMENT, name) => vec![certain(Nulls::default())],
        _ => Vec::new(),
    }
}

fn is_niladic(name: &Name, context: Context) -> bool {
    super::expr::niladic(name).is_some() && matches!(context.find(name), Ok(None))
}

fn showing_nulls(column: Column, nulls: &Nulls) -> Column {
    if !nulls.is_certain && nulls.parts.is_empty() {
        return column;
    }
    let plain = column.field().with_data_type(types::plain(&column.data_type));
    Column { shown: Some(Arc::new(nulls.declare(&plain))), ..column }
}

/// What a column of a union shows, where it has `own` so far and `other` is stacked under that.
pub fn stacked(own: Column, other: &Column) -> Column {
    let nulls = Nulls::either([&own, other].map(|column| Nulls::of(&column.field())));
    let field = own.field().with_data_type(types::plain(&own.data_type));
    Column { shown: Some(Arc::new(nulls.declare(&field))), ..own }
}
