//! The statements of a history: each as SQL, and as what it does to the model.

use proptest::prelude::*;

use super::features::{Features, Layout};
use super::rows::{self, Predicate, Row, Text, float_sql, predicate, text_sql, values};

/// The versions that can still be read, and their rows.
pub type Versions = Vec<(i64, Vec<Row>)>;

#[derive(Clone, Debug)]
pub enum Step {
    /// To this many steps back, or as far as there are.
    Restore(usize),
    Purge,
    /// There and back, if columns are mapped.
    Rename,
    Widen,
    Insert(Vec<Row>),
    Overwrite {
        rows: Vec<Row>,
        dynamic: bool,
    },
    ReplaceWhere(Predicate, Vec<Row>),
    Update(Change, Predicate),
    Delete(Predicate),
    Merge(Merge),
    Optimize {
        zorder: bool,
    },
    Vacuum,
}

/// The SET list of an UPDATE.
#[derive(Clone, Debug)]
pub enum Change {
    Increment,
    Float(Option<f64>),
    Text(Text),
    Partition(Text),
    Field(i32),
    Swap,
    Nothing,
}

#[derive(Clone, Debug)]
pub struct Merge {
    source: Vec<Row>,
    null_safe: bool,
    /// A further term of ON, about the target.
    narrowing: Predicate,
    matched: Vec<(Predicate, Action)>,
    /// The condition, about the source, on which a row is inserted.
    insert: Option<Predicate>,
    by_source: Option<(Predicate, Action)>,
}

#[derive(Clone, Debug)]
enum Action {
    Delete,
    UpdateAll,
    Update(Change),
}

pub fn step() -> impl Strategy<Value = Step> {
    let few = || rows::rows(1..10);
    prop_oneof![
        3 => few().prop_map(Step::Insert),
        1 => (few(), any::<bool>()).prop_map(|(rows, dynamic)| Step::Overwrite { rows, dynamic }),
        1 => (predicate(), few()).prop_map(|(predicate, rows)| Step::ReplaceWhere(predicate, rows)),
        5 => (change(), predicate()).prop_map(|(change, predicate)| Step::Update(change, predicate)),
        2 => predicate().prop_map(Step::Delete),
        6 => merge().prop_map(Step::Merge),
        1 => any::<bool>().prop_map(|zorder| Step::Optimize { zorder }),
        1 => Just(Step::Vacuum),
        2 => (1..4usize).prop_map(Step::Restore),
        2 => prop::sample::select(vec![Step::Purge, Step::Rename, Step::Widen]),
    ]
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        Just(Change::Increment),
        rows::float().prop_map(Change::Float),
        rows::text().prop_map(Change::Text),
        rows::partition().prop_map(Change::Partition),
        (0..3).prop_map(Change::Field),
        Just(Change::Swap),
        Just(Change::Nothing),
    ]
}

fn merge() -> impl Strategy<Value = Merge> {
    let condition = || prop_oneof![Just(Predicate::Always), predicate()];
    let own = || prop_oneof![Just(Action::Delete), change().prop_map(Action::Update)];
    let matched =
        prop::collection::vec((condition(), prop_oneof![Just(Action::UpdateAll), own()]), 0..3);
    let (insert, by_source) =
        (prop::option::of(condition()), prop::option::weighted(0.3, (predicate(), own())));
    (rows::rows(1..9), any::<bool>(), condition(), matched, insert, by_source)
        .prop_map(|(source, null_safe, narrowing, matched, insert, by_source)| Merge {
            source,
            null_safe,
            narrowing,
            matched,
            insert,
            by_source,
        })
        .prop_filter("a MERGE needs a clause", |merge| {
            !merge.matched.is_empty() || merge.insert.is_some() || merge.by_source.is_some()
        })
}

impl Step {
    pub fn sql(&self, features: &Features, versions: &Versions) -> String {
        let partitioned = features.layout == Layout::Partitioned;
        match self {
            Self::Restore(back) => {
                format!("RESTORE t VERSION AS OF {}", earlier(versions, *back).0)
            }
            Self::Purge => "REORG TABLE t APPLY (PURGE)".into(),
            Self::Rename if features.mapping != "none" => {
                "ALTER TABLE t RENAME COLUMN p TO `q r`; ALTER TABLE t RENAME COLUMN info.b TO c; \
     ALTER TABLE t RENAME COLUMN `q r` TO p; ALTER TABLE t RENAME COLUMN info.c TO b"
                    .into()
            }
            Self::Widen if features.widens() => "ALTER TABLE t ALTER COLUMN n TYPE BIGINT".into(),
            Self::Rename | Self::Widen => "COMMENT ON TABLE t IS 'a change of metadata'".into(),
            Self::Optimize { zorder: true } if features.layout == Layout::Clustered => {
                "OPTIMIZE t FULL".into()
            }
            Self::Insert(rows) => format!("INSERT INTO t {}", values(rows)),
            Self::Overwrite { rows, dynamic } => format!(
                "SET spark.sql.sources.partitionOverwriteMode={}; INSERT OVERWRITE t {}; \
                 RESET spark.sql.sources.partitionOverwriteMode",
                if *dynamic && partitioned { "dynamic" } else { "static" },
                values(rows)
            ),
            Self::ReplaceWhere(predicate, rows) => {
                format!(
                    "INSERT INTO t REPLACE WHERE {} {} WHERE {}",
                    predicate.sql("t"),
                    values(rows),
                    predicate.sql("s")
                )
            }
            Self::Update(change, predicate) => {
                format!("UPDATE t SET {} WHERE {}", change.sql(), predicate.sql("t"))
            }
            Self::Delete(predicate) => format!("DELETE FROM t WHERE {}", predicate.sql("t")),
            Self::Merge(merge) => merge.sql(),
            Self::Optimize { zorder: false } => "OPTIMIZE t".into(),
            Self::Optimize { zorder: true } => "OPTIMIZE t ZORDER BY (id, s, info.a)".into(),
            Self::Vacuum => "VACUUM t RETAIN 0 HOURS".into(),
        }
    }

    /// The rows after the step, or the class of the error that it must give.
    pub fn apply(
        &self,
        table: &[Row],
        features: &Features,
        versions: &Versions,
    ) -> Result<Vec<Row>, &'static str> {
        let (old, partitioned) = (table.iter().cloned(), features.layout == Layout::Partitioned);
        Ok(match self {
            Self::Insert(rows) => [table, rows].concat(),
            Self::Overwrite { rows, dynamic } => {
                let is_kept =
                    |old: &Row| *dynamic && partitioned && rows.iter().all(|new| new.p != old.p);
                old.filter(is_kept).chain(rows.clone()).collect()
            }
            Self::ReplaceWhere(predicate, rows) => {
                let new = rows.iter().filter(|row| predicate.is_true(row)).cloned();
                old.filter(|row| !predicate.is_true(row)).chain(new).collect()
            }
            Self::Update(change, predicate) => old
                .map(|row| if predicate.is_true(&row) { change.apply(row) } else { row })
                .collect(),
            Self::Delete(predicate) => old.filter(|row| !predicate.is_true(row)).collect(),
            Self::Merge(merge) => merge.apply(table)?,
            Self::Restore(back) => earlier(versions, *back).1.clone(),
            Self::Optimize { .. } | Self::Vacuum | Self::Purge | Self::Rename | Self::Widen => {
                table.to_vec()
            }
        })
    }
}

fn earlier(versions: &Versions, back: usize) -> &(i64, Vec<Row>) {
    &versions[versions.len().saturating_sub(back + 1)]
}

impl Change {
    fn sql(&self) -> String {
        match self {
            Self::Increment => "n = t.n + 1".into(),
            Self::Float(x) => format!("x = {}", float_sql(*x)),
            Self::Text(s) => format!("t.s = {}", text_sql(*s)),
            Self::Partition(p) => format!("p = {}, n = 0", text_sql(*p)),
            Self::Field(a) => format!("info.a = {a}"),
            Self::Swap => "id = t.n, n = t.id".into(),
            Self::Nothing => "x = t.x, p = t.p, info = t.info, tags = t.tags".into(),
        }
    }

    fn apply(&self, row: Row) -> Row {
        match *self {
            Self::Increment => Row { n: row.n.map(|n| n + 1), ..row },
            Self::Float(x) => Row { x, ..row },
            Self::Text(s) => Row { s, ..row },
            Self::Partition(p) => Row { p, n: Some(0), ..row },
            Self::Field(a) => Row { info: Some((Some(a), row.info.and_then(|(_, b)| b))), ..row },
            Self::Swap => Row { id: row.n.map(|n| n as i32), n: row.id.map(i64::from), ..row },
            Self::Nothing => row,
        }
    }
}

impl Merge {
    fn sql(&self) -> String {
        let (source, equals) = (values(&self.source), if self.null_safe { "<=>" } else { "=" });
        let mut sql = format!(
            "MERGE INTO t USING ({source}) s ON t.id {equals} s.id AND ({})",
            self.narrowing.sql("t")
        );
        let action = |action: &Action| match action {
            Action::Delete => "DELETE".into(),
            Action::UpdateAll => "UPDATE SET *".into(),
            Action::Update(change) => format!("UPDATE SET {}", change.sql()),
        };
        for (condition, then) in &self.matched {
            sql += &format!(" WHEN MATCHED AND {} THEN {}", condition.sql("s"), action(then));
        }
        if let Some(condition) = &self.insert {
            sql += &format!(" WHEN NOT MATCHED AND {} THEN INSERT *", condition.sql("s"));
        }
        if let Some((condition, then)) = &self.by_source {
            sql += &format!(
                " WHEN NOT MATCHED BY SOURCE AND {} THEN {}",
                condition.sql("t"),
                action(then)
            );
        }
        sql
    }

    fn apply(&self, table: &[Row]) -> Result<Vec<Row>, &'static str> {
        let on = |t: &Row, s: &Row| {
            t.id == s.id && (self.null_safe || t.id.is_some()) && self.narrowing.is_true(t)
        };
        let only_inserts = self.matched.is_empty() && self.by_source.is_none();
        let mut rows = Vec::new();
        for old in table {
            let matches: Vec<_> = self.source.iter().filter(|new| on(old, new)).collect();
            if matches.len() > 1 && !only_inserts {
                return Err("DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE");
            }
            let clause = match matches.first() {
                Some(new) => self.matched.iter().find(|(condition, _)| condition.is_true(new)),
                None => self.by_source.as_ref().filter(|(condition, _)| condition.is_true(old)),
            };
            rows.extend(match clause.map(|(_, action)| action) {
                None => Some(old.clone()),
                Some(Action::Delete) => None,
                Some(Action::UpdateAll) => Some(matches[0].clone()),
                Some(Action::Update(change)) => Some(change.apply(old.clone())),
            });
        }
        let is_new = |new: &&Row| {
            !table.iter().any(|old| on(old, new))
                && self.insert.as_ref().is_some_and(|c| c.is_true(new))
        };
        rows.extend(self.source.iter().filter(is_new).cloned());
        Ok(rows)
    }
}
