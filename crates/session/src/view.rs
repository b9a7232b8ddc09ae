//! A view: a query that is resolved anew on each use, under the columns it had when it was made.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_catalog::{Key, ViewEntry};
use bayou_spark::plan::{GLOBAL_DATABASE, Node, Query, Step};
use bayou_spark::{Cache, Found, Pinned, parse_query, parse_type, types};
use bayou_types::{Name, quote_if_needed, same_name};
use itertools::Itertools;

use crate::Result;

/// The name within [`GLOBAL_DATABASE`], if that is where `name` leads.
pub(crate) fn global_name(name: &Name) -> Option<String> {
    let [database, view] = name.0.as_slice() else { return None };
    same_name(database, GLOBAL_DATABASE).then(|| view.to_lowercase())
}

pub(crate) fn is_temporary(name: &Name) -> bool {
    name.0.len() == 1 || global_name(name).is_some()
}

#[derive(Clone)]
pub struct View {
    /// In full and in lower case. A session's own view has one part.
    pub name: Name,
    pub query: Arc<Query>,
    pub entry: ViewEntry,
    /// The temporary views that the query used. Later ones must not hide its tables.
    pub temporary_views: Vec<String>,
    pub pinned: Pinned,
    pub cache: Option<Cache>,
}

impl View {
    pub fn stored(key: &Key, entry: &ViewEntry) -> Result<Self> {
        let query = Arc::new(parse_query(&entry.text)?);
        Ok(Self {
            name: key.full_name(),
            query,
            entry: entry.clone(),
            temporary_views: Vec::new(),
            pinned: Pinned::default(),
            cache: None,
        })
    }

    pub fn is_temporary(&self) -> bool {
        is_temporary(&self.name)
    }

    pub fn found(self) -> Result<Found> {
        let columns = self.entry.columns.into_iter().map(|column| {
            let data_type = parse_type(&column.data_type)?;
            Ok(bayou_spark::ViewColumn { source: column.source, name: column.name, data_type })
        });
        let query = match self.cache.map(|cache| Box::new(Step::Cache(cache))) {
            Some(step) => Arc::new(Node::Step { input: self.query, step }.into()),
            None => self.query,
        };
        Ok(Found::View {
            query,
            qualifier: self.name.0,
            database: Some(self.entry.database),
            temporary_views: self.temporary_views,
            pinned: self.pinned,
            columns: columns.collect::<Result<_>>()?,
        })
    }
}

/// A plain type as text that [`parse_type`] reads back, whatever its fields are called.
pub(crate) fn type_text(data_type: &DataType) -> String {
    match (data_type, types::map_parts(data_type)) {
        (_, Some((key, value))) => format!("map<{},{}>", type_text(key), type_text(value)),
        (DataType::List(item), _) => format!("array<{}>", type_text(item.data_type())),
        (DataType::Struct(fields), _) if !types::is_variant(data_type) => {
            let mut fields = fields.iter().map(|field| {
                format!("{}:{}", quote_if_needed(field.name()), type_text(field.data_type()))
            });
            format!("struct<{}>", fields.join(","))
        }
        (leaf, _) => types::name(leaf),
    }
}
