//! Chooses the groups of files to write again.

use std::collections::HashSet;

use bayou_log::Add;
use bayou_parquet::{Opening, ParquetFile};
use datafusion::common::ScalarValue;
use indexmap::IndexMap;
use uuid::Uuid;

use crate::job::Job;
use crate::scan::DataFile;
use crate::{Result, limits};

pub type Bin = Vec<DataFile>;

/// Delta's tags: the files that were clustered together, and by which columns.
const CUBE: &str = "ZCUBE_ID";
const CUBE_COLUMNS: &str = "ZCUBE_ZORDER_BY";

#[derive(Clone, Copy)]
pub struct Sizes {
    /// Smaller files are worth packing.
    pub small: u64,
    pub largest: u64,
}

impl Sizes {
    pub fn of(job: &Job<'_>) -> Result<Self> {
        let target =
            job.metadata.properties()?.target_file_size.unwrap_or(limits::OPTIMIZED_FILE_BYTES);
        let options = job.cx.options;
        Ok(Self {
            small: options.optimize_min_file_size.unwrap_or(target),
            largest: options.optimize_max_file_size.unwrap_or(target),
        })
    }
}

pub fn by_partition(files: &[Add], job: &Job<'_>) -> Result<Vec<Bin>> {
    let mut partitions = IndexMap::<Vec<ScalarValue>, Bin>::new();
    for file in job.data_files(files)? {
        partitions.entry(file.partition.clone()).or_default().push(file);
    }
    Ok(partitions.into_values().collect())
}

/// Small files, where two or more fit together, and files with deleted rows.
pub fn compaction(mut files: Bin, sizes: Sizes) -> Vec<Bin> {
    files.retain(|file| file.size < sizes.small || file.deleted.is_some());
    let mut bins = pack(files, sizes.largest);
    bins.retain(|bin| bin.len() > 1 || bin.iter().any(|file| file.deleted.is_some()));
    bins
}

pub fn pack(mut files: Bin, largest: u64) -> Vec<Bin> {
    files.sort_by_key(|file| file.size);
    let (mut bins, mut size) = (Vec::<Bin>::new(), 0u64);
    for file in files {
        size = size.saturating_add(file.size);
        match bins.last_mut() {
            Some(bin) if size <= largest => bin.push(file),
            _ => {
                size = file.size;
                bins.push(vec![file]);
            }
        }
    }
    // Rows that arrived together stay together, which keeps row-group statistics useful.
    bins.iter_mut().for_each(|bin| bin.sort_by_key(|file| file.id));
    bins
}

/// Files not yet clustered, with the small cubes and the files with deleted rows among those that
/// are. Cubes of other columns are left alone unless `full`.
pub fn clustering(files: Bin, adds: &[Add], columns: &str, full: bool, sizes: Sizes) -> Vec<Bin> {
    let tag = |file: &DataFile, name: &str| {
        let add = adds.get(file.id as usize).filter(|add| add.clustering_provider.is_some())?;
        add.tags.as_ref()?.get(name)?.as_deref()
    };
    let mut cube_sizes = IndexMap::<_, u64>::new();
    files.iter().for_each(|file| *cube_sizes.entry(tag(file, CUBE)).or_default() += file.size);
    let is_wanted = |file: &DataFile| match tag(file, CUBE_COLUMNS) {
        Some(theirs) if theirs != columns => full,
        Some(_) => {
            file.deleted.is_some()
                || cube_sizes.get(&tag(file, CUBE)).is_some_and(|&size| size < sizes.small)
        }
        None => true,
    };
    let bin: Bin = files.iter().filter(|file| is_wanted(file)).cloned().collect();
    let is_settled =
        |file: &DataFile| tag(file, CUBE_COLUMNS) == Some(columns) && file.deleted.is_none();
    let cubes: HashSet<_> = bin.iter().map(|file| tag(file, CUBE)).collect();
    if cubes.len() <= 1 && bin.iter().all(is_settled) { Vec::new() } else { vec![bin] }
}

pub fn tag_as_cube(added: &mut [Add], columns: &str) {
    let tags = [
        (CUBE, Uuid::new_v4().to_string()),
        (CUBE_COLUMNS, columns.to_owned()),
        ("ZCUBE_ZORDER_CURVE", "zorder".into()),
    ];
    for add in added {
        add.tags = Some(
            tags.iter().map(|(name, value)| (name.to_string(), Some(value.clone()))).collect(),
        );
        add.clustering_provider = Some("liquid".into());
    }
}

/// The files that hold something which the table no longer shows.
pub async fn outdated(files: Bin, job: &Job<'_>) -> Result<Bin> {
    let (shape, mut outdated) = (job.shape.with_row_ids(&job.metadata)?, Bin::new());
    let opening = Opening {
        time_zone: job.cx.options.time_zone,
        field_names: shape.field_names.clone(),
        page_index: false,
        immutable: None,
    };
    for file in files {
        let open = ParquetFile::open(
            job.log.location().store().clone(),
            file.path.clone(),
            file.size,
            opening.clone(),
        );
        if file.deleted.is_some() || !open.await?.footer.is_within(shape.physical.fields()) {
            outdated.push(file);
        }
    }
    Ok(outdated)
}
