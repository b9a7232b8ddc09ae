//! The elements of all of a column's lists as one column, so that work on them ignores the rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray, MapArray, NullArray,
    StructArray, UInt32Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{filter, is_null, nullif, take};
use arrow::datatypes::DataType;
use bayou_types::schema::children;

use super::call::Call;
use crate::types::Typed;
use crate::types::kernel::Kernel;
use crate::types::sink::too_long;
use crate::{Error, Result};

/// A map's elements are its entries.
#[derive(Clone)]
pub struct Elements {
    /// They start at 0, and a NULL list has no elements.
    pub offsets: OffsetBuffer<i32>,
    pub values: ArrayRef,
    pub nulls: Option<NullBuffer>,
}

impl Elements {
    pub fn of(column: &ArrayRef) -> Result<Self> {
        let (offsets, values) = match (column.as_list_opt(), column.as_map_opt()) {
            (Some(list), _) => (list.offsets().clone(), Arc::clone(list.values())),
            (_, Some(map)) => (map.offsets().clone(), Arc::new(map.entries().clone()) as _),
            _ => (OffsetBuffer::new_zeroed(column.len()), Arc::new(NullArray::new(0)) as _),
        };
        let all = Self { offsets, values, nulls: column.logical_nulls() };
        let used = all.offsets[0] as usize..all.offsets[all.rows()] as usize;
        if all.nulls.is_none() && used == (0..all.values.len()) {
            return Ok(all);
        }
        let is_shown = |row: &usize| all.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
        let lengths =
            (0..all.rows()).map(|row| if is_shown(&row) { all.of_row(row).len() } else { 0 });
        let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
        let values = if offsets[all.rows()] as usize == used.len() {
            all.values.slice(used.start, used.len())
        } else {
            let shown = (0..all.rows()).filter(is_shown).flat_map(|row| all.of_row(row));
            take(&all.values, &UInt32Array::from_iter_values(shown.map(|at| at as u32)), None)?
        };
        Ok(Self { offsets, values, nulls: all.nulls })
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn of_row(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// The row that each element is in.
    pub fn owners(&self) -> Vec<u32> {
        // A loop for each list would mispredict its end. So rows are counted where they end, and summed.
        let (mut owners, mut row) = (vec![0; self.values.len() + 1], 0);
        self.offsets.iter().skip(1).for_each(|end| owners[*end as usize] += 1);
        owners.pop();
        for owner in &mut owners {
            row += *owner;
            *owner = row;
        }
        owners
    }

    /// The position of each element in its list.
    pub fn positions(&self) -> ArrayRef {
        let owners = self.owners().into_iter().enumerate();
        Arc::new(Int32Array::from_iter_values(
            owners.map(|(at, row)| at as i32 - self.offsets[row as usize]),
        ))
    }

    /// One field of elements that are structs.
    pub fn field(&self, index: usize) -> Result<ArrayRef> {
        field(&self.values, index)
    }

    /// Only the elements for which `wanted` is true.
    pub fn retain(self, wanted: &BooleanArray) -> Result<Self> {
        let is_wanted = |at: &usize| wanted.is_valid(*at) && wanted.value(*at);
        let lengths = (0..self.rows()).map(|row| self.of_row(row).filter(is_wanted).count());
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Self { offsets, values: filter(&self.values, wanted)?, nulls: self.nulls })
    }

    /// A list that has a NULL element becomes NULL.
    pub fn whole(self) -> Result<Self> {
        let Some(present) = self.values.logical_nulls() else { return Ok(self) };
        let is_whole = |row| self.of_row(row).all(|at| present.is_valid(at));
        let whole: NullBuffer = (0..self.rows()).map(is_whole).collect();
        let wanted = self.owners().into_iter().map(|row| whole.is_valid(row as usize)).collect();
        let nulls = NullBuffer::union(self.nulls.as_ref(), Some(&whole));
        Self { nulls, ..self }.retain(&wanted)
    }

    /// Lists as long as the longest of each row, and each column's elements padded with NULL to
    /// fill them. A row is NULL if one of its lists is.
    pub fn side_by_side(columns: &[ArrayRef]) -> Result<(Self, Vec<ArrayRef>)> {
        let all = columns.iter().map(Self::of).collect::<Result<Vec<_>>>()?;
        let nulls =
            all.iter().fold(None, |nulls, it| NullBuffer::union(nulls.as_ref(), it.nulls.as_ref()));
        let rows = 0..all.first().map_or(0, Self::rows);
        let longest = |row| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            true => 0,
            false => all.iter().map(|it| it.of_row(row).len()).max().unwrap_or(0),
        };
        let lengths: Vec<_> = rows.map(longest).collect();
        let count = lengths.iter().sum();
        i32::try_from(count).map_err(|_| too_long())?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        let shape = Self { offsets, values: Arc::new(NullArray::new(count)), nulls };
        let padded = |own: &Self| {
            if own.offsets == shape.offsets {
                return Ok(Arc::clone(&own.values));
            }
            if own.values.is_empty() {
                return Ok(new_null_array(own.values.data_type(), count));
            }
            let places = (0..shape.rows()).flat_map(|row| {
                let places = own.of_row(row).map(|at| Some(at as u32));
                places.chain(std::iter::repeat(None)).take(shape.of_row(row).len())
            });
            Ok(take(&own.values, &places.collect::<UInt32Array>(), None)?)
        };
        let fields = all.iter().map(padded).collect::<Result<_>>()?;
        Ok((shape, fields))
    }

    /// The same rows, as lists or maps of these `values`.
    pub fn holding(self, values: ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let Self { offsets, nulls, .. } = self;
        Ok(match (to, values.as_struct_opt()) {
            (DataType::List(item), _) => {
                Arc::new(ListArray::try_new(Arc::clone(item), offsets, values, nulls)?)
            }
            (DataType::Map(entry, sorted), Some(entries)) => Arc::new(MapArray::try_new(
                Arc::clone(entry),
                offsets,
                entries.clone(),
                nulls,
                *sorted,
            )?),
            _ => return Err(Error::internal(format!("{to} has no elements."))),
        })
    }

    /// The same for structs or entries with these `fields`.
    pub fn holding_fields(self, fields: Vec<ArrayRef>, to: &DataType) -> Result<ArrayRef> {
        let layout =
            children(to).first().map(|item| children(item.data_type())).unwrap_or_default();
        let structs =
            StructArray::try_new_with_length(layout.into(), fields, None, self.values.len())?;
        self.holding(Arc::new(structs), to)
    }
}

/// Arrow leaves anything in the fields of a NULL struct, and DataFusion's `get_field` shows it.
pub fn field(structs: &ArrayRef, index: usize) -> Result<ArrayRef> {
    let field = structs.as_struct_opt().and_then(|structs| structs.columns().get(index));
    let field = field.ok_or_else(|| Error::internal("A struct lacks one of its fields."))?;
    if structs.null_count() == 0 || field.data_type().is_null() {
        return Ok(Arc::clone(field));
    }
    Ok(nullif(field, &is_null(structs)?)?)
}

/// A kernel that makes a column of the type `returns` from the elements of its first argument.
pub fn kernel(
    name: &str,
    returns: DataType,
    make: impl Fn(Elements, &DataType) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Kernel {
    Kernel::columns(name, returns.clone(), move |batch| match batch.columns.first() {
        Some(lists) if !lists.data_type().is_null() => make(Elements::of(lists)?, &returns),
        _ => Ok(new_null_array(&returns, batch.rows)),
    })
}

impl Call<'_> {
    pub fn over_elements(
        self,
        returns: DataType,
        make: impl Fn(Elements, &DataType) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let kernel = kernel(self.name, returns, make);
        self.apply(kernel)
    }

    /// A list with one field of each struct or entry.
    pub fn field_of_each(self, index: usize, field: DataType) -> Result<Typed> {
        self.over_elements(crate::types::array(field), move |all, to| {
            let values = all.field(index)?;
            all.holding(values, to)
        })
    }
}
