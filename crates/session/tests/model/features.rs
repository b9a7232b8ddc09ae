//! The table features that a history runs under, in any combination.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

const FLAGS: [&str; 7] = [
    "'delta.enableDeletionVectors' = 'true'",
    FEED,
    "'delta.enableRowTracking' = 'true'",
    "'delta.enableInCommitTimestamps' = 'true'",
    "'delta.checkpointPolicy' = 'v2'",
    "'delta.checkpoint.writeStatsAsJson' = 'false', 'delta.checkpoint.writeStatsAsStruct' = 'true'",
    WIDENING,
];
const FEED: &str = "'delta.enableChangeDataFeed' = 'true'";
const WIDENING: &str = "'delta.enableTypeWidening' = 'true'";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Flat,
    Partitioned,
    Clustered,
}

#[derive(Clone, Debug)]
pub struct Features {
    pub layout: Layout,
    pub mapping: &'static str,
    /// Whether `twice` is a generated column, and `id` has a constraint.
    pub has_rules: bool,
    flags: Vec<&'static str>,
}

pub fn features() -> impl Strategy<Value = Features> {
    let layout = select(&[Layout::Flat, Layout::Partitioned, Layout::Clustered][..]);
    let flags = prop_oneof![1 => Just(Vec::new()), 3 => subsequence(&FLAGS[..], 0..=FLAGS.len())];
    (layout, select(&["none", "name", "id"][..]), any::<bool>(), flags).prop_map(
        |(layout, mapping, has_rules, flags)| Features { layout, mapping, has_rules, flags },
    )
}

impl Features {
    pub fn has_feed(&self) -> bool {
        self.flags.contains(&FEED)
    }

    pub fn widens(&self) -> bool {
        self.flags.contains(&WIDENING)
    }

    pub fn create(&self) -> String {
        let n = if self.widens() { "INT" } else { "BIGINT" };
        let generated = if self.has_rules { "GENERATED ALWAYS AS (id * 2)" } else { "" };
        let layout = match self.layout {
            Layout::Flat => "",
            Layout::Partitioned => "PARTITIONED BY (p)",
            Layout::Clustered => "CLUSTER BY (id, info.a)",
        };
        let flags: String = self.flags.iter().map(|flag| format!(", {flag}")).collect();
        let constraint = "; ALTER TABLE t ADD CONSTRAINT signed CHECK (id IS NULL OR id >= 0)";
        format!(
            "CREATE TABLE t (id INT, n {n}, x DOUBLE, s STRING, p STRING, \
             info STRUCT<a: INT, b: STRING>, tags ARRAY<INT>, twice INT {generated}) \
             USING delta {layout} TBLPROPERTIES ('delta.checkpointInterval' = '3', \
             'delta.columnMapping.mode' = '{}'{flags}){}",
            self.mapping,
            if self.has_rules { constraint } else { "" }
        )
    }
}
