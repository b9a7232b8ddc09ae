//! Encodes one column of one row group, apart from the others and so on any core.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::datatypes::{FieldRef, Schema};
use bayou_storage::pages;
use datafusion_common::hash_utils::{RandomState, create_hashes};
use hashbrown::HashSet;
use itertools::Itertools;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::Type as PhysicalType;
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::flat::{FlatEncoder, piece_rows, shred};
use super::statistics::has_nan;
use super::{Chunk, FileLayout};
use crate::{Result, adapt};

pub enum ColumnEncoder {
    /// With one for each leaf, unless that is not to be encoded.
    Own(FieldRef, Vec<Option<FlatEncoder>>),
    General(GeneralEncoder),
}

impl ColumnEncoder {
    /// Encodes the leaves of `column` that are `wanted`, in a way chosen from `sample`.
    pub fn new(
        layout: &FileLayout,
        column: usize,
        wanted: impl Fn(usize) -> bool,
        sample: &ArrayRef,
    ) -> Result<Self> {
        if !layout.is_own(column) {
            return GeneralEncoder::new(layout, column, wanted, suits_dictionary(sample)?)
                .map(Self::General);
        }
        let field = layout.schema.fields()[column].clone();
        let samples = match field.data_type().is_nested() {
            true => shred(&field, &adapt(sample, field.data_type())?)?
                .into_iter()
                .map(|it| it.1)
                .collect(),
            false => vec![sample.clone()],
        };
        let encoder = |(index, (leaf, sample)): (usize, (usize, ArrayRef))| {
            let encoder =
                |with| FlatEncoder::new(layout.descriptor.column(leaf), layout.codec, with);
            wanted(index).then(|| suits_dictionary(&sample).map(encoder)).transpose()
        };
        Ok(Self::Own(
            field,
            layout.leaves_of(column).zip(samples).enumerate().map(encoder).try_collect()?,
        ))
    }

    pub fn write(&mut self, values: &ArrayRef) -> Result<()> {
        match self {
            Self::Own(field, leaves) if field.data_type().is_nested() => {
                let (values, step) = (adapt(values, field.data_type())?, piece_rows(values));
                for start in (0..values.len()).step_by(step) {
                    let piece = values.slice(start, step.min(values.len() - start));
                    for (encoder, leaf) in leaves.iter_mut().zip(shred(field, &piece)?) {
                        encoder.iter_mut().try_for_each(|it| it.write_leaf(&leaf, piece.len()))?;
                    }
                }
                Ok(())
            }
            Self::Own(_, leaves) => leaves.iter_mut().flatten().try_for_each(|it| it.write(values)),
            Self::General(encoder) => encoder.write(values),
        }
    }

    pub fn estimated_bytes(&self) -> usize {
        match self {
            Self::Own(_, leaves) => leaves.iter().flatten().map(FlatEncoder::estimated_bytes).sum(),
            Self::General(encoder) => encoder
                .leaves
                .iter()
                .flatten()
                .map(|leaf| leaf.writer.get_estimated_total_bytes())
                .sum(),
        }
    }

    /// A chunk for each leaf that was wanted.
    pub fn finish(self) -> Result<Vec<Chunk>> {
        match self {
            Self::Own(_, leaves) => leaves.into_iter().flatten().map(FlatEncoder::finish).collect(),
            Self::General(encoder) => {
                let leaves = encoder.leaves.into_iter().flatten();
                leaves.map(|leaf| leaf.finish(&encoder.root)).collect()
            }
        }
    }
}

/// The `parquet` crate's encoder, which takes any type and any codec.
pub struct GeneralEncoder {
    field: FieldRef,
    /// A Parquet schema of this column alone.
    root: TypePtr,
    /// One for each leaf of the column; `None` for a leaf that is not to be encoded.
    leaves: Vec<Option<LeafEncoder>>,
}

struct LeafEncoder {
    writer: ArrowColumnWriter,
    has_nan: bool,
}

impl GeneralEncoder {
    fn new(
        layout: &FileLayout,
        column: usize,
        wanted: impl Fn(usize) -> bool,
        with_dictionary: bool,
    ) -> Result<Self> {
        let field = layout.schema.fields()[column].clone();
        let properties = layout.properties().set_dictionary_enabled(with_dictionary).build();
        // Column writers take their settings from a file writer, so each column gets its own.
        let root = layout.descriptor.root_schema();
        let alone = Type::group_type_builder(root.name())
            .with_fields(vec![root.get_fields()[column].clone()])
            .build()?;
        let root = Arc::new(alone);
        let file = SerializedFileWriter::new(std::io::sink(), root.clone(), Arc::new(properties))?;
        let factory =
            ArrowRowGroupWriterFactory::new(&file, Arc::new(Schema::new(vec![field.clone()])));
        let leaf =
            |(index, writer)| wanted(index).then_some(LeafEncoder { writer, has_nan: false });
        let leaves = factory.create_column_writers(0)?.into_iter().enumerate().map(leaf).collect();
        Ok(Self { field, root, leaves })
    }

    fn write(&mut self, values: &ArrayRef) -> Result<()> {
        let values = adapt(values, self.field.data_type())?;
        let mut nans = Vec::new();
        find_nans(&values.to_data(), &mut nans);
        for ((leaf, levels), nan) in
            self.leaves.iter_mut().zip(compute_leaves(&self.field, &values)?).zip(nans)
        {
            if let Some(leaf) = leaf {
                leaf.writer.write(&levels)?;
                leaf.has_nan |= nan;
            }
        }
        Ok(())
    }
}

impl LeafEncoder {
    fn finish(self, root: &TypePtr) -> Result<Chunk> {
        let mut chunk = self.writer.close()?;
        if self.has_nan {
            drop_bounds(&mut chunk)?;
        }
        // Only a file's writer can get at the pages.
        let close = chunk.close().clone();
        let schema = only_leaf(root, close.metadata.column_path().parts());
        let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default())?;
        let start = file.bytes_written();
        chunk.append_to_row_group(&mut file.next_row_group()?)?;
        file.flush()?;
        let (bytes, close) =
            pages::with_checksums(file.inner().get(start..).unwrap_or_default(), close)?;
        Ok(Chunk::encoded(vec![bytes], close))
    }
}

fn only_leaf(node: &TypePtr, path: &[String]) -> TypePtr {
    let Some((name, rest)) = path.split_first() else { return node.clone() };
    let child = node.get_fields().iter().find(|child| child.name() == name);
    let fields = child.map(|child| only_leaf(child, rest)).into_iter().collect();
    Arc::new(Type::GroupType { basic_info: node.get_basic_info().clone(), fields })
}

/// Bounds that leave NaN out would make other readers skip it.
fn drop_bounds(chunk: &mut ArrowColumnChunk) -> Result<()> {
    let close = chunk.close_mut();
    let nulls = close.metadata.statistics().and_then(Statistics::null_count_opt);
    let statistics = match close.metadata.column_type() {
        PhysicalType::FLOAT => Statistics::float(None, None, None, nulls, false),
        _ => Statistics::double(None, None, None, nulls, false),
    };
    close.metadata = close.metadata.clone().into_builder().set_statistics(statistics).build()?;
    close.column_index = None;
    Ok(())
}

fn find_nans(data: &ArrayData, found: &mut Vec<bool>) {
    if data.data_type().is_nested() {
        data.child_data().iter().for_each(|child| find_nans(child, found));
    } else {
        found.push(data.data_type().is_floating() && has_nan(&make_array(data.clone())));
    }
}

/// A dictionary costs time and saves nothing when values hardly ever come back.
fn suits_dictionary(sample: &ArrayRef) -> Result<bool> {
    const FEWEST_TO_JUDGE: usize = 512;
    if sample.len() < FEWEST_TO_JUDGE || sample.data_type().is_nested() {
        return Ok(true);
    }
    let sample = sample.slice(0, sample.len().min(crate::limits::BATCH_ROWS));
    let mut hashes = vec![0; sample.len()];
    create_hashes([&sample], &RandomState::default(), &mut hashes)?;
    let runs = hashes.iter().dedup().count();
    let distinct = hashes.iter().collect::<HashSet<_>>().len();
    Ok(distinct * 16 < runs * 15 || distinct * 8 < sample.len())
}
