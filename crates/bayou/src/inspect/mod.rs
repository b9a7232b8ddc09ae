//! `bayou inspect`. The terminal and the web page show the same [`sections`].

mod html;
mod sections;
mod text;

use bayou_session::Soundness;
use bayou_session::render::printable;
use bayou_types::{Error, Result};
use indicatif::HumanCount;
use serde_json::json;

use crate::arguments::{InspectArguments, ReportFormat};
use crate::events::progress;
use crate::output::Stdout;

pub async fn run(arguments: InspectArguments) -> Result<()> {
    let (session, out) = (arguments.engine.session().await?, &mut Stdout::default());
    if arguments.verify {
        let soundness = progress::shown(session.verify(&arguments.table)).await?;
        return print_soundness(&soundness, arguments.format, out);
    }
    let state = progress::shown(session.inspect(&arguments.table, arguments.operations)).await?;
    let sections = sections::of(&state);
    if let Some(file) = &arguments.html {
        std::fs::write(file, html::page(&state.table, &sections)).map_err(|cause| {
            let message = format!("Cannot write the page to {}: {cause}.", file.display());
            Error::storage("STORAGE_ERROR", message)
        })?;
    }
    match arguments.format {
        ReportFormat::Text => out.write(text::page(&state.table, &sections)),
        ReportFormat::Json => out.write(format!("{:#}\n", json!(state))),
    }
}

fn print_soundness(soundness: &Soundness, format: ReportFormat, out: &mut Stdout) -> Result<()> {
    let Soundness { table, version, files, rows, faults } = soundness;
    match (format, version) {
        (ReportFormat::Json, _) => {
            let fault = |(file, error): &(_, Error)| json!({ "file": file, "class": error.class, "message": error.message });
            let report = json!({
                "table": table, "version": version, "sound": faults.is_empty(), "files": files,
                "rows": rows, "faults": faults.iter().map(fault).collect::<Vec<_>>(),
            });
            out.write(format!("{report:#}\n"))?;
        }
        (ReportFormat::Text, Some(version)) if faults.is_empty() => out.write(format!(
            "{} is sound at version {version}: the log is whole, and every file can be read \
             (files: {}, rows: {}).\n",
            printable(table),
            HumanCount(*files),
            HumanCount(*rows)
        ))?,
        (ReportFormat::Text, _) => {
            for (file, error) in faults {
                let place = file.as_deref().unwrap_or("_delta_log");
                out.write(printable(&format!("{place}: {error}")) + "\n")?;
            }
        }
    }
    let Some((file, first)) = faults.first() else { return Ok(()) };
    let (place, count) = (file.as_deref().unwrap_or("the log"), faults.len());
    let message =
        format!("{table} is not sound. Fault 1 of {count} is in {place}: {}", first.message);
    Err(first.clone().with_message(printable(&message)))
}
