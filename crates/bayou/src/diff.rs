//! `bayou diff`: prints the rows as they come, and counts them all.

use arrow::array::{AsArray, RecordBatch};
use bayou_session::render::{self, Table, printable};
use bayou_session::{RowChange, Rows, SchemaChange, TableDiff};
use bayou_types::Result;
use indicatif::HumanCount;
use serde_json::json;

use crate::arguments::{DiffArguments, DiffFormat};
use crate::events::progress;
use crate::output::Stdout;

/// How many rows the text shows unless it is told otherwise.
const SHOWN_ROWS: usize = 20;

pub async fn run(arguments: DiffArguments) -> Result<()> {
    let DiffArguments { table, from, to, key, format, limit, engine } = arguments;
    let diff = engine.session().await?.diff(&table, [&from, &to], &key).await?;
    let most = limit.unwrap_or(if format == DiffFormat::Text { SHOWN_ROWS } else { usize::MAX });
    let tally = Tally { room: most, has_key: !key.is_empty(), ..Tally::default() };
    match format {
        DiffFormat::Text => progress::shown(summarise(diff, tally)).await?(),
        DiffFormat::Json => print_json(diff, tally).await,
        DiffFormat::Csv => print_csv(diff.rows, tally).await,
    }
}

#[derive(Default)]
struct Tally {
    out: Stdout,
    /// How many more rows may be printed.
    room: usize,
    has_key: bool,
    is_cut: bool,
    added: u64,
    removed: u64,
    changed: u64,
}

impl Tally {
    /// Counts the next batch, and gives as much of it as is to be printed.
    async fn next(&mut self, rows: &mut Rows) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.out.next_of(rows).await? else { return Ok(None) };
        let mut shown = 0;
        for change in batch.column(0).as_string::<i32>().iter().flatten() {
            let is = |kind: RowChange| change == kind.name();
            self.added += u64::from(is(RowChange::Added));
            self.removed += u64::from(is(RowChange::Removed));
            self.changed += u64::from(is(RowChange::After));
            // A changed row's two lines count as one, and so are never parted.
            self.is_cut |= self.room == 0;
            shown += usize::from(self.room > 0);
            self.room = self.room.saturating_sub(usize::from(!is(RowChange::Before)));
        }
        Ok(Some(batch.slice(0, shown)))
    }
}

/// Reads every row, and gives the printing to be done once the progress bar is gone.
async fn summarise(mut diff: TableDiff, mut tally: Tally) -> Result<impl FnOnce() -> Result<()>> {
    let mut table = Table::new(diff.rows.schema(), diff.rows.time_zone());
    while let Some(batch) = tally.next(&mut diff.rows).await? {
        table.push(&batch)?;
    }
    let ([from, to], [only_old, only_new]) = (diff.versions, diff.files);
    let mut lines = vec![format!("{} from version {from} to {to}", diff.table)];
    lines.extend(diff.schema_changes.iter().map(|change| format!("Schema: {}", words(change))));
    lines.push(format!("Files:  {only_new} added, {only_old} removed"));
    let changed = tally.has_key.then(|| format!(", {} changed", HumanCount(tally.changed)));
    let (added, removed) = (HumanCount(tally.added), HumanCount(tally.removed));
    lines.push(format!("Rows:   {added} added, {removed} removed{}", changed.unwrap_or_default()));
    Ok(move || {
        let out = &mut tally.out;
        lines.iter().try_for_each(|line| out.write(printable(line) + "\n"))?;
        if table.num_rows() > 0 {
            out.write("\n")?;
            out.draw(table)?;
        }
        let more = "There are more rows. Raise --limit, or use --format csv or json for all.\n";
        out.write(if tally.is_cut { more } else { "" })
    })
}

fn words(change: &SchemaChange) -> String {
    match change {
        SchemaChange::Added { column, r#type } => format!("added {column} {}", r#type),
        SchemaChange::Dropped { column, r#type } => format!("dropped {column} {}", r#type),
        SchemaChange::Renamed { column, from } => format!("renamed {from} to {column}"),
        SchemaChange::Retyped { column, from, r#type } => {
            format!("changed {column} from {from} to {}", r#type)
        }
        SchemaChange::Nullability { column, nullable: true } => format!("made {column} nullable"),
        SchemaChange::Nullability { column, .. } => format!("made {column} NOT NULL"),
        SchemaChange::Partitioning { from, columns } => {
            format!("partitioned by ({}), and not by ({})", columns.join(", "), from.join(", "))
        }
    }
}

/// One object, written in three parts so that its rows need not be held.
async fn print_json(mut diff: TableDiff, mut tally: Tally) -> Result<()> {
    let ([from, to], [only_old, only_new]) = (diff.versions, diff.files);
    let head = json!({
        "table": diff.table, "from": from, "to": to, "schema_changes": diff.schema_changes,
        "files_added": only_new, "files_removed": only_old, "rows": [],
    });
    tally.out.write(head.to_string().trim_end_matches("]}"))?;
    let mut separator = "\n";
    while let Some(batch) = tally.next(&mut diff.rows).await? {
        let (mut text, lines) = (String::new(), render::json_lines(&batch, diff.rows.time_zone())?);
        for line in String::from_utf8_lossy(&lines).lines() {
            text.extend([std::mem::replace(&mut separator, ",\n"), line]);
        }
        tally.out.write(text)?;
    }
    let changed = tally.has_key.then_some(tally.changed);
    let counts = json!({ "added": tally.added, "removed": tally.removed, "changed": changed });
    tally.out.write(counts.to_string().replacen('{', "\n],", 1) + "\n")
}

async fn print_csv(mut rows: Rows, mut tally: Tally) -> Result<()> {
    tally.out.write(render::csv_header(rows.schema()))?;
    while !tally.is_cut
        && let Some(batch) = tally.next(&mut rows).await?
    {
        tally.out.write(render::csv_lines(&batch, rows.time_zone())?)?;
    }
    Ok(())
}
