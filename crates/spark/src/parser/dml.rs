//! The statements that change rows: `INSERT`, `TRUNCATE`, `UPDATE`, `DELETE` and `MERGE`.

use std::sync::Arc;

use bayou_types::same_name;

use super::cursor::Parser;
use super::lexer::Token;
use crate::Result;
use crate::plan::{
    Assignment, Command, Delete, Expr, Insert, InsertColumns, InsertMode, Merge, MergeAction,
    MergeClause, Node, Query, Target, Update,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

impl When {
    fn words(self) -> &'static str {
        match self {
            Self::Matched => "MATCHED",
            Self::NotMatched => "NOT MATCHED",
            Self::NotMatchedBySource => "NOT MATCHED BY SOURCE",
        }
    }

    fn unreachable_class(self) -> &'static str {
        match self {
            Self::Matched => "NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION",
            Self::NotMatched => "NON_LAST_NOT_MATCHED_BY_TARGET_CLAUSE_OMIT_CONDITION",
            Self::NotMatchedBySource => "NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION",
        }
    }
}

impl<'a> Parser<'a> {
    pub fn insert(&mut self) -> Result<Command> {
        self.refuse(
            "INSERT",
            &["OVERWRITE DIRECTORY", "OVERWRITE LOCAL DIRECTORY", "WITH SCHEMA EVOLUTION"],
        )?;
        let mode =
            self.choose(&[("INTO", InsertMode::Append), ("OVERWRITE", InsertMode::Overwrite)]);
        let mut mode = mode.ok_or_else(|| self.expected("INTO or OVERWRITE"))?;
        self.eat("TABLE");
        let table = self.name()?;
        let options = self.table_options()?;
        let partition = self.partition_spec()?;
        self.refuse("INSERT with", &["IF NOT EXISTS", "REPLACE USING", "REPLACE ON"])?;
        let columns = match self.optional_columns()? {
            listed if !listed.is_empty() => InsertColumns::Listed(listed),
            _ if self.eat("BY NAME") => InsertColumns::ByName,
            _ => InsertColumns::ByPosition,
        };
        if matches!(mode, InsertMode::Append) && partition.is_empty() && self.eat("REPLACE WHERE") {
            mode = InsertMode::ReplaceWhere(self.expr()?);
        }
        let mut source = self.query()?;
        mark_defaults(&mut source);
        let hints = Default::default();
        Ok(Command::Insert(Insert { table, options, hints, mode, partition, columns, source }))
    }

    pub fn truncate(&mut self) -> Result<Command> {
        self.expect("TABLE")?;
        Ok(Command::Truncate { table: self.name()?, partition: self.partition_spec()? })
    }

    pub fn update(&mut self) -> Result<Command> {
        let target = self.target()?;
        self.expect("SET")?;
        let assignments = self.list(Self::assignment)?;
        let condition = self.after("WHERE", Self::expr)?;
        Ok(Command::Update(Update { target, assignments, condition }))
    }

    pub fn delete(&mut self) -> Result<Command> {
        self.expect("FROM")?;
        let target = self.target()?;
        Ok(Command::Delete(Delete { target, condition: self.after("WHERE", Self::expr)? }))
    }

    fn target(&mut self) -> Result<Target> {
        let target = Target { name: self.name()?, alias: self.table_alias()?, frame: None };
        if target.alias.is_some() && self.at("(") {
            let message = "The table to change cannot have column aliases";
            return Err(self.error_at(self.peek(), "COLUMN_ALIASES_NOT_ALLOWED", message));
        }
        Ok(target)
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let column = self.name()?;
        self.expect("=")?;
        Ok(Assignment { column, value: self.stored_value()? })
    }

    fn stored_value(&mut self) -> Result<Expr> {
        let mut value = self.expr()?;
        mark_default(&mut value);
        Ok(value)
    }

    pub fn merge(&mut self) -> Result<Command> {
        let schema_evolution = self.eat("WITH SCHEMA EVOLUTION");
        self.expect("INTO")?;
        let target = self.target()?;
        self.expect("USING")?;
        let source = self.under_leading_tables(Self::table_primary)?;
        self.expect("ON")?;
        let condition = self.expr()?;
        if self.at_end() {
            let message = "MERGE needs at least one WHEN clause";
            return Err(self.error_at(self.peek(), "MERGE_WITHOUT_WHEN", message));
        }
        let matched = self.merge_clauses(When::Matched)?;
        let not_matched = self.merge_clauses(When::NotMatched)?;
        let not_matched_by_source = self.merge_clauses(When::NotMatchedBySource)?;
        if !self.at_end() {
            return Err(self.expected(
                "WHEN MATCHED, WHEN NOT MATCHED and WHEN NOT MATCHED BY SOURCE, in that order",
            ));
        }
        let merge = Merge {
            target,
            source,
            condition,
            matched,
            not_matched,
            not_matched_by_source,
            schema_evolution,
        };
        Ok(Command::Merge(merge))
    }

    fn merge_clauses(&mut self, when: When) -> Result<Vec<MergeClause>> {
        let mut clauses: Vec<MergeClause> = Vec::new();
        while let Some(start) = self.clause_start(when) {
            if clauses.last().is_some_and(|clause| clause.condition.is_none()) {
                let message =
                    format!("Only the last WHEN {} clause may lack a condition", when.words());
                return Err(self.error_at(start, when.unreachable_class(), &message));
            }
            let condition = self.after("AND", Self::expr)?;
            self.expect("THEN")?;
            let action = match when {
                When::NotMatched => self.merge_insert()?,
                _ => self.merge_change(when)?,
            };
            clauses.push(MergeClause { condition, action });
        }
        Ok(clauses)
    }

    fn merge_change(&mut self, when: When) -> Result<MergeAction> {
        if self.eat("DELETE") {
            Ok(MergeAction::Delete)
        } else if when == When::Matched && self.eat("UPDATE SET *") {
            Ok(MergeAction::UpdateAll)
        } else if self.eat("UPDATE SET") {
            self.list(Self::assignment).map(MergeAction::Update)
        } else {
            Err(self.expected("UPDATE SET or DELETE"))
        }
    }

    fn merge_insert(&mut self) -> Result<MergeAction> {
        self.expect("INSERT")?;
        if self.eat("*") {
            return Ok(MergeAction::InsertAll);
        }
        let columns = self.bracketed_list(Self::name)?;
        let start = self.peek();
        self.expect("VALUES")?;
        let values = self.bracketed_list(Self::stored_value)?;
        if columns.len() != values.len() {
            let message =
                format!("INSERT lists {} columns but {} values", columns.len(), values.len());
            return Err(self.error_at(start, "MERGE_INSERT_VALUE_COUNT_MISMATCH", &message));
        }
        let assign = |(column, value)| Assignment { column, value };
        Ok(MergeAction::Insert(columns.into_iter().zip(values).map(assign).collect()))
    }

    fn clause_start(&mut self, when: When) -> Option<Token<'a>> {
        let start = self.peek();
        if when == When::NotMatched && self.at("WHEN NOT MATCHED BY SOURCE") {
            return None;
        }
        let by_target = when == When::NotMatched && self.eat("WHEN NOT MATCHED BY TARGET");
        (by_target || self.eat(&format!("WHEN {}", when.words()))).then_some(start)
    }
}

/// `DEFAULT` is a keyword only as a whole value of the rows that an `INSERT` writes.
fn mark_defaults(source: &mut Query) {
    match &mut source.node {
        Node::Values(rows) => rows.iter_mut().flatten().for_each(mark_default),
        Node::Project { items, .. } => items.iter_mut().for_each(mark_default),
        Node::With { input, .. } | Node::Alias { input, .. } => mark_defaults(Arc::make_mut(input)),
        _ => {}
    }
}

fn mark_default(value: &mut Expr) {
    match value {
        Expr::Alias { expr, .. } => mark_default(expr),
        Expr::Column { name, .. } if name.0.len() == 1 && same_name(name.last(), "default") => {
            *value = Expr::Default;
        }
        _ => {}
    }
}
