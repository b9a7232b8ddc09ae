//! A DataFrame as classic Spark has it: resolved when it is made.
//!
//! Its node keeps what each of its own names stood for, and the settings of that moment. A
//! statement that reads it lowers it again, under those, so only its tables' rows can differ.
//!
//! To make one, only its own node is lowered, over the columns that its inputs were found to have.
//! So a chain of calls takes linear time. A node that looks further down, as a filter on a dropped
//! column does, fails that way, and is then lowered with all that is under it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use bayou_engine::nodes::new_id;
use bayou_types::same_name;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};
use itertools::Itertools;
use parking_lot::Mutex;

use super::context::Environment;
use super::origins::Origins;
use super::read::converted;
use super::scope::{Column, Relation, Scope};
use super::tables::Names;
use super::{Lowering, Purpose, Resolver};
use crate::cache::Cache;
use crate::limits::{MAX_FRAME_DEPTH, MAX_RECHECKED_NODES};
use crate::plan::{Edit, Expr, Node, Query, Selection, Uses};
use crate::{Error, Listing, Result, Settings, functions, types};

pub struct Analyzed {
    pub(super) settings: Settings,
    pub(super) names: Names,
    /// How many relations it has with all that is under it, and how many DataFrames deep that is.
    size: usize,
    depth: usize,
    /// Its columns, for as long as other DataFrames can be made from it.
    output: Mutex<Option<Vec<Column>>>,
    cache: Mutex<Option<Cache>>,
}

impl Analyzed {
    pub fn fields(&self) -> Option<Vec<Field>> {
        let output = self.output.lock();
        Some(output.as_ref()?.iter().filter(|it| !it.hidden).map(Column::field).collect())
    }

    /// For when its maker has let go of it. A long chain would otherwise take quadratic memory.
    pub fn forget_columns(&self) {
        self.output.lock().take();
    }

    pub fn cache(&self) -> Option<Cache> {
        self.cache.lock().clone().filter(Cache::is_live)
    }

    /// It holds for all who read the DataFrame from now on, whenever they were made.
    pub fn set_cache(&self, cache: Cache) {
        *self.cache.lock() = Some(cache);
    }
}

impl fmt::Debug for Analyzed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Analyzed")
    }
}

impl Query {
    /// The DataFrame whose rows these are: for `spark.table` of a DataFrame's view, that one.
    pub fn underlying(&self) -> Option<Arc<Analyzed>> {
        let own = self.analyzed.as_ref()?;
        let view = own.names.only_view().filter(|_| matches!(self.node, Node::Read(_)));
        view.and_then(Self::underlying).or_else(|| Some(Arc::clone(own)))
    }
}

impl Resolver<'_> {
    /// The listing of each folder that the query reads, or the DataFrames in it.
    pub async fn listings(self, query: &Query) -> Vec<Arc<Listing>> {
        self.tables.listings(&query.uses(), self.settings).await
    }

    /// Fails as the query would at its start, and gives it back with its meaning fixed. With
    /// `fixes_rows`, so are the versions of its tables.
    pub async fn analyze(self, query: Query, fixes_rows: bool) -> Result<Query> {
        let uses = query.uses();
        let under = self.tables.fetch_own(&uses, self.settings).await;
        let depth = 1 + under.iter().map(|input| input.depth).max().unwrap_or(0);
        if depth > MAX_FRAME_DEPTH {
            let message = format!(
                "The DataFrame is more than {MAX_FRAME_DEPTH} calls deep. Cut the chain with \
                 localCheckpoint."
            );
            return Err(Error::new("FAILED_TO_PARSE_TOO_COMPLEX", message));
        }
        let mut lowering = Lowering { purpose: Purpose::Outline, ..self.lowering() };
        let outline = origins_for_outline(&query, &uses).and_then(|origins| {
            lowering.origins = origins;
            lowering.outline(&query).ok()
        });
        let scope = match outline {
            Some(scope) => scope,
            None => {
                lowering = Lowering { purpose: Purpose::Check, ..self.lowering() };
                lowering.whole_query(&query, Environment::default())?.scope
            }
        };
        let (size, mut names) = (lowering.size, self.tables.names(&under));
        if fixes_rows {
            self.tables.fix(&mut names).await?;
        }
        let analyzed = Analyzed {
            settings: self.settings.clone(),
            names,
            size,
            depth,
            output: Mutex::new(Some(scope.columns)),
            cache: Mutex::default(),
        };
        Ok(Query { analyzed: Some(Arc::new(analyzed)), ..query })
    }
}

/// `df["a"]` can be followed only if `df` is a direct input. In a long chain any other goes by its
/// name, which gives the right columns if it is valid, and leaves it to the action to say if not.
fn origins_for_outline(query: &Query, uses: &Uses) -> Option<Origins> {
    let is_input = |id| uses.analyzed.iter().any(|input| input.id == Some(id));
    let is_near = uses.frame_columns.iter().all(|reference| match reference {
        Expr::Column { plan_id: Some(id), .. } | Expr::Columns(Selection::Of(id)) => is_input(*id),
        _ => true,
    });
    if is_near {
        return Some(Origins::asked_by(uses.frame_columns.clone()));
    }
    let size: usize = uses.analyzed.iter().flat_map(|it| &it.analyzed).map(|it| it.size).sum();
    let drops = matches!(query.node, Node::Edit { edit: Edit::Drop { .. }, .. });
    (size > MAX_RECHECKED_NODES && !drops).then(Origins::default)
}

impl Lowering<'_> {
    pub(super) fn analyzed(&mut self, query: &Query, own: &Analyzed) -> Result<Relation> {
        if let Some(columns) = self.known_columns(query)? {
            return without_rows(columns);
        }
        let settings = Settings {
            now_micros: self.settings.now_micros,
            seed_salt: self.settings.seed_salt,
            is_streaming: self.settings.is_streaming,
            ..own.settings.clone()
        };
        let node = |inside: &mut Lowering| inside.node(query, Environment::default());
        self.under(&settings, Some(own), |inside| match own.cache() {
            Some(cache) => inside.cached(query, &cache, node),
            None => node(inside),
        })
    }

    /// In an outline, the columns that stand for an input.
    pub(super) fn known_columns(&mut self, input: &Query) -> Result<Option<Vec<Column>>> {
        let own = input.analyzed.as_ref().filter(|_| self.purpose == Purpose::Outline);
        let Some((own, columns)) = own.and_then(|it| Some((it, it.output.lock().clone()?))) else {
            return Ok(None);
        };
        self.grow(own.size - 1)?;
        Ok(Some(columns))
    }

    /// Whether an input's node may be lowered as a part of the node above it.
    pub(super) fn can_absorb(&self, input: &Query) -> bool {
        let Some(own) = &input.analyzed else { return true };
        let is_known = self.purpose == Purpose::Outline && own.output.lock().is_some();
        !is_known
            && own.names.is_empty()
            && own.settings.means_the_same_as(self.settings)
            && own.cache().is_none()
            && self.within.is_none_or(|above| !above.names.has_functions())
    }

    /// A table under the columns that it had when a DataFrame was made of it.
    pub(super) fn as_analyzed(table: Relation, then: &Fields, name: &str) -> Result<Relation> {
        let mut values = Vec::new();
        for field in then {
            let now = table.scope.visible().find(|column| same_name(&column.name, field.name()));
            let Some(now) = now.filter(|now| has_all_of(&now.data_type, field.data_type())) else {
                let message = format!(
                    "The column `{}` of {name} is gone or has another type than when the \
                     DataFrame was made. Read the table again.",
                    field.name()
                );
                return Err(Error::new("DELTA_SCHEMA_CHANGE_SINCE_ANALYSIS", message));
            };
            let value = functions::fields_by_name(now.typed(), field.data_type())?;
            values.push((field.name(), now, value));
        }
        converted(table.plan, &table.scope, values)
    }
}

/// Whether `now` is `then`, but for fields that were added.
fn has_all_of(now: &DataType, then: &DataType) -> bool {
    match (now, then) {
        (DataType::Struct(now), DataType::Struct(then)) => then.iter().all(|then| {
            let is_it = |now: &Field| same_name(now.name(), then.name());
            now.iter().any(|now| is_it(now) && has_all_of(now.data_type(), then.data_type()))
        }),
        (DataType::List(now), DataType::List(then))
        | (DataType::Map(now, _), DataType::Map(then, _)) => {
            has_all_of(now.data_type(), then.data_type())
        }
        _ => now == then,
    }
}

/// Under new ids, since a DataFrame may meet itself in a join.
fn without_rows(mut columns: Vec<Column>) -> Result<Relation> {
    let mut ids = HashMap::new();
    for column in &mut columns {
        let old = std::mem::take(&mut column.id);
        column.id.clone_from(ids.entry(old).or_insert_with(|| new_id("")));
    }
    let fields = columns.iter().unique_by(|column| &column.id);
    let fields = fields.map(|it| Field::new(&it.id, types::plain(&it.data_type), true)).collect();
    let schema = Arc::new(DFSchema::from_unqualified_fields(fields, HashMap::new())?);
    let plan = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
    Ok(Relation { plan, scope: Scope::new(columns) })
}
