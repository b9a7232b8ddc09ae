//! What OPTIMIZE says that it did, in the history and in its answer.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Float64, Int64, Utf8};
use arrow::datatypes::Field;
use bayou_log::Add;
use serde_json::{Value, json};

use crate::Result;
use crate::commands::report::{self, field, fields, structure};
use crate::job::{Job, Metrics, total_size};

pub struct Summary<'a> {
    pub added: &'a [Add],
    pub removed: &'a [Add],
    pub considered: usize,
    pub partitions: usize,
    pub bins: usize,
    pub zorder: bool,
}

impl Summary<'_> {
    pub fn metrics(&self) -> Metrics {
        let mut sizes: Vec<_> = self.added.iter().map(|add| add.size).collect();
        sizes.sort_unstable();
        let quartile =
            |n: usize| sizes.get(sizes.len() * n / 4).or(sizes.last()).copied().unwrap_or(0);
        vec![
            ("numRemovedFiles", self.removed.len() as i64),
            ("numRemovedBytes", total_size(self.removed)),
            ("numAddedFiles", self.added.len() as i64),
            ("numAddedBytes", total_size(self.added)),
            ("minFileSize", quartile(0)),
            ("p25FileSize", quartile(1)),
            ("p50FileSize", quartile(2)),
            ("p75FileSize", quartile(3)),
            ("maxFileSize", quartile(4)),
            ("numDeletionVectorsRemoved", self.vectors().count() as i64),
        ]
    }

    fn vectors(&self) -> impl Iterator<Item = &bayou_log::DeletionVector> {
        self.removed.iter().filter_map(|add| add.deletion_vector.as_deref())
    }

    pub fn report(&self, job: &Job<'_>, started: i64) -> Result<RecordBatch> {
        let merged = json!({"num": self.removed.len(), "size": total_size(self.removed)});
        let zorder = json!({
            "strategyName": "all",
            "inputCubeFiles": {"num": 0, "size": 0},
            "inputOtherFiles": merged,
            "inputNumCubes": 0,
            "mergedFiles": merged,
            "numOutputCubes": self.partitions,
        });
        let metrics = json!({
            "numFilesAdded": self.added.len(),
            "numFilesRemoved": self.removed.len(),
            "filesAdded": sizes(self.added),
            "filesRemoved": sizes(self.removed),
            "partitionsOptimized": self.partitions,
            "zOrderStats": self.zorder.then_some(zorder),
            "numBins": self.bins,
            "numBatches": 1,
            "totalConsideredFiles": self.considered,
            "totalFilesSkipped": self.considered - self.removed.len(),
            "preserveInsertionOrder": false,
            "numFilesSkippedToReduceWriteAmplification": 0,
            "numBytesSkippedToReduceWriteAmplification": 0,
            "startTimeMs": started,
            "endTimeMs": job.log.now(),
            "totalClusterParallelism": job.cx.engine.cores(),
            "totalScheduledTasks": 0,
            "deletionVectorStats": {
                "numDeletionVectorsRemoved": self.vectors().count(),
                "numDeletionVectorRowsRemoved": self.vectors().map(|vector| vector.cardinality).sum::<i64>(),
            },
            "numTableColumns": job.shape.plain.fields().len(),
            "numTableColumnsWithStats": job.metadata.indexed_columns()?.len(),
        });
        let row = json!({"path": job.log.location().to_string(), "metrics": metrics});
        report::rows(vec![field("path", Utf8), structure("metrics", metric_fields())], &[row])
    }
}

fn sizes(files: &[Add]) -> Value {
    let sizes = files.iter().map(|add| add.size);
    json!({
        "min": sizes.clone().min(),
        "max": sizes.max(),
        "avg": total_size(files) as f64 / files.len().max(1) as f64,
        "totalFiles": files.len(),
        "totalSize": total_size(files),
    })
}

fn metric_fields() -> Vec<Field> {
    let longs = |names| fields(names, &Int64);
    let structs =
        |names, inner: Vec<Field>| fields(names, &arrow::datatypes::DataType::Struct(inner.into()));
    let sizes = [longs("min max"), fields("avg", &Float64), longs("totalFiles totalSize")];
    let zorder = [
        fields("strategyName", &Utf8),
        structs("inputCubeFiles inputOtherFiles", longs("num size")),
        longs("inputNumCubes"),
        structs("mergedFiles", longs("num size")),
        longs("numOutputCubes mergedNumCubes"),
    ];
    let clustering = [
        structs("inputZCubeFiles inputOtherFiles", longs("numFiles size")),
        longs("inputNumZCubes"),
        structs("mergedFiles", longs("numFiles size")),
        longs("numOutputZCubes"),
    ];
    let parallelism = "maxClusterActiveParallelism minClusterActiveParallelism \
                       maxSessionActiveParallelism minSessionActiveParallelism";
    [
        longs("numFilesAdded numFilesRemoved"),
        structs("filesAdded filesRemoved", sizes.concat()),
        longs("partitionsOptimized"),
        structs("zOrderStats", zorder.concat()),
        structs("clusteringStats", clustering.concat()),
        longs("numBins numBatches totalConsideredFiles totalFilesSkipped"),
        fields("preserveInsertionOrder", &Boolean),
        longs(
            "numFilesSkippedToReduceWriteAmplification numBytesSkippedToReduceWriteAmplification",
        ),
        longs("startTimeMs endTimeMs totalClusterParallelism totalScheduledTasks"),
        structs("autoCompactParallelismStats", longs(parallelism)),
        structs(
            "deletionVectorStats",
            longs("numDeletionVectorsRemoved numDeletionVectorRowsRemoved"),
        ),
        longs("numTableColumns numTableColumnsWithStats"),
    ]
    .concat()
}
