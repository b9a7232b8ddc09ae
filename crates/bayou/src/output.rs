//! Prints a result to stdout as its batches arrive.

use std::io::{self, Write};

use arrow::array::AsArray;
use arrow::ipc::writer::StreamWriter;
use bayou_session::render::{self, Table};
use bayou_session::{Result, Rows};
use futures::TryStreamExt;

use crate::arguments::Format;

/// A table's widths depend on all of its rows, so a long result is drawn as several tables.
const ROWS_PER_TABLE: usize = 10_000;

pub async fn print(rows: Rows, format: Format) -> Result<()> {
    let out = &mut Stdout { closed: false };
    match format {
        Format::Arrow => print_arrow(rows, out).await,
        _ if rows.schema().fields().is_empty() => rows.discard().await,
        Format::Table => print_tables(rows, out).await,
        Format::Csv => {
            out.write(render::csv_header(rows.schema()).as_bytes())?;
            print_lines(rows, render::csv_lines, out).await
        }
        Format::Json => print_lines(rows, render::json_lines, out).await,
    }
}

/// Prints what EXPLAIN says as it is: in a table's cell, its lines would run together.
pub async fn print_plan(rows: Rows) -> Result<()> {
    let lines: render::Lines = |batch, _| {
        let columns = batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
        Ok(columns.flatten().flatten().flat_map(|plan| [plan, "\n"]).collect())
    };
    print_lines(rows, lines, &mut Stdout { closed: false }).await
}

async fn print_tables(mut rows: Rows, out: &mut Stdout) -> Result<()> {
    let mut table = Table::new(rows.schema(), rows.time_zone());
    while !out.closed
        && let Some(batch) = rows.try_next().await?
    {
        if table.num_rows() >= ROWS_PER_TABLE && batch.num_rows() > 0 {
            out.write(format!("{table}\n").as_bytes())?;
            table = Table::new(rows.schema(), rows.time_zone());
        }
        table.push(&batch)?;
    }
    out.write(format!("{table}\n").as_bytes())
}

async fn print_lines(mut rows: Rows, lines: render::Lines, out: &mut Stdout) -> Result<()> {
    while !out.closed
        && let Some(batch) = rows.try_next().await?
    {
        out.write(lines(&batch, rows.time_zone())?.as_bytes())?;
    }
    Ok(())
}

async fn print_arrow(mut rows: Rows, out: &mut Stdout) -> Result<()> {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema())?;
    while !out.closed
        && let Some(batch) = rows.try_next().await?
    {
        writer.write(&batch)?;
        out.write(writer.get_ref())?;
        writer.get_mut().clear();
    }
    out.write(&writer.into_inner()?)
}

/// A reader that has left, as `head` does, ends the result early. The script carries on, so that
/// exit code 0 still means that every statement ran.
struct Stdout {
    closed: bool,
}

impl Stdout {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.closed = true,
            outcome => outcome?,
        }
        Ok(())
    }
}
