//! A view: a query that is resolved anew on each use, under the columns it had when it was made.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_spark::plan::{Query, quote_if_needed};
use bayou_spark::{Found, Name, parse_query, parse_type, types};
use itertools::Itertools;

use crate::Result;
use crate::catalog::{Key, ViewEntry};

#[derive(Clone)]
pub(crate) struct View {
    /// In full and in lower case. A temporary view's has one part.
    pub name: Name,
    pub query: Arc<Query>,
    pub entry: ViewEntry,
    /// The temporary views that the query used. Later ones must not hide its tables.
    pub temporary_views: Vec<String>,
}

impl View {
    pub fn stored(key: &Key, entry: &ViewEntry) -> Result<Self> {
        let query = Arc::new(parse_query(&entry.text)?);
        Ok(Self { name: key.full_name(), query, entry: entry.clone(), temporary_views: Vec::new() })
    }

    pub fn is_temporary(&self) -> bool {
        self.name.0.len() == 1
    }

    pub fn found(self) -> Result<Found> {
        let columns = self.entry.columns.into_iter().map(|column| {
            let data_type = parse_type(&column.data_type)?;
            Ok(bayou_spark::ViewColumn { source: column.source, name: column.name, data_type })
        });
        Ok(Found::View {
            query: self.query,
            qualifier: self.name.0,
            database: Some(self.entry.database),
            temporary_views: self.temporary_views,
            columns: columns.collect::<Result<_>>()?,
        })
    }
}

/// A plain type as text that [`parse_type`] reads back, whatever its fields are called.
pub(crate) fn type_text(data_type: &DataType) -> String {
    match (data_type, types::map_parts(data_type)) {
        (_, Some((key, value))) => format!("map<{},{}>", type_text(key), type_text(value)),
        (DataType::List(item), _) => format!("array<{}>", type_text(item.data_type())),
        (DataType::Struct(fields), _) => {
            let mut fields = fields.iter().map(|field| {
                format!("{}:{}", quote_if_needed(field.name()), type_text(field.data_type()))
            });
            format!("struct<{}>", fields.join(","))
        }
        (leaf, _) => types::name(leaf),
    }
}
