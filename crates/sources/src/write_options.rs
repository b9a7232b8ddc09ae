//! The options of one write, which override the session's settings for it.

use bayou_parquet::Codec;
use bayou_spark::options::OptionSet;
use bayou_spark::plan::{Properties, WriteHints};
use bayou_table::{CommandContext, TableDefinition, TableOptions};

use crate::{Error, Result};

/// Options of Delta's that change what is written, and that we lack.
const LACKING: [&str; 4] =
    ["replaceOn", "replaceUsing", "targetAlias", "useNullIntolerantEqualityWithDPO"];

pub struct WriteOptions {
    table: TableOptions,
    /// Whether the write itself, and not just the session, asks to keep other partitions.
    pub is_dynamic: bool,
    /// For Delta, the `delta.*` properties of a new table. Otherwise, the format's own options.
    pub rest: Properties,
}

impl WriteOptions {
    /// Takes those that every format has.
    pub fn new(
        format: &str,
        given: &[(String, String)],
        hints: &WriteHints,
        cx: CommandContext<'_>,
    ) -> Result<Self> {
        let mut options = OptionSet::new(format, given);
        let mut table = cx.options.clone();
        let modes = [("static", false), ("dynamic", true)];
        let dynamic = options.choice("partitionOverwriteMode", &modes)?;
        table.dynamic_overwrite = dynamic.unwrap_or(table.dynamic_overwrite);
        let rows = options.parsed("maxRecordsPerFile", "a number", |n| n.parse::<i64>().ok())?;
        if let Some(rows) = rows {
            table.max_file_rows = usize::try_from(rows).ok().filter(|rows| *rows > 0);
        }
        (table.partitions, table.loader) = (hints.partitions, hints.loader);
        let mut this = Self { table, is_dynamic: dynamic == Some(true), rest: Vec::new() };
        match format == TableDefinition::DELTA {
            true => this.take_delta(options, cx)?,
            false => this.rest = options.rest(),
        }
        Ok(this)
    }

    fn take_delta(&mut self, mut options: OptionSet, cx: CommandContext<'_>) -> Result<()> {
        let table = &mut self.table;
        table.auto_merge = options.flag("mergeSchema")?.unwrap_or(table.auto_merge);
        table.optimize_write = options.flag("optimizeWrite")?.or(table.optimize_write);
        table.user_metadata = options.text("userMetadata").or(table.user_metadata.take());
        table.app_version = app_version(&mut options)?.or(table.app_version.take());
        if let Some(name) = options.text("compression") {
            table.codec = Codec::parse(&name)?;
        }
        table.overwrite_schema = options.flag("overwriteSchema")?.unwrap_or(false);
        table.replace_where = options.text("replaceWhere");
        table.replace_where.as_deref().map(|text| cx.parse(text)).transpose()?;
        if table.replace_where.is_some() && self.is_dynamic {
            return Err(Error::invalid(
                "DELTA_REPLACE_WHERE_WITH_DYNAMIC_PARTITION_OVERWRITE",
                "replaceWhere and a dynamic partitionOverwriteMode both say what to replace. \
                 Give one of them.",
            ));
        }
        table.rearranges = options.flag("dataChange")? == Some(false);
        if let Some(name) = options.unused().find(|name| seems_to_confine(name)) {
            let message = format!(
                "There is no delta option {name}. To replace part of a table, set replaceWhere or \
                 partitionOverwriteMode."
            );
            return Err(Error::invalid("DELTA_ILLEGAL_OPTION", message));
        }
        self.rest = options.starting_with("delta.");
        options.refuse_only(&LACKING)
    }

    pub fn over<'a>(&'a self, cx: CommandContext<'a>) -> CommandContext<'a> {
        CommandContext { options: &self.table, ..cx }
    }
}

/// Whether an unknown option was meant to spare some rows, which an overwrite would then delete.
fn seems_to_confine(name: &str) -> bool {
    let lower = name.to_lowercase();
    let words = ["where", "predicate", "partitionoverwrite", "overwritemode", "dynamic"];
    words.iter().any(|word| lower.contains(word))
}

fn app_version(options: &mut OptionSet) -> Result<Option<(String, i64)>> {
    let number = |text: &str| text.parse().ok().filter(|version| *version >= 0);
    match (options.text("txnAppId"), options.parsed("txnVersion", "a number from 0 up", number)?) {
        (Some(id), Some(version)) => Ok(Some((id, version))),
        (None, None) => Ok(None),
        _ => Err(Error::invalid(
            "DELTA_INVALID_IDEMPOTENT_WRITES_OPTIONS",
            "txnAppId and txnVersion work only together. Give both.",
        )),
    }
}
