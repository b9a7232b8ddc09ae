//! Every function by name. Calls, `SHOW FUNCTIONS`, completion and the manual all come from here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;

use super::aggregate::Aggregate;
use super::call::{Function, MANY};
use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Aggregate,
    Window,
    Generator,
}

#[derive(Clone, Copy)]
enum Table {
    Scalars(&'static [Function]),
    Aggregates(&'static [Aggregate]),
    Windows(&'static [Aggregate]),
    Generators(&'static [Function]),
}

use Table::{Aggregates, Generators, Scalars, Windows};

const FAMILIES: &[(&str, &[Table])] = &[
    ("Arithmetic and logic", &[Scalars(arithmetic::FUNCTIONS), Scalars(compare::FUNCTIONS)]),
    ("Conditions", &[Scalars(conditional::FUNCTIONS)]),
    ("Mathematics", &[Scalars(math::FUNCTIONS), Scalars(round::FUNCTIONS)]),
    ("Random values", &[Scalars(random::FUNCTIONS)]),
    ("Strings", &[Scalars(strings::FUNCTIONS), Scalars(words::FUNCTIONS), Scalars(url::FUNCTIONS)]),
    ("Patterns", &[Scalars(regexp::FUNCTIONS), Scalars(like::FUNCTIONS)]),
    (
        "Hashes, ciphers and encodings",
        &[
            Scalars(hash::FUNCTIONS),
            Scalars(cipher::FUNCTIONS),
            Scalars(encoding::FUNCTIONS),
            Scalars(charset::FUNCTIONS),
        ],
    ),
    ("Conversions", &[Scalars(conversion::FUNCTIONS), Scalars(number_format::FUNCTIONS)]),
    (
        "Dates, times and intervals",
        &[Scalars(datetime::FUNCTIONS), Scalars(temporal::FUNCTIONS), Scalars(time::FUNCTIONS)],
    ),
    ("Time windows", &[Scalars(time_window::FUNCTIONS)]),
    (
        "Arrays, maps and structs",
        &[Scalars(arrays::FUNCTIONS), Scalars(maps::FUNCTIONS), Scalars(structs::FUNCTIONS)],
    ),
    ("With lambdas", &[Scalars(lambda::FUNCTIONS)]),
    (
        "JSON, CSV and variant",
        &[
            Scalars(json::FUNCTIONS),
            Scalars(formats::FUNCTIONS),
            Scalars(variant::FUNCTIONS),
            Aggregates(variant::AGGREGATES),
        ],
    ),
    ("Bitmaps", &[Scalars(bitmap::FUNCTIONS), Aggregates(bitmap::AGGREGATES)]),
    (
        "Aggregates",
        &[
            Aggregates(aggregate::FUNCTIONS),
            Aggregates(statistics::FUNCTIONS),
            Aggregates(percentile::FUNCTIONS),
        ],
    ),
    ("Over a window", &[Windows(window::FUNCTIONS)]),
    ("Generators", &[Generators(generator::FUNCTIONS)]),
    ("The session and the row", &[Scalars(session::FUNCTIONS)]),
    ("For the pandas API", &[Scalars(pandas::FUNCTIONS), Aggregates(pandas::AGGREGATES)]),
];

/// Spark's functions that we leave out: what they are, and their names. `*` ends a prefix.
const LEFT_OUT: &[(&str, &str)] = &[
    ("Sketches", "approx_top_k* count_min_sketch hll_* kll_* theta_* tuple_*"),
    ("Geospatial functions", "st_*"),
    ("XML functions", "from_xml to_xml schema_of_xml xpath*"),
    ("Vectors for machine learning", "vector_* array_to_vector unwrap_udt"),
    ("Avro and Protobuf", "from_avro to_avro schema_of_avro from_protobuf to_protobuf"),
    ("Calls into Java", "java_method reflect try_reflect"),
    ("Collations", "collate"),
];

#[derive(Clone, Copy)]
pub(super) enum Builder {
    Rowwise(fn(Call) -> Result<Typed>),
    Grouped(fn(Call, Modifiers) -> Result<Typed>),
}

#[derive(Clone, Copy)]
pub struct Description {
    pub name: &'static str,
    pub kind: Kind,
    pub family: &'static str,
    least: usize,
    most: usize,
    pub(super) builder: Builder,
}

impl Description {
    /// How many arguments it takes, such as `1 to 3`.
    pub fn arity(&self) -> String {
        match (self.least, self.most) {
            (least, MANY) => format!("at least {least}"),
            (least, most) if least == most => least.to_string(),
            (least, most) => format!("{least} to {most}"),
        }
    }

    pub(super) fn takes(&self, count: usize) -> bool {
        (self.least..=self.most).contains(&count)
    }
}

static BY_NAME: LazyLock<BTreeMap<&'static str, Description>> =
    LazyLock::new(|| described().map(|function| (function.name, function)).collect());

pub fn described() -> impl Iterator<Item = Description> {
    let tables =
        FAMILIES.iter().flat_map(|(family, tables)| tables.iter().map(|it| (*family, *it)));
    tables.flat_map(|(family, table)| {
        let rowwise = |rows: &[Function]| {
            rows.iter().map(|it| (it.0, it.1, it.2, Builder::Rowwise(it.3))).collect_vec()
        };
        let grouped = |rows: &[Aggregate]| {
            rows.iter().map(|it| (it.0, it.1, it.2, Builder::Grouped(it.3))).collect_vec()
        };
        let (kind, rows) = match table {
            Scalars(rows) => (Kind::Scalar, rowwise(rows)),
            Generators(rows) => (Kind::Generator, rowwise(rows)),
            Aggregates(rows) => (Kind::Aggregate, grouped(rows)),
            Windows(rows) => (Kind::Window, grouped(rows)),
        };
        rows.into_iter().flat_map(move |(names, least, most, builder)| {
            let describe = move |name| Description { name, kind, family, least, most, builder };
            names.split(' ').map(describe)
        })
    })
}

pub fn describe(name: &str) -> Option<&'static Description> {
    BY_NAME.get(name).or_else(|| BY_NAME.get(name.to_ascii_lowercase().as_str()))
}

pub fn kind(name: &str) -> Option<Kind> {
    describe(name).map(|function| function.kind)
}

/// The name of every function and operator, sorted.
pub fn names() -> Vec<&'static str> {
    BY_NAME.keys().copied().collect()
}

/// The error for a function that we leave out, or that does not exist.
pub fn unknown(name: &str) -> Error {
    let wanted = name.to_lowercase();
    let is_wanted =
        |it: &str| it.strip_suffix('*').map_or(it == wanted, |it| wanted.starts_with(it));
    if let Some((what, _)) = LEFT_OUT.iter().find(|(_, names)| names.split(' ').any(is_wanted)) {
        let message = format!("{what}, such as `{name}`, are not supported.");
        return Error::new("UNSUPPORTED_FEATURE.FUNCTION", message);
    }
    let by_distance = |known: &&str| strsim::damerau_levenshtein(known, &wanted);
    let words = names().into_iter().filter(|known| known.starts_with(char::is_alphabetic));
    let near = words.sorted_by_key(by_distance).take(3).join("`, `");
    Error::new("UNRESOLVED_ROUTINE", format!("There is no function `{name}`. Nearest: `{near}`."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_has_two_rows() {
        assert_eq!(described().map(|it| it.name).duplicates().collect_vec(), [""; 0]);
    }

    #[test]
    fn the_manual_lists_each_family_in_full() {
        let page = include_str!("../../../../docs/functions.md");
        for (family, _) in FAMILIES {
            let members = BY_NAME.values().filter(|it| it.family == *family).map(|it| it.name);
            let words = members.filter(|name| name.starts_with(char::is_alphabetic)).join("`, `");
            let row = format!("| {family} | `{words}` |");
            assert!(page.contains(&row), "docs/functions.md lacks this row:\n{row}");
        }
    }
}
