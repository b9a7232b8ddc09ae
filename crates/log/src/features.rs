//! Every table feature that we know, as data: which protocol versions carry it, what turns it on,
//! and whether we can read and write a table that has it.
//!
//! A protocol *supports* a feature by listing it, or by a version number that implies it. The
//! feature is *active* once the metadata uses it too. Many ask nothing of us until then.

use arrow::datatypes::{DataType, Field, Schema};

use crate::properties::{self, Configuration};
use crate::schema::{self, TIMESTAMP_NTZ};

/// The protocol versions that list their features by name.
pub(crate) const LISTING_READER: i32 = 3;
pub(crate) const LISTING_WRITER: i32 = 7;

pub(crate) struct Feature {
    pub name: &'static str,
    /// The first reader version that carries it: 1 if readers need not care.
    pub reader: i32,
    /// The first writer version that carries it.
    pub writer: i32,
    /// Metadata that shows any of these needs the feature in its protocol.
    pub enabled_by: &'static [Sign],
    pub reads: Support,
    pub writes: Support,
}

/// Something in a table's metadata.
pub(crate) enum Sign {
    /// This property is true.
    Flag(&'static str),
    /// This property is set, and not to this value.
    NotDefault(&'static str, &'static str),
    /// A property's name starts with this.
    Property(&'static str),
    /// A key in some field's metadata starts with this.
    FieldKey(&'static str),
    Type(DataType),
    NotNull,
}

pub(crate) enum Support {
    Yes,
    /// Only while nothing in the metadata enables the feature.
    Inactive,
    /// Only while the metadata lacks this sign.
    Without(Sign),
    No,
}

use Sign::*;
use Support::*;

const fn writer(
    name: &'static str,
    writer: i32,
    enabled_by: &'static [Sign],
    writes: Support,
) -> Feature {
    Feature { name, reader: 1, writer, enabled_by, reads: Yes, writes }
}

const fn reader(
    name: &'static str,
    enabled_by: &'static [Sign],
    reads: Support,
    writes: Support,
) -> Feature {
    Feature { name, reader: LISTING_READER, writer: LISTING_WRITER, enabled_by, reads, writes }
}

#[rustfmt::skip]
pub(crate) static FEATURES: &[Feature] = &[
    writer("appendOnly", 2, &[Flag("delta.appendOnly")], Yes),
    writer("invariants", 2, &[NotNull, FieldKey("delta.invariants")], Without(FieldKey("delta.invariants"))),
    writer("checkConstraints", 3, &[Property("delta.constraints.")], Inactive),
    writer("changeDataFeed", 4, &[Flag("delta.enableChangeDataFeed"), Flag("delta.enableChangeDataCapture")], Inactive),
    writer("generatedColumns", 4, &[FieldKey("delta.generationExpression")], Inactive),
    Feature { name: "columnMapping", reader: 2, writer: 5, enabled_by: &[NotDefault("delta.columnMapping.mode", "none")], reads: Inactive, writes: Inactive },
    writer("identityColumns", 6, &[FieldKey("delta.identity.")], Inactive),
    writer("allowColumnDefaults", 7, &[FieldKey("CURRENT_DEFAULT")], Inactive),
    writer("checkpointProtection", 7, &[], No),
    writer("clustering", 7, &[], No),
    writer("domainMetadata", 7, &[], Yes),
    writer("icebergCompatV1", 7, &[Flag("delta.enableIcebergCompatV1")], Inactive),
    writer("icebergCompatV2", 7, &[Flag("delta.enableIcebergCompatV2")], Inactive),
    writer("icebergCompatV3", 7, &[Flag("delta.enableIcebergCompatV3")], Inactive),
    writer("inCommitTimestamp", 7, &[Flag("delta.enableInCommitTimestamps")], Inactive),
    writer("materializePartitionColumns", 7, &[Flag("delta.enableMaterializePartitionColumnsFeature")], No),
    writer("rowTracking", 7, &[Flag("delta.enableRowTracking")], No),
    reader("catalogManaged", &[], No, No),
    reader("deletionVectors", &[Flag("delta.enableDeletionVectors")], No, No),
    reader("timestampNtz", &[Type(TIMESTAMP_NTZ)], Yes, Yes),
    reader("typeWidening", &[Flag("delta.enableTypeWidening")], No, No),
    reader("v2Checkpoint", &[NotDefault("delta.checkpointPolicy", "classic")], No, No),
    reader("vacuumProtocolCheck", &[], Yes, Yes),
    reader("variantShredding", &[Flag("delta.enableVariantShredding")], No, No),
    reader("variantType", &[], No, No),
];

pub(crate) fn find(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.name.eq_ignore_ascii_case(name))
}

/// The parts of a table's metadata that show which features it uses.
#[derive(Clone, Copy)]
pub(crate) struct Usage<'a> {
    pub configuration: &'a Configuration,
    pub schema: &'a Schema,
}

impl Usage<'_> {
    pub fn enables(self, feature: &Feature) -> bool {
        feature.enabled_by.iter().any(|sign| self.shows(sign))
    }

    pub fn can_read(self, feature: &Feature) -> bool {
        self.allows(feature, &feature.reads)
    }

    pub fn can_write(self, feature: &Feature) -> bool {
        self.allows(feature, &feature.writes)
    }

    fn allows(self, feature: &Feature, support: &Support) -> bool {
        match support {
            Yes => true,
            Inactive => !self.enables(feature),
            Without(sign) => !self.shows(sign),
            No => false,
        }
    }

    fn shows(self, sign: &Sign) -> bool {
        let Self { configuration, schema } = self;
        match sign {
            Flag(name) => properties::is_on(configuration, name),
            NotDefault(name, default) => {
                configuration.get(*name).is_some_and(|value| !value.eq_ignore_ascii_case(default))
            }
            Property(prefix) => {
                configuration.keys().any(|name| name.to_lowercase().starts_with(prefix))
            }
            FieldKey(prefix) => schema::any_field(schema.fields(), |field| {
                schema::field_metadata(field).keys().any(|key| key.starts_with(prefix))
            }),
            Type(wanted) => schema::any_field(schema.fields(), |field| field.data_type() == wanted),
            NotNull => schema.fields().iter().any(|field| has_not_null(field)),
        }
    }
}

fn has_not_null(field: &Field) -> bool {
    !field.is_nullable()
        || matches!(field.data_type(), DataType::Struct(fields) if fields.iter().any(|f| has_not_null(f)))
}
