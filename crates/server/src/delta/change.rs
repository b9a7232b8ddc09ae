//! `DeltaTable.delete`, `update` and `merge`.

use bayou_spark::plan::{
    Assignment, Command, Delete, Expr, Merge, MergeAction, MergeClause, Node, Target, Update,
};

use crate::error::required;
use crate::protocol::delta::connect::merge_into_table::Action;
use crate::protocol::delta::connect::merge_into_table::action::ActionType as Sent;
use crate::protocol::delta::connect::{
    self as messages, DeleteFromTable, MergeIntoTable, UpdateTable,
};
use crate::translate::Translator;
use crate::{Error, Result, proto};

impl Translator<'_> {
    pub(super) fn delete(&mut self, delete: &DeleteFromTable) -> Result<Command> {
        let (target, condition) =
            (self.target(&delete.target)?, self.condition(&delete.condition)?);
        Ok(Command::Delete(Delete { target, condition }))
    }

    pub(super) fn update(&mut self, update: &UpdateTable) -> Result<Command> {
        Ok(Command::Update(Update {
            target: self.target(&update.target)?,
            assignments: self.assignments(&update.assignments)?,
            condition: self.condition(&update.condition)?,
        }))
    }

    pub(super) fn merge(&mut self, merge: &MergeIntoTable) -> Result<Command> {
        Ok(Command::Merge(Merge {
            target: self.target(&merge.target)?,
            source: self.query(required(&merge.source, "source")?)?,
            condition: self.expr(required(&merge.condition, "condition")?)?,
            matched: self.clauses(&merge.matched_actions)?,
            not_matched: self.clauses(&merge.not_matched_actions)?,
            not_matched_by_source: self.clauses(&merge.not_matched_by_source_actions)?,
            schema_evolution: merge.with_schema_evolution(),
        }))
    }

    /// A table under any number of aliases, of which the outermost counts.
    fn target(&mut self, relation: &Option<proto::Relation>) -> Result<Target> {
        let whole = self.query(required(relation, "target")?)?;
        let (mut query, mut alias) = (&whole, None);
        loop {
            match &query.node {
                Node::Alias { input, name, columns } if columns.is_empty() => {
                    alias.get_or_insert_with(|| name.clone());
                    query = input;
                }
                Node::Read(read) if read.as_of.is_none() && read.options == Default::default() => {
                    return Ok(Target {
                        name: read.name.clone(),
                        alias,
                        frame: Some(whole.clone()),
                    });
                }
                _ => {
                    let message = "Only the latest version of a whole table can be changed.";
                    return Err(Error::invalid("DELTA_UNSUPPORTED_SOURCE", message));
                }
            }
        }
    }

    fn condition(&mut self, condition: &Option<proto::Expression>) -> Result<Option<Expr>> {
        condition.as_ref().map(|condition| self.expr(condition)).transpose()
    }

    fn assignments(&mut self, list: &[messages::Assignment]) -> Result<Vec<Assignment>> {
        list.iter().map(|each| self.assignment(&each.field, &each.value)).collect()
    }

    fn clauses(&mut self, clauses: &[Action]) -> Result<Vec<MergeClause>> {
        let clause = |clause: &Action| {
            let action = match required(&clause.action_type, "action")? {
                Sent::DeleteAction(_) => MergeAction::Delete,
                Sent::UpdateStarAction(_) => MergeAction::UpdateAll,
                Sent::InsertStarAction(_) => MergeAction::InsertAll,
                Sent::UpdateAction(values) => {
                    MergeAction::Update(self.assignments(&values.assignments)?)
                }
                Sent::InsertAction(values) => {
                    MergeAction::Insert(self.assignments(&values.assignments)?)
                }
            };
            Ok(MergeClause { condition: self.condition(&clause.condition)?, action })
        };
        clauses.iter().map(clause).collect()
    }
}
