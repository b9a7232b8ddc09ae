//! `df["a"]` in the clauses of a command, which are resolved apart from the DataFrames.
//!
//! The command first [locates](Resolver::locate) each reference among the columns of its inputs.
//! It can then say which column of its own plan each one stands for.

use bayou_types::Name;

use super::Resolver;
use super::context::Environment;
use super::origins::Origins;
use super::scope::Scope;
use crate::Result;
use crate::plan::{Expr, PlanId, Query};

/// A reference to a DataFrame's column, and the `column` that it leads to.
#[derive(Clone, Debug)]
pub struct FrameColumn<C> {
    pub id: PlanId,
    pub name: Name,
    /// How many of the name's last parts are nested fields.
    pub fields: usize,
    pub column: C,
}

impl Resolver<'_> {
    /// Finds the references in `clauses` among the columns of `inputs`, by position. Those that
    /// lead elsewhere are left out.
    pub async fn locate(
        &self,
        inputs: &Query,
        clauses: &[&Expr],
    ) -> Result<Vec<FrameColumn<usize>>> {
        let wanted: Vec<_> = clauses.iter().flat_map(|clause| clause.frame_columns()).collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        self.tables.fetch(&inputs.uses(), self.settings).await;
        let mut lowering = self.lowering();
        lowering.origins = Origins::asked_by([inputs.frame_columns(), wanted.clone()].concat());
        let scope = lowering.query(inputs, Environment::default())?.scope;
        // The clauses stand where a join's condition would.
        lowering.origins.depth += 1;
        let mut located = Vec::new();
        for reference in wanted {
            let Expr::Column { name, plan_id: Some(id) } = reference else { continue };
            let Some(found) = lowering.origins.find(*id, name, &scope)? else { continue };
            if let Some(column) = scope.visible().position(|it| std::ptr::eq(it, found.column)) {
                let fields = found.fields.len();
                located.push(FrameColumn { id: *id, name: name.clone(), fields, column });
            }
        }
        Ok(located)
    }

    /// Has [`Resolver::expr`] take each reference for the binding whose `column` it gives.
    pub fn among(self, frames: Vec<FrameColumn<String>>) -> Self {
        Self { frames: Some(frames), ..self }
    }

    /// Without frames, an expression over one table can go by names. Its subqueries cannot.
    pub(super) fn origins_of(&self, expr: &Expr, scope: &Scope) -> Origins {
        if self.frames.is_none() && !expr.any(&|part| part.subquery().is_some()) {
            return Origins::default();
        }
        let mut origins = Origins::asked_by(expr.frame_columns());
        for FrameColumn { id, name, fields, column } in self.frames.iter().flatten() {
            if let Some(column) = scope.columns.iter().find(|bound| bound.id == *column) {
                origins.settle(*id, name, column, *fields);
            }
        }
        origins
    }
}
