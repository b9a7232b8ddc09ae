//! The top-level columns of a file that a read needs, and which of their leaves.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Fields, Schema};
use bayou_types::same_name;
use bayou_types::schema::{children, with_type};
use itertools::Itertools;

use super::ParquetFile;
use super::layout::leaves_of;

pub struct Root {
    /// Its type in the file, without the fields that are not asked for.
    pub data_type: DataType,
    pub leaves: Vec<usize>,
}

impl ParquetFile {
    /// The columns that `schema` asks for, by their places in the file.
    pub(crate) fn roots(&self, schema: &Schema) -> BTreeMap<usize, Root> {
        let (fields, mut roots) = (self.footer.fields(), BTreeMap::new());
        for field in schema.fields() {
            let Some(root) = self.footer.position(field.name()) else { continue };
            let (stored, first) =
                (fields[root].data_type(), leaves_of(&self.footer.leaves, root).start);
            let wanted = if roots.contains_key(&root) { stored } else { field.data_type() };
            roots.insert(root, narrowed(stored, wanted, first));
        }
        roots
    }
}

/// A struct that has none of the wanted fields is read whole, since its NULLs are wanted.
fn narrowed(stored: &DataType, wanted: &DataType, first_leaf: usize) -> Root {
    let (mut fields, mut leaves, mut next) = (Vec::new(), Vec::new(), first_leaf);
    if let (DataType::Struct(stored), DataType::Struct(wanted)) = (stored, wanted) {
        for field in stored {
            let asked = wanted.iter().filter(|it| same_name(it.name(), field.name())).at_most_one();
            let asked = asked.map_or(Some(field), |only| only);
            if let Some(part) = asked.map(|it| narrowed(field.data_type(), it.data_type(), next)) {
                fields.push(with_type(field, part.data_type));
                leaves.extend(part.leaves);
            }
            next += leaf_count(field.data_type());
        }
    }
    if leaves.is_empty() {
        let leaves = (first_leaf..first_leaf + leaf_count(stored)).collect();
        return Root { data_type: stored.clone(), leaves };
    }
    Root { data_type: DataType::Struct(Fields::from(fields)), leaves }
}

fn leaf_count(data_type: &DataType) -> usize {
    match data_type.is_nested() {
        true => children(data_type).iter().map(|field| leaf_count(field.data_type())).sum(),
        false => 1,
    }
}
