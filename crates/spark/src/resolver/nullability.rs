//! What a DataFrame's schema says of a computed column. No plan depends on it.
//!
//! A column is NOT NULL only where that is certain, which covers fewer functions than in Spark.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Fields};
use serde_json::Value;

use super::Lowering;
use super::context::Context;
use super::scope::{Column, Relation};
use crate::plan::{Call, Expr};
use crate::types::declared::METADATA_KEY;

const NEVER_NULL: &str = "isnull isnotnull isnan <=> equal_null count count_if grouping \
    grouping_id approx_count_distinct collect_list collect_set array_agg row_number rank \
    dense_rank ntile percent_rank cume_dist array map struct named_struct hash xxhash64 uuid rand \
    random randn monotonically_increasing_id current_date current_timestamp now pi e typeof";

const NULL_ONLY_FROM_NULL: &str = "+ - * negative positive abs = != < <= > >= and or not in & | ^ \
    ~ || concat concat_ws upper lower length trim ltrim rtrim substr substring lpad rpad like \
    ilike rlike contains startswith endswith md5 power pow year month day dayofmonth date_add \
    date_sub datediff";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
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
                _ => column.with_nullable(!self.is_never_null(expr, context)),
            },
        }
    }

    fn is_never_null(&self, expr: &Expr, context: Context) -> bool {
        match expr {
            Expr::Literal(value) => !value.is_null(),
            Expr::TypedLiteral { .. } | Expr::Interval { .. } | Expr::Exists(_) => true,
            Expr::Alias { expr, .. } | Expr::Annotated { expr, .. } | Expr::Secret(expr) => {
                self.is_never_null(expr, context)
            }
            Expr::Cast { expr, data_type, or_null: false, .. }
                if !data_type.is_null() && self.settings.ansi =>
            {
                self.is_never_null(expr, context)
            }
            Expr::Call(call) => self.udf(call).is_none() && self.is_call_never_null(call, context),
            _ => matches!(self.bare_column(expr, context), Ok(Some(it)) if !it.is_nullable()),
        }
    }

    fn is_call_never_null(&self, call: &Call, context: Context) -> bool {
        let certain = |arg: &Expr| self.is_never_null(arg, context);
        match call.name.as_str() {
            "coalesce" | "nvl" | "ifnull" => call.args.iter().any(certain),
            "if" => call.args.iter().skip(1).all(certain),
            "when" => {
                let mut results = call.args.chunks(2).filter_map(<[Expr]>::last);
                call.args.len() % 2 == 1 && results.all(certain)
            }
            name if is_among(NULL_ONLY_FROM_NULL, name) => call.args.iter().all(certain),
            name => is_among(NEVER_NULL, name),
        }
    }
}
