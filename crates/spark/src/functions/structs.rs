//! Making structs, and reaching into structs, arrays and maps.

use std::sync::Arc;

use arrow::array::StructArray;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, FieldRef, Fields};
use bayou_engine::function::GET_FIELD;
use itertools::Itertools;

use super::call::{Call, Function, MANY};
use super::{arrays, elements, maps};
use crate::recipe::{Builder, Recipe};
use crate::settings::Settings;
use crate::types::kernel::Kernel;
use crate::types::value::Value;
use crate::types::{self, Typed, declared, sql_name};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("struct", 0, MANY, |c| {
        Ok(build((1..).map(|position| format!("col{position}")).zip(c.args).collect(), &c.recipe))
    }),
    ("named_struct", 0, MANY, named_struct),
];

fn named_struct(call: Call) -> Result<Typed> {
    if !call.args.len().is_multiple_of(2) {
        return Err(call.wrong_count("an even number of"));
    }
    let field = |index| match call.constant(index) {
        Ok(Value::Str(name)) => Ok((name.into_owned(), call.arg(index + 1))),
        _ => Err(call.mismatch(
            "CREATE_NAMED_STRUCT_WITHOUT_FOLDABLE_STRING",
            "needs constant strings as names",
        )),
    };
    Ok(build((0..call.args.len()).step_by(2).map(field).collect::<Result<_>>()?, &call.recipe))
}

fn build(fields: Vec<(String, Typed)>, recipe: &Recipe) -> Typed {
    let name = format!("struct_of_{}", fields.iter().map(|(name, _)| name).join("_"));
    let kind = types::structure(fields.iter().map(|(name, value)| (name, value.data_type.clone())));
    let layout = if let Struct(layout) = &kind { layout.clone() } else { Fields::empty() };
    let kernel = Kernel::columns(name, kind, move |batch| {
        let columns = batch.expanded()?;
        Ok(Arc::new(StructArray::try_new_with_length(layout.clone(), columns, None, batch.rows)?))
    });
    kernel.call(fields.into_iter().map(|(_, value)| value).collect(), recipe)
}

/// `value.key` or `value[key]`.
pub fn extract_value(value: Typed, key: Typed, settings: &Settings) -> Result<Typed> {
    let recipe = Builder::Extract.recipe([&value, &key], Some(settings));
    let (whole, key) = (value.declared.clone(), declared::uncollated(key, "a lookup")?);
    // A map's keys may be what is collated.
    let value = match value.data_type {
        Map(..) => declared::uncollated(value, "a lookup")?,
        _ => value,
    };
    let part =
        extract(Call::unchecked("index", vec![value, key.clone()], settings).following(recipe))?;
    Ok(Typed { declared: whole.and_then(|whole| declared::part(&whole, &key)), ..part })
}

fn extract(call: Call) -> Result<Typed> {
    let name = call.constant(1).ok().filter(|_| call.kind(1) == Utf8);
    match (call.kind(0), call.item(0), name) {
        (variant, ..) if types::is_variant(&variant) => Err(not_nested(&variant)),
        (_, Ok(variant), Some(_)) if types::is_variant(&variant) => Err(not_nested(&variant)),
        (Struct(fields), _, Some(name)) => {
            let (index, field) = find_field(&fields, name.str())?;
            let kernel = Kernel::columns(GET_FIELD, field.data_type().clone(), move |batch| {
                let parent = batch.columns.first();
                elements::field(
                    parent.ok_or_else(|| Error::internal("A field has no struct."))?,
                    index,
                )
            });
            Ok(kernel.call(
                call.args.into_iter().take(1).chain([Typed::of(field.name().as_str())]).collect(),
                &call.recipe,
            ))
        }
        (List(_), Ok(Struct(fields)), Some(name)) => {
            let (index, field) = find_field(&fields, name.str())?;
            call.named("get_fields").field_of_each(index, field.data_type().clone())
        }
        (List(_), ..) => arrays::index(call),
        (Map(..), ..) => maps::lookup(call),
        (Struct(_), ..) => Err(Error::new(
            "INVALID_EXTRACT_FIELD_TYPE",
            "A field's name must be a constant string.",
        )),
        (other, ..) => Err(not_nested(&other)),
    }
}

fn not_nested(kind: &DataType) -> Error {
    let message =
        format!("Only a struct, array or map has parts to extract, not {}.", sql_name(kind));
    Error::new("INVALID_EXTRACT_BASE_FIELD_TYPE", message)
}

pub fn find_field<'f>(fields: &'f Fields, name: &str) -> Result<(usize, &'f FieldRef)> {
    let named =
        fields.iter().enumerate().filter(|(_, f)| f.name().to_lowercase() == name.to_lowercase());
    named.exactly_one().map_err(|mut found| match found.next() {
        Some(_) => Error::new(
            "AMBIGUOUS_REFERENCE_TO_FIELDS",
            format!("Several fields are named `{name}`."),
        ),
        None => {
            let known = fields.iter().map(|field| field.name()).join("`, `");
            Error::new("FIELD_NOT_FOUND", format!("There is no field `{name}` among `{known}`."))
        }
    })
}
