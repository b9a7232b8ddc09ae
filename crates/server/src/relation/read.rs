//! `spark.read` and `spark.table`.

use std::collections::HashMap;

use bayou_spark::parse_name;
use bayou_spark::plan::{AsOf, Expr, Node, Properties, Read, ReadOptions};
use bayou_storage::Location;
use bayou_types::Name;
use bayou_types::schema::plain_schema;
use itertools::Itertools;

use crate::error::required;
use crate::proto::read::{DataSource, ReadType};
use crate::translate::Translator;
use crate::{Error, Result, proto, types};

impl Translator<'_> {
    pub fn read(&self, read: &proto::Read) -> Result<Node> {
        let (name, mut options) = match required(&read.read_type, "source")? {
            ReadType::NamedTable(table) => {
                (parse_name(&table.unparsed_identifier)?, properties(&table.options).into())
            }
            ReadType::DataSource(source) => self.by_format(source)?,
        };
        options.is_stream = read.is_streaming;
        let as_of = as_of(&mut options.given)?.map(Box::new);
        Ok(Node::Read(Read { name, as_of, options }))
    }

    pub fn format_of(&self, source: &DataSource) -> String {
        (source.format.clone().filter(|format| !format.is_empty()))
            .or_else(|| self.session().setting("spark.sql.sources.default"))
            .unwrap_or_default()
            .to_lowercase()
    }

    fn by_format(&self, source: &DataSource) -> Result<(Name, ReadOptions)> {
        let (format, mut options) = (self.format_of(source), properties(&source.options));
        let path = take(&mut options, "path");
        let (mut first, more) = match (&path, source.paths.split_first()) {
            (Some(path), None) => (Some(path.as_str()), &[][..]),
            (None, Some((first, more))) => (Some(first.as_str()), more),
            (Some(_), Some(_)) => return Err(two_paths("load")),
            (None, None) => (None, &[][..]),
        };
        let schema = source.schema.as_deref().filter(|schema| !schema.is_empty());

        if format == "delta" {
            check_delta(schema, more)?;
            if let Some((table, version)) = first.and_then(version_suffix) {
                options.push(("versionAsOf".to_owned(), version.to_owned()));
                first = Some(table);
            }
        }
        // Files may hold nulls whatever is declared, so Spark drops NOT NULL here.
        let columns =
            schema.map(types::parse_schema).transpose()?.map(|it| plain_schema(&it).into());
        let name = match first {
            Some(path) => path_name(&format, path)?,
            None => Name(vec![format, String::new()]),
        };
        Ok((name, ReadOptions { columns, more_paths: more.to_vec(), ..options.into() }))
    }
}

/// Delta reads `/data/t@v3` as version 3 of `/data/t`, unless a folder has that very name.
fn version_suffix(path: &str) -> Option<(&str, &str)> {
    let (table, version) = path.rsplit_once("@v")?;
    let is_folder = Location::parse(path).ok()?.local_path().is_some_and(|path| path.exists());
    (version.parse::<u64>().is_ok() && !is_folder).then_some((table, version))
}

fn check_delta(schema: Option<&str>, more_paths: &[String]) -> Result<()> {
    if schema.is_some() {
        let message = "A Delta table's log has its columns. Leave the schema out.";
        return Err(Error::invalid("DELTA_UNSUPPORTED_SCHEMA_DURING_READ", message));
    }
    if !more_paths.is_empty() {
        let message = "A Delta table has one path. Load each table, and unite the DataFrames.";
        return Err(Error::invalid("DELTA_MULTIPLE_LOAD_PATHS", message));
    }
    Ok(())
}

fn as_of(options: &mut Properties) -> Result<Option<AsOf>> {
    match (take(options, "versionAsOf"), take(options, "timestampAsOf")) {
        (None, None) => Ok(None),
        (None, Some(moment)) => Ok(Some(AsOf::Timestamp(Expr::string(moment)))),
        (Some(text), None) => text.trim().parse().map(|n| Some(AsOf::Version(n))).map_err(|_| {
            let message = format!("The option versionAsOf takes a whole number, not {text:?}.");
            Error::invalid("INVALID_OPTIONS.INVALID_VALUE", message)
        }),
        (Some(_), Some(_)) => {
            let message = "versionAsOf and timestampAsOf both choose a version. Give one of them.";
            Err(Error::invalid("INVALID_TIME_TRAVEL_SPEC", message))
        }
    }
}

/// The name ``format.`path` ``. The path is made absolute, so no table's name can shadow it.
pub fn path_name(format: &str, path: &str) -> Result<Name> {
    Ok(Name(vec![format.to_owned(), Location::parse(path)?.to_string()]))
}

pub fn two_paths(call: &str) -> crate::Error {
    let message = format!("Both {call} and the option path name a place. Give one of them.");
    Error::invalid("DUPLICATE_CLAUSES", message)
}

/// Sorted, so that equal maps give equal plans.
pub fn properties(map: &HashMap<String, String>) -> Properties {
    map.clone().into_iter().sorted().collect()
}

pub fn take(options: &mut Properties, name: &str) -> Option<String> {
    options.extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name)).last().map(|(_, it)| it)
}
