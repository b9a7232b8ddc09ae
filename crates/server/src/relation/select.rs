//! Calls that choose, compute or name columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use bayou_spark::parse_column_name;
use bayou_spark::plan::{Edit, Expr, Node, Step};
use bayou_types::Name;

use super::Input;
use crate::error::{malformed, required};
use crate::expression::literal::{literal, literals};
use crate::translate::Translator;
use crate::{Error, Result, proto, types};

impl Translator<'_> {
    pub(super) fn project(&mut self, project: &proto::Project) -> Result<Node> {
        let input = match &project.input {
            Some(_) => self.input(&project.input)?,
            None => Arc::new(Node::OneRow.into()),
        };
        Ok(Node::Project { input, items: self.exprs(&project.expressions)? })
    }

    fn edit(&mut self, input: &Input, edit: Edit) -> Result<Node> {
        Ok(Node::Edit { input: self.input(input)?, edit })
    }

    pub(super) fn with_columns(&mut self, with: &proto::WithColumns) -> Result<Node> {
        let values = with.aliases.iter().map(|alias| self.alias(alias)).collect::<Result<_>>()?;
        self.edit(&with.input, Edit::Set(values))
    }

    pub(super) fn with_columns_renamed(
        &mut self,
        with: &proto::WithColumnsRenamed,
    ) -> Result<Node> {
        let listed = with.renames.iter().map(|it| (it.col_name.clone(), it.new_col_name.clone()));
        self.edit(
            &with.input,
            Edit::Rename(listed.chain(with.rename_columns_map.clone()).collect()),
        )
    }

    pub(super) fn drop_columns(&mut self, drop: &proto::Drop) -> Result<Node> {
        let (names, columns) = (drop.column_names.clone(), self.exprs(&drop.columns)?);
        self.edit(&drop.input, Edit::Drop { names, columns })
    }

    pub(super) fn named_columns(&mut self, to: &proto::ToDf) -> Result<Node> {
        self.edit(&to.input, Edit::Names(to.column_names.clone()))
    }

    pub(super) fn conformed(&mut self, to: &proto::ToSchema) -> Result<Node> {
        let DataType::Struct(fields) = types::from_proto(required(&to.schema, "schema")?)? else {
            return Err(malformed("a schema is not a struct"));
        };
        self.step(&to.input, Step::Conform(Arc::new(Schema::new(fields))))
    }

    pub(super) fn aliased(&mut self, alias: &proto::SubqueryAlias) -> Result<Node> {
        let (input, name) = (self.input(&alias.input)?, alias.alias.clone());
        Ok(Node::Alias { input, name, columns: Vec::new() })
    }

    pub(super) fn fill(&mut self, fill: &proto::NaFill) -> Result<Node> {
        let columns = column_names(&fill.cols)?;
        let step = match <[Expr; 1]>::try_from(literals(&fill.values)?) {
            Ok([value]) => Step::Fill { columns, value },
            Err(values) if values.len() == columns.len() => {
                Step::FillEach(columns.into_iter().zip(values).collect())
            }
            Err(_) => {
                return Err(Error::invalid(
                    "INVALID_PARAMETER_VALUE",
                    "fillna needs a value for each column.",
                ));
            }
        };
        self.step(&fill.input, step)
    }

    pub(super) fn replace(&mut self, replace: &proto::NaReplace) -> Result<Node> {
        let pairs = replace.replacements.iter().map(|pair| {
            let value = |value| literal(required(value, "value")?);
            Ok((value(&pair.old_value)?, value(&pair.new_value)?))
        });
        let columns = if replace.cols == ["*"] { Vec::new() } else { column_names(&replace.cols)? };
        self.step(&replace.input, Step::Replace { columns, pairs: pairs.collect::<Result<_>>()? })
    }
}

pub(super) fn column_names(names: &[String]) -> Result<Vec<Name>> {
    names.iter().map(|name| parse_column_name(name)).collect()
}
