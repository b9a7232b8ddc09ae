//! Rows that are in memory, or that the caller provides.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use datafusion::catalog::MemTable;
use itertools::Itertools;

use super::read::scan;
use super::scope::Relation;
use crate::plan::{Local, Provided};
use crate::{Result, types};

pub fn scan_rows(Local { schema: declared, batches }: &Local) -> Result<Relation> {
    // DataFusion wants distinct names, so the user's are put back after the scan.
    let fields = declared.fields().iter().enumerate();
    let fields = fields.map(|(n, own)| {
        Field::new(format!("{}_{n}", own.name()), types::plain(own.data_type()), true)
    });
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    let renamed = batches.iter().map(|batch| {
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::clone(&schema), batch.columns().to_vec(), &options)
    });
    let table = MemTable::try_new(Arc::clone(&schema), vec![renamed.try_collect()?])?;
    scan_provided(&Provided { schema: Arc::clone(declared), table: Arc::new(table) })
}

pub fn scan_provided(Provided { schema: declared, table }: &Provided) -> Result<Relation> {
    let mut relation = scan("local", Arc::clone(table))?;
    for (column, field) in relation.scope.columns.iter_mut().zip(declared.fields()) {
        (column.name, column.shown) = (field.name().clone(), Some(Arc::clone(field)));
    }
    Ok(relation)
}
