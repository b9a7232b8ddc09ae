//! The model's rows, and predicates on them. Values come from small sets, so that keys collide,
//! and include what statistics get wrong: nulls, NaN, both zeros and long strings.

use std::cmp::Ordering;
use std::ops::Range;

use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

const NAMES: &str = "id, n, x, s, p, info, tags";
/// A whole row as one string, which [`Row::shown`] predicts.
pub const SHOWN: &str = "CAST(struct(id, n, x, s, p, info, tags) AS STRING)";

pub type Text = Option<&'static str>;

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub id: Option<i32>,
    pub n: Option<i64>,
    pub x: Option<f64>,
    pub s: Text,
    pub p: Text,
    pub info: Option<(Option<i32>, Text)>,
    pub tags: Option<Vec<Option<i32>>>,
}

const FLOATS: [f64; 6] = [-1.5, -0.0, 0.0, 2.5, f64::INFINITY, f64::NAN];
const TEXTS: [&str; 5] = [
    "",
    "a",
    "größe",
    "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkka",
    "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkz",
];

pub fn float() -> impl Strategy<Value = Option<f64>> {
    weighted(0.9, select(&FLOATS[..]))
}

pub fn text() -> impl Strategy<Value = Text> {
    weighted(0.8, select(&TEXTS[..]))
}

pub fn partition() -> impl Strategy<Value = Text> {
    weighted(0.8, select(&["a", "b c", "x=1/%"][..]))
}

pub fn rows(count: Range<usize>) -> impl Strategy<Value = Vec<Row>> {
    let small = || weighted(0.8, 0..3);
    let info = weighted(0.8, (small(), text()));
    let tags = weighted(0.8, prop::collection::vec(small(), 0..3));
    let row =
        (weighted(0.95, 0..40), weighted(0.8, 0..4i64), float(), text(), partition(), info, tags);
    let row = row.prop_map(|(id, n, x, s, p, info, tags)| Row { id, n, x, s, p, info, tags });
    prop::collection::vec(row, count)
}

fn or_null(value: Option<impl ToString>) -> String {
    value.map_or("null".into(), |value| value.to_string())
}

fn float_text(x: f64) -> String {
    if x.is_infinite() { "Infinity".into() } else { format!("{x:?}") }
}

pub fn float_sql(x: Option<f64>) -> String {
    format!("CAST({} AS DOUBLE)", or_null(x.map(|x| format!("'{}'", float_text(x)))))
}

pub fn text_sql(text: Text) -> String {
    format!("CAST({} AS STRING)", or_null(text.map(|text| format!("'{text}'"))))
}

fn int_sql(value: Option<i32>) -> String {
    format!("CAST({} AS INT)", or_null(value))
}

impl Row {
    pub fn shown(&self) -> String {
        let info = self.info.map(|(a, b)| format!("{{{}, {}}}", or_null(a), or_null(b)));
        let items =
            |tags: &Vec<_>| tags.iter().copied().map(or_null).collect::<Vec<_>>().join(", ");
        let cells = [
            or_null(self.id),
            or_null(self.n),
            or_null(self.x.map(float_text)),
            or_null(self.s),
            or_null(self.p),
            or_null(info),
            or_null(self.tags.as_ref().map(|tags| format!("[{}]", items(tags)))),
        ];
        format!("{{{}}}", cells.join(", "))
    }

    fn sql(&self) -> String {
        let info = self
            .info
            .map(|(a, b)| format!("named_struct('a', {}, 'b', {})", int_sql(a), text_sql(b)));
        let items =
            |tags: &Vec<_>| tags.iter().copied().map(int_sql).collect::<Vec<_>>().join(", ");
        let cells = [
            int_sql(self.id),
            format!("CAST({} AS BIGINT)", or_null(self.n)),
            float_sql(self.x),
            text_sql(self.s),
            text_sql(self.p),
            format!("CAST({} AS STRUCT<a: INT, b: STRING>)", or_null(info)),
            format!(
                "CAST({} AS ARRAY<INT>)",
                or_null(self.tags.as_ref().map(|tags| format!("array({})", items(tags))))
            ),
        ];
        format!("({})", cells.join(", "))
    }
}

pub fn values(rows: &[Row]) -> String {
    let rows: Vec<_> = rows.iter().map(Row::sql).collect();
    format!("SELECT *, id * 2 AS twice FROM VALUES {} AS s({NAMES})", rows.join(", "))
}

#[derive(Clone, Debug)]
pub enum Predicate {
    Always,
    Id(Ordering, i32),
    IdIn(Vec<i32>),
    Float(Ordering, Option<f64>),
    Text(Ordering, Text),
    Partition(Text),
    Field(Ordering, i32),
    NIsNull,
    InfoIsNull,
    Not(Box<Predicate>),
    And(Box<Predicate>, Box<Predicate>),
    Or(Box<Predicate>, Box<Predicate>),
}

pub fn predicate() -> impl Strategy<Value = Predicate> {
    let order = || select(&[Ordering::Less, Ordering::Equal, Ordering::Greater][..]);
    let leaf = prop_oneof![
        (order(), 0..40).prop_map(|(order, id)| Predicate::Id(order, id)),
        prop::collection::vec(0..40, 1..6).prop_map(Predicate::IdIn),
        (order(), float()).prop_map(|(order, x)| Predicate::Float(order, x)),
        (order(), text()).prop_map(|(order, s)| Predicate::Text(order, s)),
        partition().prop_map(Predicate::Partition),
        (order(), 0..3).prop_map(|(order, a)| Predicate::Field(order, a)),
        Just(Predicate::NIsNull),
        Just(Predicate::InfoIsNull),
    ];
    leaf.prop_recursive(2, 4, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|a| Predicate::Not(a.into())),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| Predicate::And(a.into(), b.into())),
            (inner.clone(), inner).prop_map(|(a, b)| Predicate::Or(a.into(), b.into())),
        ]
    })
}

impl Predicate {
    pub fn sql(&self, table: &str) -> String {
        let sign = |order: &Ordering| ["<", "=", ">"][(*order as i8 + 1) as usize];
        match self {
            Self::Always => "true".into(),
            Self::Id(order, id) => format!("{table}.id {} {id}", sign(order)),
            Self::IdIn(ids) => {
                format!("{table}.id IN {}", format!("{ids:?}").replace('[', "(").replace(']', ")"))
            }
            Self::Float(order, x) => format!("{table}.x {} {}", sign(order), float_sql(*x)),
            Self::Text(order, s) => format!("{table}.s {} {}", sign(order), text_sql(*s)),
            Self::Partition(p) => format!("{table}.p <=> {}", text_sql(*p)),
            Self::Field(order, a) => format!("{table}.info.a {} {a}", sign(order)),
            Self::NIsNull => format!("{table}.n IS NULL"),
            Self::InfoIsNull => format!("{table}.info IS NULL"),
            Self::Not(a) => format!("NOT ({})", a.sql(table)),
            Self::And(a, b) => format!("({}) AND ({})", a.sql(table), b.sql(table)),
            Self::Or(a, b) => format!("({}) OR ({})", a.sql(table), b.sql(table)),
        }
    }

    pub fn is_true(&self, row: &Row) -> bool {
        self.truth(row) == Some(true)
    }

    fn truth(&self, row: &Row) -> Option<bool> {
        // NaN equals itself and is greater than every number.
        let compare = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        let connect = |a: &Self, b: &Self, decisive| match (a.truth(row), b.truth(row)) {
            (a, b) if a == Some(decisive) || b == Some(decisive) => Some(decisive),
            (a, b) => a.and(b),
        };
        match self {
            Self::Always => Some(true),
            Self::Id(order, id) => Some(row.id?.cmp(id) == *order),
            Self::IdIn(ids) => Some(ids.contains(&row.id?)),
            Self::Float(order, x) => Some(compare(row.x?, (*x)?) == *order),
            Self::Text(order, s) => Some(row.s?.cmp((*s)?) == *order),
            Self::Partition(p) => Some(row.p == *p),
            Self::Field(order, a) => Some(row.info?.0?.cmp(a) == *order),
            Self::NIsNull => Some(row.n.is_none()),
            Self::InfoIsNull => Some(row.info.is_none()),
            Self::Not(a) => a.truth(row).map(|truth| !truth),
            Self::And(a, b) => connect(a, b, false),
            Self::Or(a, b) => connect(a, b, true),
        }
    }
}
