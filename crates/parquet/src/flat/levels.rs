//! Takes a nested column apart into its leaves, each with its definition and repetition levels.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::Field;
use bayou_types::schema::children;

use crate::{Error, Result};

/// The slots that are defined as deeply as can be stand, in order, for the values at hand.
#[derive(Clone)]
pub struct Levels {
    pub definition: Vec<u8>,
    /// Empty outside lists and maps.
    pub repetition: Vec<u8>,
    deepest: u8,
    lists: u8,
}

/// The levels of a leaf, and its values, of which the nulls count for nothing.
pub type Shredded = (Levels, ArrayRef);

/// The leaves in Parquet's order. None may have more than 255 definition levels.
pub fn shred(field: &Field, column: &ArrayRef) -> Result<Vec<Shredded>> {
    let (definition, mut leaves) = (vec![0; column.len()], Vec::new());
    Levels { definition, repetition: Vec::new(), deepest: 0, lists: 0 }.descend(
        field,
        column,
        &mut leaves,
    )?;
    Ok(leaves)
}

impl Levels {
    fn descend(
        mut self,
        field: &Field,
        values: &ArrayRef,
        leaves: &mut Vec<Shredded>,
    ) -> Result<()> {
        let nulls = values.nulls().filter(|nulls| nulls.null_count() > 0);
        let (deepest, levels) = (self.deepest, self.definition.iter_mut());
        match nulls {
            Some(_) if !field.is_nullable() => {
                return Err(Error::internal("a required field has a null"));
            }
            Some(nulls) => levels
                .filter(|it| **it == deepest)
                .zip(nulls)
                .for_each(|(it, is)| *it += u8::from(is)),
            None if field.is_nullable() => levels.for_each(|it| *it += u8::from(*it == deepest)),
            None => {}
        }
        self.deepest += u8::from(field.is_nullable());
        if !field.data_type().is_nested() {
            leaves.push((self, Arc::clone(values)));
            return Ok(());
        }
        let present =
            nulls.map(|nulls| filter(values, &BooleanArray::new(nulls.inner().clone(), None)));
        let (values, parts) = (
            present.transpose()?.unwrap_or_else(|| Arc::clone(values)),
            children(field.data_type()),
        );
        let (offsets, items): (_, ArrayRef) =
            match (values.as_list_opt::<i32>(), values.as_map_opt()) {
                (Some(list), _) => (list.offsets(), Arc::clone(list.values())),
                (_, Some(map)) => (map.offsets(), Arc::new(map.entries().clone())),
                _ => {
                    let mut fields = parts.iter().zip(values.as_struct().columns());
                    return fields.try_for_each(|(field, values)| {
                        self.clone().descend(field, values, leaves)
                    });
                }
            };
        let (first, last) = (offsets[0] as usize, offsets[values.len()] as usize);
        let item = parts.first().ok_or_else(|| Error::internal("a list has no type of element"))?;
        self.repeated(offsets, last - first).descend(
            item,
            &items.slice(first, last - first),
            leaves,
        )
    }

    /// The levels of the `count` elements of the lists at hand.
    fn repeated(self, offsets: &[i32], count: usize) -> Self {
        let (deepest, lists, most) =
            (self.deepest + 1, self.lists + 1, self.definition.len() + count);
        let (mut definition, mut repetition) = (vec![deepest; most], vec![lists; most]);
        let (mut lengths, mut at) =
            (offsets.windows(2).map(|ends| (ends[1] - ends[0]) as usize), 0);
        for (slot, level) in self.definition.iter().enumerate() {
            let length = if *level == self.deepest { lengths.next().unwrap_or(0) } else { 0 };
            repetition[at] = self.repetition.get(slot).copied().unwrap_or(0);
            if length == 0 {
                definition[at] = *level;
            }
            at += length.max(1);
        }
        definition.truncate(at);
        repetition.truncate(at);
        Self { definition, repetition, deepest, lists }
    }
}
