//! Bytes for each row that are equal only if the rows are, and that sort as the rows do.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeBinaryArray, ListArray, StructArray, UInt64Array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

pub(super) fn of(columns: &[ArrayRef], rows: usize) -> Result<LargeBinaryArray, ArrowError> {
    if columns.is_empty() {
        return Ok(LargeBinaryArray::from_iter_values(std::iter::repeat_n([], rows)));
    }
    let columns = columns.iter().map(without_maps).collect::<Result<Vec<_>, _>>()?;
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
    Ok(LargeBinaryArray::from_iter_values(encoded.iter()))
}

/// The order of a map's entries means nothing, so each map becomes a sorted list of them.
fn without_maps(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let field = |values: &ArrayRef| Arc::new(Field::new("", values.data_type().clone(), true));
    let nulls = array.nulls().cloned();
    let (offsets, items) = match array.data_type() {
        DataType::Struct(_) => {
            let parts = array.as_struct().columns().iter().map(without_maps);
            let parts = parts.collect::<Result<Vec<_>, _>>()?;
            let fields = parts.iter().map(field).collect();
            let parts = StructArray::try_new_with_length(fields, parts, nulls, array.len())?;
            return Ok(Arc::new(parts));
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            (list.offsets(), without_maps(list.values())?)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entries = of(map.entries().columns(), map.entries().len())?;
            let mut order: Vec<_> = (0..entries.len() as u64).collect();
            for ends in map.offsets().windows(2) {
                order[ends[0] as usize..ends[1] as usize]
                    .sort_by_key(|&entry| entries.value(entry as usize));
            }
            (map.offsets(), take(&entries, &UInt64Array::from(order), None)?)
        }
        _ => return Ok(array.clone()),
    };
    Ok(Arc::new(ListArray::try_new(field(&items), offsets.clone(), items, nulls)?))
}
