//! Every table feature that we know, as data: which protocol versions carry it, what turns it on,
//! and whether we can read and write a table that has it.
//!
//! A protocol *supports* a feature by listing it, or by a version number that implies it. The
//! feature is *active* once the metadata uses it too. Many ask nothing of us until then.

use Sign::*;
use Support::*;
use arrow::datatypes::{DataType, Field, Schema};
use bayou_types::schema::{self, TIMESTAMP_NTZ};

use crate::properties::{self, Configuration};
use crate::schema::any_field;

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
    /// The features that come with it.
    pub requires: &'static [&'static str],
    pub support: Support,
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
    Variant,
    NotNull,
}

/// What we can do with a table that has a feature.
pub(crate) enum Support {
    Full,
    /// Read it always, and write it while nothing in the metadata enables the feature.
    WhileInactive,
    ReadOnly,
    Nothing,
}

const fn writer(
    name: &'static str,
    writer: i32,
    enabled_by: &'static [Sign],
    support: Support,
) -> Feature {
    Feature { name, reader: 1, writer, enabled_by, requires: &[], support }
}

const fn reader(name: &'static str, enabled_by: &'static [Sign], support: Support) -> Feature {
    Feature { reader: LISTING_READER, ..writer(name, LISTING_WRITER, enabled_by, support) }
}

#[rustfmt::skip]
pub(crate) static FEATURES: &[Feature] = &[
    writer("appendOnly", 2, &[Flag("delta.appendOnly")], Full),
    writer("invariants", 2, &[NotNull, FieldKey("delta.invariants")], Full),
    writer("checkConstraints", 3, &[Property(properties::CONSTRAINT_PREFIX)], Full),
    writer("changeDataFeed", 4, &[Flag("delta.enableChangeDataFeed"), Flag("delta.enableChangeDataCapture")], Full),
    writer("generatedColumns", 4, &[FieldKey("delta.generationExpression")], Full),
    Feature { reader: 2, ..writer("columnMapping", 5, &[NotDefault("delta.columnMapping.mode", "none")], Full) },
    writer("identityColumns", 6, &[FieldKey("delta.identity.")], Full),
    writer("allowColumnDefaults", 7, &[FieldKey("CURRENT_DEFAULT")], Full),
    writer("checkpointProtection", 7, &[], Full),
    Feature { requires: &["domainMetadata"], ..writer("clustering", 7, &[], Full) },
    writer("collations", 7, &[FieldKey("__COLLATIONS")], ReadOnly),
    writer("domainMetadata", 7, &[], Full),
    Feature { requires: &["columnMapping"], ..writer("icebergCompatV1", 7, &[Flag("delta.enableIcebergCompatV1")], WhileInactive) },
    Feature { requires: &["columnMapping"], ..writer("icebergCompatV2", 7, &[Flag("delta.enableIcebergCompatV2")], WhileInactive) },
    Feature { requires: &["columnMapping", "rowTracking"], ..writer("icebergCompatV3", 7, &[Flag("delta.enableIcebergCompatV3")], WhileInactive) },
    writer("inCommitTimestamp", 7, &[Flag("delta.enableInCommitTimestamps")], Full),
    writer("materializePartitionColumns", 7, &[Flag("delta.enableMaterializePartitionColumnsFeature")], ReadOnly),
    Feature { requires: &["domainMetadata"], ..writer("rowTracking", 7, &[Flag("delta.enableRowTracking")], Full) },
    reader("catalogManaged", &[], Nothing),
    reader("deletionVectors", &[Flag("delta.enableDeletionVectors")], Full),
    reader("timestampNtz", &[Type(TIMESTAMP_NTZ)], Full),
    reader("typeWidening", &[Flag("delta.enableTypeWidening")], Full),
    reader("typeWidening-preview", &[], Full),
    reader("v2Checkpoint", &[NotDefault("delta.checkpointPolicy", "classic")], Full),
    reader("vacuumProtocolCheck", &[], Full),
    reader("variantShredding", &[Flag("delta.enableVariantShredding")], Nothing),
    reader("variantType", &[Variant], Full),
    reader("variantType-preview", &[], Full),
];

impl Feature {
    pub fn is_readable(&self) -> bool {
        !matches!(self.support, Nothing)
    }
}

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

    pub fn can_write(self, feature: &Feature) -> bool {
        match feature.support {
            Full => true,
            WhileInactive => !self.enables(feature),
            ReadOnly | Nothing => false,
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
            FieldKey(prefix) => any_field(schema.fields(), |field| {
                schema::field_metadata(field).keys().any(|key| key.starts_with(prefix))
            }),
            Type(wanted) => any_field(schema.fields(), |field| field.data_type() == wanted),
            Variant => any_field(schema.fields(), |f| schema::is_variant(f.data_type())),
            NotNull => schema.fields().iter().any(|field| has_not_null(field)),
        }
    }
}

fn has_not_null(field: &Field) -> bool {
    !field.is_nullable()
        || schema::struct_fields(field.data_type()).into_iter().flatten().any(|f| has_not_null(f))
}
