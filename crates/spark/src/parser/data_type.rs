//! Types, and the column definitions made of them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use bayou_types::quote_if_needed;
use bayou_types::schema::METADATA_KEY;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::cursor::Parser;
use crate::Result;
use crate::types::{self, Units};

/// A type as declared. Arrow has no CHAR or VARCHAR, so a type that holds one keeps its text.
pub(super) struct Declared {
    data_type: DataType,
    text_with_lengths: Option<String>,
}

impl Declared {
    fn text(&self) -> String {
        self.text_with_lengths.clone().unwrap_or_else(|| types::name(&self.data_type))
    }
}

impl From<DataType> for Declared {
    fn from(data_type: DataType) -> Self {
        Self { data_type, text_with_lengths: None }
    }
}

struct Member {
    name: String,
    declared: Declared,
    nullable: bool,
    metadata: Map<String, Value>,
}

impl Member {
    /// Only a table's column records CHAR and VARCHAR lengths, those of its nested fields too.
    fn into_field(self, is_column: bool) -> Field {
        let mut metadata = self.metadata;
        if let Some(text) = self.declared.text_with_lengths.filter(|_| is_column) {
            metadata.insert("__CHAR_VARCHAR_TYPE_STRING".into(), text.into());
        }
        let field = Field::new(self.name, self.declared.data_type, self.nullable);
        if metadata.is_empty() {
            return field;
        }
        let json = Value::Object(metadata).to_string();
        field.with_metadata(HashMap::from([(METADATA_KEY.to_owned(), json)]))
    }
}

impl Parser<'_> {
    pub fn data_type(&mut self) -> Result<DataType> {
        Ok(self.declared()?.data_type)
    }

    /// A cast's plain type, with its fields if it is an interval that names them.
    pub fn cast_type(&mut self) -> Result<(DataType, Option<Units>)> {
        if self.at_interval_fields() && self.eat("INTERVAL") {
            return self.units().map(|units| (units.data_type(), Some(units)));
        }
        Ok((types::plain(&self.data_type()?), None))
    }

    pub fn schema(&mut self) -> Result<Vec<Field>> {
        if !self.at("STRUCT <") && !self.at("STRUCT <>") {
            return self.list(|parser| {
                let name = parser.identifier()?;
                parser.eat(":");
                parser.column_named(name)
            });
        }
        self.advance();
        Ok(self.members()?.into_iter().map(|member| member.into_field(true)).collect())
    }

    pub fn column_definition(&mut self) -> Result<Field> {
        let name = self.identifier()?;
        self.column_named(name)
    }

    /// A column's type and options.
    pub fn column_named(&mut self, name: String) -> Result<Field> {
        Ok(self.member_named(name, true)?.into_field(true))
    }

    /// A field that has only a type.
    pub fn column_type(&mut self) -> Result<Field> {
        let (name, declared) = (String::new(), self.declared()?);
        Ok(Member { name, declared, nullable: true, metadata: Map::new() }.into_field(true))
    }

    fn member_named(&mut self, name: String, is_column: bool) -> Result<Member> {
        let (declared, metadata) = (self.declared()?, Map::new());
        let (mut member, mut is_filled) =
            (Member { name, declared, nullable: true, metadata }, false);
        loop {
            self.refuse("A column with", &["PRIMARY KEY", "UNIQUE", "REFERENCES"])?;
            if member.nullable && self.eat("NOT NULL") {
                member.nullable = false;
            } else if !member.metadata.contains_key("comment") && self.eat("COMMENT") {
                member.metadata.insert("comment".into(), self.string()?.into());
            } else if is_column && self.peek().is_any(&["DEFAULT", "GENERATED"]) {
                if std::mem::replace(&mut is_filled, true) {
                    let message = "A column has at most one of DEFAULT and GENERATED";
                    let class = "CREATE_TABLE_COLUMN_DESCRIPTOR_DUPLICATE";
                    return Err(self.error_at(self.peek(), class, message));
                }
                member.metadata.extend(self.column_filler()?);
            } else {
                return Ok(member);
            }
        }
    }

    fn members(&mut self) -> Result<Vec<Member>> {
        if self.eat_any(&["<>", "< >"]) {
            return Ok(Vec::new());
        }
        self.expect("<")?;
        let members = self.list(|parser| {
            let name = parser.identifier()?;
            parser.eat(":");
            parser.member_named(name, false)
        })?;
        self.expect(">")?;
        Ok(members)
    }

    fn declared(&mut self) -> Result<Declared> {
        self.refuse("The type", &["GEOMETRY", "GEOGRAPHY"])?;
        let token = self.peek();
        if !token.is_identifier() {
            return Err(self.expected("a type"));
        }
        let name = self.identifier()?.to_ascii_lowercase();
        let declared = match name.as_str() {
            "array" => self.nested(Self::array_type)?,
            "map" => self.nested(Self::map_type)?,
            "struct" => self.nested(Self::struct_type)?,
            "decimal" | "dec" | "numeric" => self.decimal_type()?.into(),
            "interval" => self.interval_type()?.into(),
            "time" => self.time_type()?.into(),
            "char" | "character" => self.bounded_string("char")?,
            "varchar" => self.bounded_string("varchar")?,
            "timestamp" if self.eat("WITHOUT TIME ZONE") => types::TIMESTAMP_NTZ.into(),
            other => simple_type(other).map(Declared::from).ok_or_else(|| {
                self.error_at(token, "UNSUPPORTED_DATATYPE", &format!("There is no type {other}"))
            })?,
        };
        self.refuse("", &["COLLATE"])?;
        Ok(declared)
    }

    fn array_type(&mut self) -> Result<Declared> {
        self.expect("<")?;
        let item = self.declared()?;
        self.expect(">")?;
        Ok(Declared {
            text_with_lengths: item.text_with_lengths.map(|item| format!("array<{item}>")),
            data_type: types::array(item.data_type),
        })
    }

    fn map_type(&mut self) -> Result<Declared> {
        self.expect("<")?;
        let key = self.declared()?;
        self.expect(",")?;
        let value = self.declared()?;
        self.expect(">")?;
        let has_lengths = key.text_with_lengths.is_some() || value.text_with_lengths.is_some();
        Ok(Declared {
            text_with_lengths: has_lengths.then(|| format!("map<{},{}>", key.text(), value.text())),
            data_type: types::map(key.data_type, value.data_type),
        })
    }

    fn struct_type(&mut self) -> Result<Declared> {
        let members = self.members()?;
        let has_lengths = members.iter().any(|m| m.declared.text_with_lengths.is_some());
        let text = |m: &Member| format!("{}:{}", quote_if_needed(&m.name), m.declared.text());
        let text_with_lengths =
            has_lengths.then(|| format!("struct<{}>", members.iter().map(text).join(",")));
        let fields = members.into_iter().map(|member| Arc::new(member.into_field(false)));
        Ok(Declared { data_type: DataType::Struct(fields.collect()), text_with_lengths })
    }

    fn decimal_type(&mut self) -> Result<DataType> {
        let start = self.peek();
        if !self.eat("(") {
            return Ok(DataType::Decimal128(10, 0));
        }
        let precision: u32 = self.unsigned()?;
        let scale: u32 = self.after(",", Self::unsigned)?.unwrap_or(0);
        self.expect(")")?;
        if precision > 38 {
            let message = "A decimal has at most 38 digits";
            return Err(self.error_at(start, "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", message));
        }
        if precision == 0 || scale > precision {
            let message = "A decimal's precision must be at least 1, and at least its scale";
            return Err(self.error_at(start, "UNSUPPORTED_DATATYPE", message));
        }
        Ok(DataType::Decimal128(precision as u8, scale as i8))
    }

    fn time_type(&mut self) -> Result<DataType> {
        if self.at("(") && self.bracketed(Self::unsigned::<u32>)? != 6 {
            return Err(self.refusal("A TIME whose precision is not 6"));
        }
        self.eat("WITHOUT TIME ZONE");
        Ok(types::TIME)
    }

    fn bounded_string(&mut self, name: &str) -> Result<Declared> {
        if !self.at("(") {
            let message = format!("This type needs a length, as in {name}(10)");
            return Err(self.error_at(self.peek(), "DATATYPE_MISSING_SIZE", &message));
        }
        let length: i32 = self.bracketed(Self::unsigned)?;
        Ok(Declared {
            data_type: DataType::Utf8,
            text_with_lengths: Some(format!("{name}({length})")),
        })
    }
}

fn simple_type(name: &str) -> Option<DataType> {
    Some(match name {
        "boolean" => DataType::Boolean,
        "tinyint" | "byte" => DataType::Int8,
        "smallint" | "short" => DataType::Int16,
        "int" | "integer" => DataType::Int32,
        "bigint" | "long" => DataType::Int64,
        "float" | "real" => DataType::Float32,
        "double" => DataType::Float64,
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" | "timestamp_ltz" => types::timestamp(),
        "timestamp_ntz" => types::TIMESTAMP_NTZ,
        "variant" => types::variant(),
        "void" => DataType::Null,
        _ => return None,
    })
}
