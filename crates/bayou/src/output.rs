//! Prints a result to stdout as its batches arrive.

use std::io::{self, Write};

use arrow::array::{AsArray, RecordBatch};
use arrow::ipc::writer::StreamWriter;
use bayou_session::Rows;
use bayou_session::render::{self, Table};
use bayou_types::Result;
use console::Term;
use futures::TryStreamExt;

use crate::arguments::Format;

/// A table's widths depend on all of its rows, so a long result is drawn as several tables.
const ROWS_PER_TABLE: usize = 10_000;

/// Gives the number of rows, unless the statement has no result.
pub async fn print(rows: Rows, format: Format) -> Result<Option<u64>> {
    let (out, has_result) = (&mut Stdout::default(), !rows.schema().fields().is_empty());
    match format {
        Format::Arrow => print_arrow(rows, out).await?,
        _ if !has_result => rows.discard().await?,
        Format::Table => print_tables(rows, out).await?,
        Format::Csv => {
            out.write(render::csv_header(rows.schema()))?;
            print_lines(rows, render::csv_lines, out).await?;
        }
        Format::Json => print_lines(rows, render::json_lines, out).await?,
    }
    Ok(has_result.then_some(out.rows))
}

/// Prints what EXPLAIN says as it is: in a table's cell, its lines would run together.
pub async fn print_plan(rows: Rows) -> Result<()> {
    let lines: render::Lines = |batch, _| {
        let columns = batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
        Ok(columns.flatten().flatten().flat_map(|plan| plan.bytes().chain([b'\n'])).collect())
    };
    print_lines(rows, lines, &mut Stdout::default()).await
}

async fn print_tables(mut rows: Rows, out: &mut Stdout) -> Result<()> {
    let empty = |rows: &Rows| Table::new(rows.schema(), rows.time_zone());
    let mut table = empty(&rows);
    while let Some(batch) = out.next_of(&mut rows).await? {
        if table.num_rows() >= ROWS_PER_TABLE && batch.num_rows() > 0 {
            out.draw(std::mem::replace(&mut table, empty(&rows)))?;
        }
        table.push(&batch)?;
    }
    out.draw(table)
}

/// Each batch is turned into text on a core of its own.
async fn print_lines(rows: Rows, lines: render::Lines, out: &mut Stdout) -> Result<()> {
    let (zone, cores) =
        (rows.time_zone(), std::thread::available_parallelism().map_or(1, usize::from));
    let text = move |batch: RecordBatch| async move {
        tokio::spawn(async move { Ok((batch.num_rows(), lines(&batch, zone)?)) }).await?
    };
    let mut texts = rows.map_ok(text).try_buffered(cores + 1);
    while !out.closed
        && let Some((count, text)) = texts.try_next().await?
    {
        out.rows += count as u64;
        out.write(text)?;
    }
    Ok(())
}

async fn print_arrow(mut rows: Rows, out: &mut Stdout) -> Result<()> {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema())?;
    while let Some(batch) = out.next_of(&mut rows).await? {
        writer.write(&batch)?;
        out.write(writer.get_ref())?;
        writer.get_mut().clear();
    }
    out.write(writer.into_inner()?)
}

/// A reader that has left, as `head` does, ends the result early. The script carries on, so that
/// exit code 0 still means that every statement ran.
#[derive(Default)]
pub struct Stdout {
    closed: bool,
    rows: u64,
}

impl Stdout {
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.closed = true,
            outcome => outcome?,
        }
        Ok(())
    }

    /// On a terminal the table fits the window. Anywhere else every value is whole.
    pub fn draw(&mut self, table: Table) -> Result<()> {
        let text = match Term::stdout() {
            terminal if terminal.is_term() => table.fitted(terminal.size().1.into()),
            _ => table.to_string(),
        };
        self.write(text + "\n")
    }

    /// The next batch, while anybody reads.
    pub async fn next_of(&mut self, rows: &mut Rows) -> Result<Option<RecordBatch>> {
        // Printing is slower than most queries, whose batches would be ready without a pause in
        // which Ctrl-C could be noticed.
        tokio::task::yield_now().await;
        let batch = if self.closed { None } else { rows.try_next().await? };
        self.rows += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
        Ok(batch)
    }
}
