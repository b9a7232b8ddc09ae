//! The options of a Delta source, and which of a commit's files they let into the stream.

use bayou_log::{Action, Commit};
use bayou_spark::options::OptionSet;
use bayou_storage::Location;
use bayou_table::{Bound, CommandContext};
use regex::Regex;

use crate::limits::FILES_PER_TRIGGER;
use crate::stream::Budget;
use crate::{Error, Result};

/// Options of Delta's that change what a stream gives, and that we lack.
const LACKING: [&str; 7] = [
    "schemaTrackingLocation",
    "schemaLocation",
    "endingVersion",
    "endingTimestamp",
    "withEventTimeOrder",
    "ignoreMissingFiles",
    "ignoreCorruptFiles",
];

pub enum Start {
    Snapshot,
    Latest,
    At(Bound),
}

pub struct DeltaOptions {
    pub start: Start,
    pub budget: Budget,
    pub is_feed: bool,
    pub fails_on_loss: bool,
    skips_changes: bool,
    ignores_changes: bool,
    ignores_deletes: bool,
    excluded: Option<Regex>,
}

impl DeltaOptions {
    pub fn new(mut options: OptionSet, cx: CommandContext<'_>) -> Result<Self> {
        let version = |text: &str| match text.parse() {
            Ok(version @ 0..) => Some(Start::At(Bound::Version(version))),
            _ => text.eq_ignore_ascii_case("latest").then_some(Start::Latest),
        };
        let by_version = options.parsed("startingVersion", "a version or latest", version)?;
        let start = match (
            by_version,
            crate::delta::moment(&mut options, "startingTimestamp", cx)?.map(Bound::Timestamp),
        ) {
            (Some(_), Some(_)) => {
                let message = "Give either startingVersion or startingTimestamp, not both.";
                return Err(Error::invalid(
                    "DELTA_STARTING_VERSION_AND_TIMESTAMP_BOTH_SET",
                    message,
                ));
            }
            (by_version, by_time) => {
                by_version.or(by_time.map(Start::At)).unwrap_or(Start::Snapshot)
            }
        };
        let mut is_set = |name| Ok::<_, Error>(options.flag(name)? == Some(true));
        let this = Self {
            start,
            is_feed: is_set("readChangeFeed")? | is_set("readChangeData")?,
            skips_changes: is_set("skipChangeCommits")?,
            ignores_changes: is_set("ignoreChanges")? | is_set("ignoreFileDeletion")?,
            ignores_deletes: is_set("ignoreDeletes")?,
            fails_on_loss: options.flag("failOnDataLoss")?.unwrap_or(true),
            budget: Budget::take(&mut options, FILES_PER_TRIGGER)?,
            excluded: options.parsed("excludeRegex", "a pattern", |it| Regex::new(it).ok())?,
        };
        options.refuse_only(&LACKING).map(|()| this)
    }

    pub fn excludes(&self, action: &Action) -> bool {
        let pattern = self.excluded.as_ref().zip(action.as_add());
        pattern.is_some_and(|(pattern, file)| pattern.is_match(&file.path))
    }

    /// The actions that give the stream rows, in pieces between which a batch may end.
    pub fn pieces(&self, commit: &Commit, table: &Location) -> Result<Vec<Vec<Action>>> {
        let is_added = |action: &&Action| action.as_add().is_some_and(|file| file.data_change);
        let mut added = commit.actions.iter().filter(is_added).peekable();
        let mut removed = commit.actions.iter().filter_map(Action::as_remove);
        let removes = removed.any(|file| file.data_change);
        if self.is_feed {
            // The two images of an update belong in one batch.
            if removes || commit.actions.iter().any(|action| matches!(action, Action::Cdc(_))) {
                return Ok(vec![commit.actions.clone()]);
            }
        } else if removes && self.skips_changes {
            return Ok(Vec::new());
        } else if removes && !self.ignores_changes {
            if added.peek().is_some() {
                return Err(unstreamable("DELTA_SOURCE_TABLE_IGNORE_CHANGES", commit, table));
            } else if !self.ignores_deletes {
                return Err(unstreamable("DELTA_SOURCE_IGNORE_DELETE", commit, table));
            }
        }
        Ok(added.map(|action| vec![action.clone()]).collect())
    }
}

fn unstreamable(class: &'static str, commit: &Commit, table: &Location) -> Error {
    let operation = commit.info.as_ref().and_then(|info| info.operation.as_deref());
    let (what, option) = match class {
        "DELTA_SOURCE_IGNORE_DELETE" => ("deleted data", "ignoreDeletes"),
        _ => ("a data update", "skipChangeCommits"),
    };
    let message = format!(
        "Detected {what} ({}) in the source table {table} at version {}, and a stream can only \
         add rows. To pass over such commits, set the option {option} to true. To follow them, \
         use readChangeFeed.",
        operation.unwrap_or("unknown operation"),
        commit.version
    );
    Error::unsupported(class, message)
}
