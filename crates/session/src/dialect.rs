//! Spark SQL, as the commands of `bayou-table` ask for it.

use std::sync::Arc;

use arrow::datatypes::Field;
use async_trait::async_trait;
use bayou_log::Snapshot;
use bayou_spark::plan::{self, Query};
use bayou_spark::{Resolver, types};
use bayou_storage::Location;
use bayou_table::{Binding, Clause, Dialect, Rows, StoreRules, Typed};
use datafusion::logical_expr::Expr;

use crate::scope::Scope;
use crate::{Error, Result};

pub(crate) fn clause(expr: &plan::Expr) -> Clause {
    Clause { text: expr.redacted(), syntax: Arc::new(expr.clone()) }
}

impl Scope<'_> {
    /// The rows of `query`, as a command takes them in.
    pub async fn rows(&self, query: &Query) -> Result<Rows> {
        let bayou_spark::Resolved { plan, names, qualifiers, declared, fields, .. } =
            self.resolve(query).await?;
        let declared = declared.into_iter().zip(fields);
        let declared = declared.map(|(own, shown)| own.or_else(|| Some(shown.into()))).collect();
        Ok(Rows { plan, names, qualifiers, declared, defaults: Vec::new() })
    }
}

#[async_trait]
impl Dialect for Scope<'_> {
    fn parse(&self, text: &str) -> Result<Clause> {
        let expr = bayou_spark::parse_expr(text)?;
        self.session.python.refuse_in_table(&expr)?;
        Ok(Clause { text: text.to_owned(), syntax: Arc::new(expr) })
    }
    async fn resolve(&self, clause: &Clause, scope: &[Binding]) -> Result<Typed> {
        let expr = clause
            .syntax
            .downcast_ref::<plan::Expr>()
            .ok_or_else(|| Error::internal(format!("{} is not Spark SQL.", clause.text)))?;
        let binding = |Binding { qualifier, name, column, data_type, declared }| {
            bayou_spark::Binding { qualifier, name, column, data_type, declared }
        };
        let bindings: Vec<_> = scope.iter().cloned().map(binding).collect();
        let resolver =
            self.frames.get().into_iter().cloned().fold(self.resolver(), Resolver::among);
        let typed = resolver.expr(expr, &bindings).await?;
        Ok(Typed { expr: typed.expr, data_type: typed.data_type })
    }

    fn queried(&self, table: &Location) -> Option<Arc<Snapshot>> {
        self.queried_version(table)
    }

    fn committed(&self, version: bayou_log::Version) {
        self.session.update(|state| state.settings.note_commit(version));
    }

    fn standalone(&self, expr: Expr) -> Result<Expr> {
        Ok(bayou_spark::functions::guard(expr)?)
    }

    fn store(&self, value: Typed, column: &Field, rules: StoreRules) -> Result<Expr> {
        let how = match rules {
            StoreRules::Insert => types::Assignment::Insert,
            StoreRules::Update => types::Assignment::Update,
        };
        let value = types::Typed::new(value.expr, value.data_type);
        let stored = types::store(value, column, how, &self.language)
            .and_then(|cast| types::check_length(cast, column, &self.language));
        Ok(stored?.expr)
    }
}
