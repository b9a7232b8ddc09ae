//! `transpose`. Its columns depend on the rows, so those are fetched as it is translated.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_spark::plan::{Expr, Local, Node, Query, SortKey};
use bayou_types::{Name, same_name};
use futures::TryStreamExt;
use itertools::Itertools;

use super::constant;
use crate::limits::MAX_TRANSPOSED_ROWS;
use crate::translate::Translator;
use crate::{Error, Result, proto};

impl Translator<'_> {
    pub(super) fn transpose(&mut self, given: &proto::Transpose) -> Result<Node> {
        let (input, index) = (self.input(&given.input)?, self.exprs(&given.index_columns)?);
        let schema = self.wait(self.session().schema(&input))?;
        let mut names = schema.fields().iter().map(|field| field.name().as_str()).collect_vec();
        let named = |name: &&str| Expr::column(Name::simple(*name));
        let index = match index.as_slice() {
            [index @ Expr::Column { .. }] => Some(index.clone()),
            [] => names.first().map(named),
            _ => None,
        };
        let Some(ref index @ Expr::Column { ref name, .. }) = index else {
            return Err(Error::invalid(
                "TRANSPOSE_INVALID_INDEX_COLUMN",
                "The index must be one column.",
            ));
        };
        names.retain(|other| !same_name(other, name.last()));
        let values = Expr::call("array", names.iter().map(named).collect());
        let rows = self.wait(self.labelled_rows(input, index, values))?;
        let keys: ArrayRef = Arc::new(StringArray::from(names));
        let mut fields = vec![Field::new("key", DataType::Utf8, false)];
        fields
            .extend(rows.iter().map(|(label, it)| Field::new(label, it.data_type().clone(), true)));
        let columns = std::iter::once(keys).chain(rows.into_iter().map(|(_, values)| values));
        let schema = Arc::new(Schema::new(fields));
        let batches = vec![RecordBatch::try_new(Arc::clone(&schema), columns.collect())?];
        Ok(Node::Local(Local { schema, batches }))
    }

    /// In the order of the index, without the rows where that is NULL.
    async fn labelled_rows(
        &self,
        input: Arc<Query>,
        index: &Expr,
        values: Expr,
    ) -> Result<Vec<(String, ArrayRef)>> {
        let over = |node: Node| Arc::new(Query::from(node));
        let condition = Expr::call("isnotnull", vec![index.clone()]);
        let input = over(Node::Filter { input, condition });
        let input = over(Node::Sort { input, keys: vec![SortKey::ascending(index.clone())] });
        let limit = Some(constant(MAX_TRANSPOSED_ROWS + 1));
        let input = over(Node::Limit { input, limit, offset: None });
        let expr = Box::new(index.clone());
        let items = vec![
            Expr::Cast { expr, data_type: DataType::Utf8, units: None, or_null: false },
            values,
        ];
        let found = self.session().query(&Node::Project { input, items }.into()).await?;
        let mut rows = Vec::new();
        for batch in found.try_collect::<Vec<_>>().await? {
            let labels = batch.column(0).as_string::<i32>().iter().flatten().map(str::to_owned);
            rows.extend(labels.zip(batch.column(1).as_list::<i32>().iter().flatten()));
        }
        if rows.len() > MAX_TRANSPOSED_ROWS as usize {
            let message = format!("transpose takes {MAX_TRANSPOSED_ROWS} rows. Filter them first.");
            return Err(Error::invalid("TRANSPOSE_EXCEED_ROW_LIMIT", message));
        }
        Ok(rows)
    }
}
