//! The options of one write, which override the session's settings for it.

use bayou_spark::plan::{Expr, Properties, Save};
use bayou_table::{Clause, Codec, Dialect, Engine, Loader};

use crate::catalog::Storage;
use crate::formats::Options;
use crate::scope::Scope;
use crate::{Error, Result};

/// Options of Delta's that change what is written, and that we lack.
const LACKING: [&str; 4] =
    ["replaceOn", "replaceUsing", "targetAlias", "useNullIntolerantEqualityWithDPO"];

/// The option by which a write says that it is part of a `stream` or a `copy`.
pub const LOADER: &str = "bayou.loader";

pub struct WriteOptions {
    table: bayou_table::Options,
    pub replace_where: Option<Clause>,
    pub overwrite_schema: bool,
    /// Whether the write itself, and not just the session, asks to keep other partitions.
    pub is_dynamic: bool,
    /// For Delta, the `delta.*` properties of a new table. Otherwise, the format's own options.
    pub rest: Properties,
}

impl WriteOptions {
    pub fn new(storage: &Storage, given: &[(String, String)], scope: &Scope) -> Result<Self> {
        let mut options = Options::new(storage.format_name(), given);
        let mut table = scope.options.clone();
        let modes = [("static", false), ("dynamic", true)];
        let dynamic = options.choice("partitionOverwriteMode", &modes)?;
        table.dynamic_overwrite = dynamic.unwrap_or(table.dynamic_overwrite);
        let rows = options.parsed("maxRecordsPerFile", "a number", |n| n.parse::<i64>().ok())?;
        if let Some(rows) = rows {
            table.max_file_rows = usize::try_from(rows).ok().filter(|rows| *rows > 0);
        }
        let mut count = |name| options.parsed(name, "a count", |n| n.parse().ok());
        (table.most_streams, table.dealt_streams) =
            (count(Save::COALESCE)?, count(Save::REPARTITION)?);
        let (replace_where, overwrite_schema, rest) = (None, false, Vec::new());
        let is_dynamic = dynamic == Some(true);
        let mut this = Self { table, replace_where, overwrite_schema, is_dynamic, rest };
        match storage {
            Storage::Delta => this.take_delta(options, scope)?,
            Storage::Files(_) => this.rest = options.rest(),
        }
        Ok(this)
    }

    fn take_delta(&mut self, mut options: Options, scope: &Scope) -> Result<()> {
        let table = &mut self.table;
        table.auto_merge = options.flag("mergeSchema")?.unwrap_or(table.auto_merge);
        table.optimize_write = options.flag("optimizeWrite")?.or(table.optimize_write);
        table.user_metadata = options.text("userMetadata").or(table.user_metadata.take());
        table.app_version = app_version(&mut options)?.or(table.app_version.take());
        table.loader =
            options.choice(LOADER, &[("stream", Loader::Stream), ("copy", Loader::CopyInto)])?;
        if let Some(name) = options.text("compression") {
            table.codec = Codec::parse(&name)?;
        }
        self.overwrite_schema = options.flag("overwriteSchema")?.unwrap_or(false);
        self.replace_where =
            options.text("replaceWhere").map(|it| condition(&it, scope)).transpose()?;
        if self.replace_where.is_some() && self.is_dynamic {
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

    pub fn engine<'a>(&'a self, scope: &'a Scope<'_>) -> Engine<'a> {
        Engine { options: &self.table, ..scope.engine() }
    }
}

/// The table's history gets it as it was written, unless it holds a key.
fn condition(text: &str, scope: &Scope) -> Result<Clause> {
    let mut clause = scope.parse(text)?;
    if let Some(expr) = clause.syntax.downcast_ref::<Expr>()
        && expr.redacted() != expr.to_string()
    {
        clause.text = expr.redacted();
    }
    Ok(clause)
}

/// Whether an unknown option was meant to spare some rows, which an overwrite would then delete.
fn seems_to_confine(name: &str) -> bool {
    let lower = name.to_lowercase();
    let words = ["where", "predicate", "partitionoverwrite", "overwritemode", "dynamic"];
    words.iter().any(|word| lower.contains(word))
}

fn app_version(options: &mut Options) -> Result<Option<(String, i64)>> {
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
