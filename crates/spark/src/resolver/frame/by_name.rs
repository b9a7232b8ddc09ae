//! `unionByName` and `to(schema)`, which match columns and nested fields by name.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use bayou_types::{Name, same_name};
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::projected;
use crate::functions::fields_by_name;
use crate::plan::Query;
use crate::resolver::Lowering;
use crate::resolver::context::Environment;
use crate::resolver::scope::{Column, Relation};
use crate::resolver::star::Item;
use crate::types::{self, Typed};
use crate::{Error, Result};

impl Lowering<'_> {
    pub fn union_by_name(
        &mut self,
        inputs: &[&Query],
        allow_missing: bool,
        environment: Environment,
    ) -> Result<Relation> {
        let inputs = inputs.iter().map(|input| self.query(input, environment));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let mut shapes = inputs.iter().map(shape_of);
        let first = shapes.next().unwrap_or_else(|| Ok(Fields::empty()))?;
        let shape = shapes.try_fold(first, |all, next| merged(&all, &next?, allow_missing))?;
        let arranged = inputs.into_iter().map(|input| arranged(input, &shape));
        self.union(arranged.collect::<Result<_>>()?)
    }

    pub(super) fn conform(&self, input: Relation, schema: &Schema) -> Result<Relation> {
        let items = schema.fields().iter().map(|field| {
            let (name, plain) = (Name::simple(field.name()), types::plain(field.data_type()));
            let source = input.scope.find(&name)?.map(|found| found.column);
            let value = match source {
                Some(column) => self.conformed(column, field)?,
                None if field.is_nullable() => Typed::literal(ScalarValue::try_from(&plain)?),
                None => return Err(input.scope.unresolved(&name)),
            };
            let mut metadata = source.map(|it| it.field().metadata().clone()).unwrap_or_default();
            metadata.extend(field.metadata().clone());
            let shown = Some(Arc::new(Field::clone(field).with_metadata(metadata)));
            Ok(Item { column: Column { shown, ..Column::holding(field.name(), &value) }, value })
        });
        projected(items.collect::<Result<_>>()?, input)
    }

    fn conformed(&self, column: &Column, wanted: &Field) -> Result<Typed> {
        check_nullability(Some(&column.field()), wanted)?;
        let value = fields_by_name(column.typed(), &types::plain(wanted.data_type()))?;
        types::store(value, wanted, types::StoreRules::Insert, self.settings).map_err(|_| {
            let [own, other] = [&column.data_type, wanted.data_type()].map(types::sql_name);
            let message = format!("`{}` is {own}, but {other} is wanted. Cast it.", column.name);
            Error::new("INVALID_COLUMN_OR_FIELD_DATA_TYPE", message)
        })
    }
}

/// Refuses a schema that would call a value NOT NULL when it may be NULL, or is not there.
fn check_nullability(own: Option<&Field>, wanted: &Field) -> Result<()> {
    if !wanted.is_nullable() && own.is_none_or(Field::is_nullable) {
        let message = format!("`{}` may be NULL, and the schema forbids that.", wanted.name());
        return Err(Error::new("NULLABLE_COLUMN_OR_FIELD", message));
    }
    match (own.map(Field::data_type), wanted.data_type()) {
        (Some(DataType::Struct(own)), DataType::Struct(wanted)) => {
            wanted.iter().try_for_each(|field| check_nullability(named(own, field), field))
        }
        (Some(DataType::List(own)), DataType::List(wanted))
        | (Some(DataType::Map(own, _)), DataType::Map(wanted, _)) => {
            check_nullability(Some(own), wanted)
        }
        _ => Ok(()),
    }
}

fn named<'a>(fields: &'a Fields, like: &Field) -> Option<&'a Field> {
    fields.iter().find(|field| same_name(field.name(), like.name())).map(Arc::as_ref)
}

fn shape_of(input: &Relation) -> Result<Fields> {
    if let Some(twice) = input.scope.visible().duplicates_by(|it| it.name.to_lowercase()).next() {
        let message = format!("unionByName cannot match two columns named `{}`.", twice.name);
        return Err(Error::new("COLUMN_ALREADY_EXISTS", message));
    }
    Ok(input.scope.visible().map(|it| Field::new(&it.name, it.data_type.clone(), true)).collect())
}

/// The first's fields and then the second's others. Leaves are left for the union to widen.
fn merged(first: &Fields, second: &Fields, allow_missing: bool) -> Result<Fields> {
    let extra = second.iter().filter(|field| named(first, field).is_none()).collect_vec();
    let absent = first.iter().find(|field| named(second, field).is_none());
    if let Some(field) = absent.or(extra.first().copied()).filter(|_| !allow_missing) {
        let class =
            absent.map_or("NUM_COLUMNS_MISMATCH", |_| "UNRESOLVED_COLUMN_AMONG_FIELD_NAMES");
        let message = format!(
            "Only one side of unionByName has `{}`. allowMissingColumns=True fills it with NULL.",
            field.name()
        );
        return Err(Error::new(class, message));
    }
    let shared = first.iter().map(|field| {
        let Some(other) = named(second, field) else { return Ok(Field::clone(field)) };
        let data_type = merged_type(field.data_type(), other.data_type(), allow_missing)?;
        Ok(Field::clone(field).with_data_type(data_type))
    });
    shared.chain(extra.into_iter().map(|field| Ok(Field::clone(field)))).collect()
}

fn merged_type(first: &DataType, second: &DataType, allow_missing: bool) -> Result<DataType> {
    Ok(match (first, second) {
        _ if first == second => first.clone(),
        (DataType::Null, _) => second.clone(),
        (DataType::Struct(a), DataType::Struct(b)) => {
            DataType::Struct(merged(a, b, allow_missing)?)
        }
        (DataType::List(a), DataType::List(b)) => {
            types::array(merged_type(a.data_type(), b.data_type(), allow_missing)?)
        }
        _ => match (types::map_parts(first), types::map_parts(second)) {
            (Some(a), Some(b)) => types::map(
                merged_type(a.0, b.0, allow_missing)?,
                merged_type(a.1, b.1, allow_missing)?,
            ),
            _ => first.clone(),
        },
    })
}

fn arranged(input: Relation, shape: &Fields) -> Result<Relation> {
    let items = shape.iter().map(|field| {
        let own = input.scope.visible().find(|column| same_name(&column.name, field.name()));
        let value = own.map_or(Typed::literal(ScalarValue::Null), Column::typed);
        let value = fields_by_name(value, field.data_type())?;
        Ok(match own.filter(|own| own.expr() == value.expr) {
            Some(own) => Item::passing(own),
            None => Item::new(field.name(), value),
        })
    });
    projected(items.collect::<Result<_>>()?, input)
}
