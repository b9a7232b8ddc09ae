//! What a table demands of its readers and writers, and the least that new metadata must demand.

use std::collections::BTreeSet;

use arrow::datatypes::Schema;
use bayou_storage::Location;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::features::{self, FEATURES, Feature, LISTING_READER, LISTING_WRITER, Usage};
use crate::properties::{self, Configuration, FEATURE_PREFIX};
use crate::{Error, Metadata, Result};

type Names<'a> = BTreeSet<&'a str>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

impl Protocol {
    /// A protocol of version numbers alone.
    pub fn legacy(reader: i32, writer: i32) -> Self {
        Self {
            min_reader_version: reader,
            min_writer_version: writer,
            reader_features: None,
            writer_features: None,
        }
    }

    /// The features that the table supports: those listed, and those that its versions imply.
    pub(crate) fn features(&self) -> Names<'_> {
        let (reader, writer) = (self.min_reader_version, self.min_writer_version);
        let is_implied =
            |f: &&Feature| writer < LISTING_WRITER && f.writer <= writer && f.reader <= reader;
        let listed = self.reader_features.iter().chain(&self.writer_features).flatten();
        FEATURES
            .iter()
            .filter(is_implied)
            .map(|f| f.name)
            .chain(listed.map(String::as_str))
            .collect()
    }

    /// Whether the table has a feature, under its final name or that of its preview.
    pub fn supports(&self, feature: &str) -> bool {
        has(&self.features(), feature)
    }

    pub(crate) fn check_readable(&self, table: &Location) -> Result<()> {
        if self.min_reader_version > LISTING_READER {
            return Err(self.too_new(table));
        }
        let listed = self.reader_features.iter().flatten().map(String::as_str);
        match lacking(listed, Feature::is_readable) {
            None => Ok(()),
            Some(names) => Err(unreadable(table, &names)),
        }
    }

    pub(crate) fn check_writable(&self, usage: Usage<'_>, table: &Location) -> Result<()> {
        if self.min_writer_version > LISTING_WRITER {
            return Err(self.too_new(table));
        }
        match lacking(self.features(), |feature| usage.can_write(feature)) {
            None => Ok(()),
            Some(names) => Err(Error::unsupported(
                "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE",
                format!(
                    "Writing to the table at {table} needs table features that bayou lacks: \
                     {names}. It can still be read."
                ),
            )),
        }
    }

    fn too_new(&self, table: &Location) -> Error {
        let (reader, writer) = (self.min_reader_version, self.min_writer_version);
        Error::unsupported(
            "DELTA_INVALID_PROTOCOL_VERSION",
            format!(
                "The table at {table} needs reader version {reader} and writer version {writer}, \
                 but bayou knows only {LISTING_READER} and {LISTING_WRITER}."
            ),
        )
    }

    /// The protocol that `metadata` needs, never less than this one. The properties that ask for
    /// versions and features become the protocol, and leave the metadata.
    pub(crate) fn for_metadata(&self, metadata: &mut Metadata, is_new: bool) -> Result<Self> {
        let versions = take_versions(&mut metadata.configuration, (!is_new).then_some(self));
        let requested = take_features(&mut metadata.configuration)?;
        if requested.contains("clustering") && !self.supports("clustering") {
            return Err(clustering_by_property(is_new));
        }
        let asked = self.with_features(versions.features().into_iter().chain(requested));
        let schema = metadata.schema()?;
        let usage = Usage { configuration: &metadata.configuration, schema: &schema };
        let present = asked.features();
        let missing = FEATURES.iter().filter(|f| usage.enables(f) && !has(&present, f.name));
        let missing: Names = missing.map(|feature| feature.name).collect();
        if let Some(names) = lacking(&present | &missing, |feature| usage.can_write(feature)) {
            return Err(Error::unsupported(
                "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE",
                format!(
                    "This schema or these properties need table features that bayou lacks: \
                     {names}. Leave them out."
                ),
            ));
        }
        check_automatic(&missing, is_new)?;
        Ok(asked.with_features(missing))
    }

    /// The least protocol that covers both.
    pub(crate) fn merged(&self, other: &Self, table: &Location) -> Result<Self> {
        other.check_readable(table)?;
        let usage = Usage { configuration: &Configuration::new(), schema: &Schema::empty() };
        other.check_writable(usage, table)?;
        Ok(self.with_features(other.features()))
    }

    /// This protocol with more features, and with those that they require.
    pub(crate) fn with_features<'a>(&'a self, more: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut names, mut pending) = (self.features(), Vec::from_iter(more));
        while let Some(name) = pending.pop() {
            if names.insert(name) {
                pending.extend(features::find(name).into_iter().flat_map(|f| f.requires));
            }
        }
        if names == self.features() { self.clone() } else { Self::least(&names) }
    }

    pub(crate) fn without_feature(&self, name: &str) -> Self {
        let mut names = self.features();
        names.remove(name);
        Self::least(&names)
    }

    /// Plain version numbers if some imply exactly these features, and otherwise lists.
    fn least(names: &Names<'_>) -> Self {
        let features = || names.iter().filter_map(|name| features::find(name));
        let reader = features().map(|f| f.reader).fold(1, i32::max);
        let writer = features().map(|f| f.writer).fold(1, i32::max);
        let legacy = Self::legacy(reader, writer);
        if writer < LISTING_WRITER && legacy.features() == *names {
            return legacy;
        }
        let for_readers = features().filter(|f| f.reader > 1).map(|f| f.name.to_owned());
        Self {
            min_reader_version: reader,
            min_writer_version: LISTING_WRITER,
            reader_features: (reader == LISTING_READER).then(|| for_readers.collect()),
            writer_features: Some(features().map(|f| f.name.to_owned()).collect()),
        }
    }
}

fn has(names: &Names<'_>, feature: &str) -> bool {
    names.iter().any(|name| *name == feature || name.strip_suffix("-preview") == Some(feature))
}

/// Most features come with the first metadata that uses them. Delta wants two to be asked for.
fn check_automatic(missing: &Names<'_>, is_new: bool) -> Result<()> {
    let (class, name) = if missing.contains("allowColumnDefaults") {
        ("WRONG_COLUMN_DEFAULTS_FOR_DELTA_FEATURE_NOT_ENABLED", "allowColumnDefaults")
    } else if missing.contains("timestampNtz") && !is_new {
        ("DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT", "timestampNtz")
    } else {
        return Ok(());
    };
    let message = format!(
        "The new schema needs the table feature {name}, which older engines lack. Ask for it with \
         TBLPROPERTIES ('{FEATURE_PREFIX}{name}' = 'supported')."
    );
    Err(Error::invalid(class, message))
}

fn clustering_by_property(is_new: bool) -> Error {
    let verb = if is_new { "CREATE" } else { "ALTER" };
    Error::invalid(
        format!("DELTA_{verb}_TABLE_SET_CLUSTERING_TABLE_FEATURE_NOT_ALLOWED"),
        format!("A property cannot turn clustering on. Use {verb} TABLE ... CLUSTER BY."),
    )
}

/// The names that are unknown or fail `is_handled`, as a list for a message.
fn lacking<'a>(
    names: impl IntoIterator<Item = &'a str>,
    is_handled: impl Fn(&Feature) -> bool,
) -> Option<String> {
    let lacking: Names =
        names.into_iter().filter(|name| !features::find(name).is_some_and(&is_handled)).collect();
    (!lacking.is_empty()).then(|| lacking.iter().join(", "))
}

pub(crate) fn unreadable(table: &Location, features: &str) -> Error {
    Error::unsupported(
        "DELTA_UNSUPPORTED_FEATURES_FOR_READ",
        format!(
            "Reading the table at {table} needs table features that bayou lacks: {features}. Use \
             another engine, or drop those features with one."
        ),
    )
}

fn take_versions(configuration: &mut Configuration, current: Option<&Protocol>) -> Protocol {
    let ignores_defaults = properties::is_on(configuration, "delta.ignoreProtocolDefaults");
    configuration.remove("delta.ignoreProtocolDefaults");
    let new = Protocol::legacy(1, if ignores_defaults { 1 } else { 2 });
    let base = current.unwrap_or(&new);
    let mut take = |name| configuration.remove(name).and_then(|version| version.parse().ok());
    Protocol::legacy(
        take("delta.minReaderVersion").unwrap_or(base.min_reader_version),
        take("delta.minWriterVersion").unwrap_or(base.min_writer_version),
    )
}

fn take_features(configuration: &mut Configuration) -> Result<Names<'static>> {
    let requests = configuration.extract_if(.., |name, _| name.starts_with(FEATURE_PREFIX));
    requests.map(|(property, status)| requested_feature(&property, &status)).collect()
}

fn requested_feature(property: &str, status: &str) -> Result<&'static str> {
    if !["supported", "enabled"].contains(&status.to_lowercase().as_str()) {
        return Err(Error::invalid(
            "DELTA_UNSUPPORTED_FEATURE_STATUS",
            format!("{property} is '{status}', but can only be 'supported'."),
        ));
    }
    let feature = property.strip_prefix(FEATURE_PREFIX).and_then(features::find);
    feature.map(|feature| feature.name).ok_or_else(|| {
        Error::unsupported(
            "DELTA_UNSUPPORTED_FEATURES_IN_CONFIG",
            format!(
                "{property} names a table feature that bayou does not know. Check the spelling."
            ),
        )
    })
}
