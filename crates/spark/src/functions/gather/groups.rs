//! Gathers the rows of many groups as columns. Only one group's rows are ever boxed at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, StructArray, UInt32Array, new_empty_array,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, concat, take};
use arrow::datatypes::DataType;
use bayou_engine::turn::pause;
use bayou_types::batch::column_size;
use bayou_types::schema::children;
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use itertools::Itertools;

use super::Work;
use crate::functions::elements::Elements;
use crate::limits::UNCONDENSED_BYTES;
use crate::types::Sink;
use crate::types::kernel::Column;
use crate::types::sink::too_long;
use crate::types::value::Value;

pub(super) struct Groups {
    work: Work,
    /// The type of a row.
    row: DataType,
    /// The rows in the order of their coming, and the group of each.
    parts: Vec<ArrayRef>,
    owners: Vec<u32>,
    groups: usize,
    bytes: usize,
    /// What they took when they were last condensed.
    condensed: usize,
}

impl Groups {
    pub fn new(work: Work) -> Self {
        let row =
            children(&work.layout).first().map_or(DataType::Null, |it| it.data_type().clone());
        Self { work, row, parts: Vec::new(), owners: Vec::new(), groups: 0, bytes: 0, condensed: 0 }
    }

    /// The rows that pass, as lists of one row or none. The fields past the arguments are NULL.
    fn singly(&self, arguments: &[ArrayRef], passes: Option<&BooleanArray>) -> Result<Elements> {
        let (count, layout) = (arguments.first().map_or(0, |it| it.len()), children(&self.row));
        let fields = layout.iter().enumerate().map(|(at, field)| match arguments.get(at) {
            Some(argument) => cast(argument, field.data_type()),
            None => Ok(new_null_array(field.data_type(), count)),
        });
        let fields = fields.try_collect()?;
        let values = Arc::new(StructArray::try_new(layout.into(), fields, None)?);
        let all =
            Elements { offsets: OffsetBuffer::from_repeated_length(1, count), values, nulls: None };
        Ok(passes.map_or(Ok(all.clone()), |passes| all.retain(passes))?)
    }

    /// `groups` has the group of each list.
    fn keep(&mut self, lists: Elements, groups: impl Fn(usize) -> usize) {
        self.owners.extend(lists.owners().into_iter().map(|list| groups(list as usize) as u32));
        self.bytes += column_size(&lists.values) + lists.values.len() * size_of::<u32>();
        self.parts.push(lists.values);
    }

    fn add(&mut self, lists: Elements, groups: &[usize], total: usize) -> Result<()> {
        self.groups = total;
        self.keep(lists, |list| groups[list]);
        // Waiting until they have doubled keeps the work in proportion to the rows.
        let most = 2 * self.condensed + total * size_of::<u32>() + UNCONDENSED_BYTES;
        if self.work.condense.is_some() && self.bytes > most {
            let all = self.emit(EmitTo::All)?;
            self.keep(self.condense(all)?, |list| list);
            (self.groups, self.condensed) = (total, self.bytes);
        }
        Ok(())
    }

    /// Gives up some groups, as a list of rows for each.
    fn emit(&mut self, emit: EmitTo) -> Result<Elements> {
        let (parts, owners) = (std::mem::take(&mut self.parts), std::mem::take(&mut self.owners));
        i32::try_from(owners.len()).map_err(|_| too_long())?;
        let mut counts = vec![0; self.groups];
        owners.iter().for_each(|owner| counts[*owner as usize] += 1);
        let offsets = OffsetBuffer::<i32>::from_lengths(counts);
        let (mut next, mut order) = (offsets.to_vec(), vec![0; owners.len()]);
        for (row, owner) in owners.into_iter().enumerate() {
            let place = &mut next[owner as usize];
            order[*place as usize] = row as u32;
            *place += 1;
        }
        let rows = match parts.is_empty() {
            true => new_empty_array(&self.row),
            false => concat(&parts.iter().map(AsRef::as_ref).collect_vec())?,
        };
        drop(parts);
        let given = if let EmitTo::First(count) = emit { count } else { self.groups };
        let order = UInt32Array::from(order);
        let lists = |first: usize, count: usize| -> Result<_> {
            let ends = &offsets[first..=first + count];
            let places = order.slice(ends[0] as usize, (ends[count] - ends[0]) as usize);
            let offsets = OffsetBuffer::new(ends.iter().map(|end| end - ends[0]).collect());
            Ok(Elements { offsets, values: take(&rows, &places, None)?, nulls: None })
        };
        (self.groups, self.bytes) = (self.groups - given, 0);
        self.keep(lists(given, self.groups)?, |list| list);
        self.condensed = self.bytes;
        lists(0, given)
    }

    fn condense(&self, all: Elements) -> Result<Elements> {
        let Some(condense) = &self.work.condense else { return Ok(all) };
        let (fields, mut sink) = (self.fields(&all)?, Sink::new(&self.work.layout));
        for group in 0..all.rows() {
            let mut rows = Vec::new();
            read(&fields, all.of_row(group), &mut rows)?;
            sink.push(&Value::List(condense(rows)))?;
        }
        Ok(Elements::of(&sink.finish()?)?)
    }

    fn fields<'a>(&self, all: &'a Elements) -> Result<Vec<Column<'a>>> {
        let fields = all.values.as_struct().columns().iter();
        Ok(fields.take(self.work.distinct.unwrap_or(usize::MAX)).map(Column::of).try_collect()?)
    }
}

/// Boxes a range of rows, in the room of those that are there.
fn read<'a>(fields: &'a [Column], range: Range<usize>, rows: &mut Vec<Value<'a>>) -> Result<()> {
    pause()?;
    rows.resize_with(range.len(), || Value::List(Vec::with_capacity(fields.len())));
    for (row, at) in rows.iter_mut().zip(range) {
        if let Value::List(values) = row {
            values.clear();
            for field in fields {
                values.push(field.value(at)?);
            }
        }
    }
    Ok(())
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.add(self.singly(values, filter)?, groups, total)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        states.iter().try_for_each(|state| self.add(Elements::of(state)?, groups, total))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let mut all = self.emit(emit)?;
        if self.work.distinct.is_some() {
            all = self.condense(all)?;
        }
        let (fields, mut rows) = (self.fields(&all)?, Vec::new());
        let mut results = Sink::new(&self.work.returns);
        for group in 0..all.rows() {
            read(&fields, all.of_row(group), &mut rows)?;
            results.push(&(self.work.finish)(&rows)?)?;
        }
        Ok(results.finish()?)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let all = self.emit(emit)?;
        let all = self.condense(all)?;
        Ok(vec![all.clone().holding(all.values, &self.work.layout)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let all = self.singly(values, filter)?;
        Ok(vec![all.clone().holding(all.values, &self.work.layout)?])
    }

    /// The rows are copied twice to be given up.
    fn size(&self) -> usize {
        3 * self.bytes
    }
}
