//! A table's state in words and figures, as sections that any kind of page can lay out.

use bayou_session::{Inspection, PastOperation, SizeClass, TableState};
use chrono::DateTime;
use indicatif::{HumanBytes, HumanCount};

#[derive(Default)]
pub struct Section {
    pub title: &'static str,
    pub note: Option<String>,
    pub kind: Kind,
    pub columns: &'static [(&'static str, Align)],
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// Rows of a name and a value.
    Facts,
    /// Rows under headings, each with a bar.
    #[default]
    Chart,
    /// Rows of a statement and the reason for it.
    Statements,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
    /// The column holds the row's bar, and no cell.
    Bar,
}

pub struct Row {
    pub cells: Vec<String>,
    /// The length of its bar, in any unit.
    pub amount: u64,
}

impl Section {
    /// The length of a row's bar, from 0 to 1.
    pub fn share(&self, row: &Row) -> f64 {
        row.amount as f64 / self.rows.iter().map(|row| row.amount).fold(1, u64::max) as f64
    }
}

pub fn of(state: &TableState) -> Vec<Section> {
    let facts = &state.facts;
    let sections = [Some(summary(facts)), file_sizes(facts), partitions(facts), operations(facts)];
    sections.into_iter().flatten().chain([advice(state)]).collect()
}

fn summary(facts: &Inspection) -> Section {
    let lines = [
        ("Location", Some(facts.location.clone())),
        ("Version", Some(format!("{}, of {}", facts.version, time(facts.timestamp_ms)))),
        ("Size", Some(format!("{} in {}", HumanBytes(facts.size_bytes), files(facts.files)))),
        ("Rows", Some(count(facts.rows))),
        (
            "Hidden rows",
            Some(format!("{} behind deletion vectors", HumanCount(facts.deleted_rows))),
        ),
        ("Missing", (facts.missing_files > 0).then(|| files(facts.missing_files))),
        ("VACUUM frees", Some(waste(facts))),
        ("Time travel", Some(reach(facts))),
        ("Features", (!facts.features.is_empty()).then(|| facts.features.join(", "))),
    ];
    let row = |(name, value): (&str, Option<_>)| {
        Some(Row { cells: vec![name.into(), value?], amount: 0 })
    };
    let rows = lines.into_iter().filter_map(row).collect();
    Section { title: "Summary", kind: Kind::Facts, rows, ..Section::default() }
}

fn waste(facts: &Inspection) -> String {
    let Some(waste) = &facts.vacuum else { return "unknown: bayou cannot write this table".into() };
    let now = format!("{} in {}", HumanBytes(waste.bytes), files(waste.files));
    match waste.retained_bytes {
        0 => now,
        later => format!(
            "{now}; {} more after the retention of {} hours",
            HumanBytes(later),
            waste.retention_hours
        ),
    }
}

fn reach(facts: &Inspection) -> String {
    let (reach, logged) = (&facts.time_travel, facts.time_travel.oldest_version_in_log);
    let Some(oldest) = reach.oldest_version else { return "not even to the latest version".into() };
    let when = reach.oldest_timestamp_ms.map(|millis| format!(", of {}", time(millis)));
    let lost =
        (logged < oldest).then(|| format!("; the log goes back to {logged}, but files are gone"));
    format!("back to version {oldest}{}{}", when.unwrap_or_default(), lost.unwrap_or_default())
}

fn file_sizes(facts: &Inspection) -> Option<Section> {
    let is_used = |class: &SizeClass| class.files > 0;
    let classes = &facts.file_sizes;
    let used =
        classes.get(classes.iter().position(is_used)?..=classes.iter().rposition(is_used)?)?;
    let round = |bytes| HumanBytes(bytes).to_string().replace(".00", "");
    let row = |class: &SizeClass| {
        let range = match (class.from_bytes, class.below_bytes) {
            (0, Some(below)) => format!("under {}", round(below)),
            (from, Some(below)) => format!("{} to {}", round(from), round(below)),
            (from, None) => format!("{} or more", round(from)),
        };
        let cells = vec![range, count(Some(class.files)), HumanBytes(class.bytes).to_string()];
        Row { cells, amount: class.files }
    };
    Some(Section {
        title: "File sizes",
        columns: &[
            ("Size", Align::Left),
            ("Files", Align::Right),
            ("", Align::Bar),
            ("Total", Align::Right),
        ],
        rows: used.iter().map(row).collect(),
        ..Section::default()
    })
}

fn partitions(facts: &Inspection) -> Option<Section> {
    let all = facts.partitioning.as_ref().filter(|all| all.count > 0)?;
    let rows = all.largest.iter().map(|partition| {
        let values = all.columns.iter().zip(&partition.values);
        let values =
            values.map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or("NULL")));
        let (name, size) = (values.collect::<Vec<_>>().join(", "), HumanBytes(partition.bytes));
        let cells =
            vec![name, size.to_string(), count(Some(partition.files)), count(partition.rows)];
        Row { cells, amount: partition.bytes }
    });
    Some(Section {
        title: "Largest partitions",
        note: Some(format!(
            "{} in all. Skew: the largest is {:.1} times the median, which has {}.",
            HumanCount(all.count),
            all.skew,
            HumanBytes(all.median_bytes)
        )),
        columns: &[
            ("Partition", Align::Left),
            ("Size", Align::Right),
            ("", Align::Bar),
            ("Files", Align::Right),
            ("Rows", Align::Right),
        ],
        rows: rows.collect(),
        ..Section::default()
    })
}

fn operations(facts: &Inspection) -> Option<Section> {
    let row = |past: &PastOperation| {
        let cells = vec![
            past.version.to_string(),
            time(past.timestamp_ms),
            past.operation.clone().unwrap_or_default(),
            past.duration_ms.map_or("-".into(), |millis| format!("{:.3} s", millis as f64 / 1e3)),
            past.user_metadata.clone().unwrap_or_default(),
        ];
        Row { cells, amount: past.duration_ms.and_then(|it| it.try_into().ok()).unwrap_or(0) }
    };
    (!facts.operations.is_empty()).then(|| Section {
        title: "Recent operations",
        columns: &[
            ("Version", Align::Right),
            ("Committed", Align::Left),
            ("Operation", Align::Left),
            ("Duration", Align::Right),
            ("", Align::Bar),
            ("Note", Align::Left),
        ],
        rows: facts.operations.iter().map(row).collect(),
        ..Section::default()
    })
}

fn advice(state: &TableState) -> Section {
    let rows = state.advice.iter().map(|advice| Row {
        cells: vec![format!("{};", advice.statement), advice.reason.clone()],
        amount: 0,
    });
    let note = match state.facts.missing_files {
        0 => state.advice.is_empty().then_some("Nothing."),
        _ => Some("Files are missing. bayou inspect --verify lists them."),
    };
    Section {
        title: "Worth running",
        note: note.map(str::to_owned),
        kind: Kind::Statements,
        rows: rows.collect(),
        ..Section::default()
    }
}

fn count(number: Option<u64>) -> String {
    number.map_or("unknown".into(), |number| HumanCount(number).to_string())
}

fn files(number: u64) -> String {
    format!("{} {}", HumanCount(number), if number == 1 { "file" } else { "files" })
}

fn time(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis);
    time.map_or(millis.to_string(), |time| time.format("%Y-%m-%d %H:%M:%S UTC").to_string())
}
