//! Some rows of a checkpoint. Their columns are decoded in parts, on first use, and kept.
//!
//! Statistics are most of a checkpoint, and a query skips most files by them. So for pruning, those
//! of a large slice are only passed through.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Fields};
use parquet::arrow::arrow_reader::{RowSelection, RowSelectionPolicy};

use super::file::ParquetFile;
use crate::files::columns::{self, ADD, REMOVE};
use crate::{Error, Result, limits, stats};

/// The fields of `add` that are needed together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Statistics,
    Partition,
    Identity,
    Rest,
}

impl Part {
    fn of(field: &FieldRef) -> Self {
        match field.name().as_str() {
            "stats" => Self::Statistics,
            "partitionValues" => Self::Partition,
            "path" | "deletionVector" => Self::Identity,
            _ => Self::Rest,
        }
    }

    fn fields(self) -> Fields {
        ADD.iter().filter(|field| Self::of(field) == self).cloned().collect()
    }
}

type Lazy = OnceLock<StructArray>;

pub(crate) struct Slice {
    file: Arc<ParquetFile>,
    group: usize,
    rows: Range<usize>,
    statistics: Lazy,
    partition: Lazy,
    identity: Lazy,
    rest: Lazy,
    removes: Lazy,
}

impl Slice {
    pub(super) fn cut(file: &Arc<ParquetFile>) -> Vec<Arc<Self>> {
        let mut slices = Vec::new();
        for (group, metadata) in file.groups().iter().enumerate() {
            let rows = usize::try_from(metadata.num_rows()).unwrap_or(0);
            let bytes = usize::try_from(metadata.total_byte_size()).unwrap_or(0);
            let row_bytes = (bytes / rows.max(1)).max(1);
            let step = (limits::CHECKPOINT_SLICE_BYTES / row_bytes)
                .clamp(1, limits::CHECKPOINT_SLICE_ROWS);
            let slice = |start| Self::new(file, group, start..rows.min(start + step));
            slices.extend((0..rows).step_by(step).map(slice));
        }
        slices
    }

    fn new(file: &Arc<ParquetFile>, group: usize, rows: Range<usize>) -> Arc<Self> {
        Arc::new(Self {
            file: file.clone(),
            group,
            rows,
            statistics: Lazy::new(),
            partition: Lazy::new(),
            identity: Lazy::new(),
            rest: Lazy::new(),
            removes: Lazy::new(),
        })
    }

    /// Whether the statistics are at hand, or so few that they should be.
    fn keeps_statistics(&self) -> bool {
        self.rows.len() <= limits::GATHERED_ROWS || self.statistics.get().is_some()
    }

    /// A slice of only these rows, if that spares decoding many others.
    pub fn narrowed(&self, rows: Range<usize>) -> Option<Arc<Self>> {
        let in_group = self.rows.start + rows.start..self.rows.start + rows.end;
        (rows.len() <= limits::GATHERED_ROWS && !self.keeps_statistics())
            .then(|| Self::new(&self.file, self.group, in_group))
    }

    /// Shows `visit` the part [`Part::Statistics`], some rows at a time.
    pub fn scan_statistics(&self, mut visit: impl FnMut(StructArray) -> Result<()>) -> Result<()> {
        if self.keeps_statistics() {
            return visit(self.add_part(Part::Statistics)?);
        }
        let mut seen = 0;
        let pieces = self.pieces("add", &["stats"], limits::GATHERED_ROWS);
        for adds in pieces.map_err(|cause| self.file.damaged(cause))?.into_iter().flatten() {
            let adds = adds.and_then(|adds| conform_struct(&adds, &Part::Statistics.fields()));
            let adds = adds.map_err(|cause| self.file.damaged(cause))?;
            if self.lacks_json(&adds)? {
                break;
            }
            seen += adds.len();
            visit(adds)?;
        }
        match self.rows.len() - seen {
            0 => Ok(()),
            rest => visit(self.add_part(Part::Statistics)?.slice(seen, rest)),
        }
    }

    /// The `add` column with only the fields of `part`.
    pub fn add_part(&self, part: Part) -> Result<StructArray> {
        let read = || self.read_as("add", &part.fields());
        match part {
            Part::Statistics => {
                self.once(&self.statistics, || self.with_parsed_statistics(read()?))
            }
            Part::Partition => self.once(&self.partition, read),
            Part::Identity => self.once(&self.identity, read),
            Part::Rest => self.once(&self.rest, read),
        }
    }

    pub fn adds(&self) -> Result<StructArray> {
        let column = |field: &FieldRef| conform(&self.add_part(Part::of(field))?, field);
        let columns = ADD.iter().map(column).collect::<Result<_>>()?;
        Ok(StructArray::try_new(
            ADD.clone(),
            columns,
            self.add_part(Part::Identity)?.nulls().cloned(),
        )?)
    }

    pub fn removes(&self) -> Result<StructArray> {
        self.once(&self.removes, || self.read_as("remove", &REMOVE))
    }

    /// A failure is not kept, since the disk may answer next time.
    fn once(&self, cell: &Lazy, read: impl FnOnce() -> Result<StructArray>) -> Result<StructArray> {
        if let Some(decoded) = cell.get() {
            return Ok(decoded.clone());
        }
        let decoded = read().map_err(|cause| self.file.damaged(cause))?;
        Ok(cell.get_or_init(|| decoded).clone())
    }

    /// The column of `action` with exactly `fields`. Those that the writer left out are null.
    fn read_as(&self, action: &str, fields: &Fields) -> Result<StructArray> {
        let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
        match self.read(action, &names)? {
            Some(actions) => conform_struct(&actions, fields),
            None => Ok(StructArray::new_null(fields.clone(), self.rows.len())),
        }
    }

    fn read(&self, action: &str, fields: &[&str]) -> Result<Option<StructArray>> {
        let Some(mut pieces) = self.pieces(action, fields, self.rows.len())? else {
            return Ok(None);
        };
        match pieces.next().transpose()? {
            Some(actions) if actions.len() == self.rows.len() => Ok(Some(actions)),
            _ => Err(Error::corrupt(super::DAMAGED, "it has fewer rows than its footer says")),
        }
    }

    /// The column of `action`, in pieces of so many `rows`, unless no row holds that action.
    fn pieces<'a>(
        &self,
        action: &'a str,
        fields: &[&str],
        rows: usize,
    ) -> Result<Option<impl Iterator<Item = Result<StructArray>> + use<'a>>> {
        if !self.file.may_have(self.group, &[action, "path"]) {
            return Ok(None);
        }
        let paths: Vec<_> = fields.iter().map(|field| [action, field]).collect();
        let mut paths: Vec<_> = paths.iter().map(<[_; 2]>::as_slice).collect();
        // It takes some leaf to tell which rows hold this action.
        let always_there = [action, "path"];
        if self.file.leaves(&paths).is_empty() {
            paths.push(&always_there);
        }
        let selection =
            RowSelection::from_consecutive_ranges([self.rows.clone()].into_iter(), self.rows.end);
        let reader = self.file.reader(&paths).with_row_groups(vec![self.group]);
        let reader = reader
            .with_row_selection(selection)
            .with_row_selection_policy(RowSelectionPolicy::Selectors);
        let batches = reader.with_batch_size(rows).build()?;
        Ok(Some(batches.map(move |batch| Ok(columns::action(&batch?, action)?.clone()))))
    }

    /// Whether some of these files may have their statistics only as `stats_parsed`.
    fn lacks_json(&self, adds: &StructArray) -> Result<bool> {
        let json: &StringArray = columns::column(adds, "stats")?;
        Ok(json.null_count() != adds.null_count()
            && !self.file.leaves(&[&["add", "stats_parsed"]]).is_empty())
    }

    /// Fills in the JSON statistics that the writer kept only as `stats_parsed`.
    fn with_parsed_statistics(&self, adds: StructArray) -> Result<StructArray> {
        if !self.lacks_json(&adds)? {
            return Ok(adds);
        }
        let json: &StringArray = columns::column(&adds, "stats")?;
        let Some(with_parsed) = self.read("add", &["stats_parsed"])? else { return Ok(adds) };
        let parsed: &StructArray = columns::column(&with_parsed, "stats_parsed")?;
        let either = |(row, json): (usize, Option<&str>)| {
            json.map(str::to_owned).or_else(|| stats::struct_to_json(parsed, row))
        };
        let filled: StringArray = json.iter().enumerate().map(either).collect();
        Ok(StructArray::try_new(
            adds.fields().clone(),
            vec![Arc::new(filled)],
            adds.nulls().cloned(),
        )?)
    }
}

fn conform_struct(source: &StructArray, fields: &Fields) -> Result<StructArray> {
    let columns = fields.iter().map(|field| conform(source, field)).collect::<Result<_>>()?;
    Ok(StructArray::try_new(fields.clone(), columns, source.nulls().cloned())?)
}

/// The field of that name in `source`, with our type for it.
fn conform(source: &StructArray, field: &FieldRef) -> Result<ArrayRef> {
    let Some(column) = source.column_by_name(field.name()) else {
        return Ok(new_null_array(field.data_type(), source.len()));
    };
    Ok(match (column.as_struct_opt(), field.data_type()) {
        (Some(column), DataType::Struct(fields)) => Arc::new(conform_struct(column, fields)?),
        (_, data_type) => cast(column, data_type)?,
    })
}
