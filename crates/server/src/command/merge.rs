//! `DataFrame.mergeInto`.

use bayou_spark::parse_name;
use bayou_spark::plan::{Assignment, Command, Expr, Merge, MergeAction, MergeClause, Target};

use crate::error::{malformed, required};
use crate::proto::expression::ExprType;
use crate::proto::merge_action::ActionType;
use crate::translate::Translator;
use crate::{Error, Result, proto};

impl Translator<'_> {
    pub fn merge_into(&mut self, merge: &proto::MergeIntoTableCommand) -> Result<Command> {
        Ok(Command::Merge(Merge {
            target: Target {
                name: parse_name(&merge.target_table_name)?,
                alias: None,
                frame: None,
            },
            source: self.query(required(&merge.source_table_plan, "source")?)?,
            condition: self.expr(required(&merge.merge_condition, "condition")?)?,
            matched: self.merge_clauses(&merge.match_actions)?,
            not_matched: self.merge_clauses(&merge.not_matched_actions)?,
            not_matched_by_source: self.merge_clauses(&merge.not_matched_by_source_actions)?,
            schema_evolution: merge.with_schema_evolution,
        }))
    }

    fn merge_clauses(&mut self, actions: &[proto::Expression]) -> Result<Vec<MergeClause>> {
        let clause = |action: &proto::Expression| match &action.expr_type {
            Some(ExprType::MergeAction(action)) => self.merge_clause(action),
            _ => Err(malformed("a clause of mergeInto is not an action")),
        };
        actions.iter().map(clause).collect()
    }

    fn merge_clause(&mut self, clause: &proto::MergeAction) -> Result<MergeClause> {
        let values = clause.assignments.iter().map(|each| self.assignment(&each.key, &each.value));
        let values = values.collect::<Result<_>>()?;
        let action = match clause.action_type() {
            ActionType::Delete => MergeAction::Delete,
            ActionType::Insert => MergeAction::Insert(values),
            ActionType::InsertStar => MergeAction::InsertAll,
            ActionType::Update => MergeAction::Update(values),
            ActionType::UpdateStar => MergeAction::UpdateAll,
            ActionType::Invalid => return Err(malformed("a clause of mergeInto has no action")),
        };
        let condition = clause.condition.as_deref().map(|it| self.expr(it)).transpose()?;
        Ok(MergeClause { condition, action })
    }

    pub fn assignment(
        &mut self,
        column: &Option<proto::Expression>,
        value: &Option<proto::Expression>,
    ) -> Result<Assignment> {
        match self.expr(required(column, "column")?)? {
            Expr::Column { name, .. } => {
                Ok(Assignment { column: name, value: self.expr(required(value, "value")?)? })
            }
            other => {
                let message = format!("{other} is not a column, so nothing can be assigned to it.");
                Err(Error::invalid("DELTA_CANNOT_RESOLVE_COLUMN", message))
            }
        }
    }
}
