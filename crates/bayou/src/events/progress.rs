//! How far the one running statement has got, and the bar that shows it on a terminal.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use parking_lot::{Mutex, MutexGuard};

use super::Fields;

/// A quick statement shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);
const REDRAW_PAUSE: Duration = Duration::from_millis(100);

/// Events and their words. The bar follows the last stage that has a total.
const STAGES: [(&str, &str); 5] = [
    ("rows_read", "rows read"),
    ("rows_written", "rows written"),
    ("files_rewritten", "candidate files rewritten"),
    ("files_deleted", "files deleted"),
    ("files_checked", "files checked"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Committed {
    No,
    Perhaps,
    Yes,
}

struct State {
    /// What is done of each stage, and its total.
    counts: [(u64, u64); STAGES.len()],
    committed: Committed,
    bar: Option<ProgressBar>,
}

const AT_START: State = State { counts: [(0, 0); _], committed: Committed::No, bar: None };

static STATE: Mutex<State> = Mutex::new(AT_START);

fn state() -> MutexGuard<'static, State> {
    STATE.lock()
}

pub(super) fn hear(event: &str, fields: &Fields) {
    let mut state = state();
    match (event, STAGES.iter().position(|(name, _)| *name == event)) {
        ("commit", _) => state.committed = Committed::Yes,
        ("unclear", _) => state.committed = Committed::Perhaps,
        ("retry", _) if fields.text("of") == "statement" => state.counts = AT_START.counts,
        (_, Some(stage)) => {
            let (done, total) = &mut state.counts[stage];
            *done = done.saturating_add(fields.number("done") as u64);
            *total = total.saturating_add(fields.number("total") as u64);
        }
        _ => {}
    }
}

/// Starts the count for another statement.
pub fn reset() {
    *state() = AT_START;
}

pub fn committed() -> Committed {
    state().committed
}

/// Clears the bar's line for other text. The next redraw starts a new bar.
pub(super) fn erase() {
    if let Some(bar) = state().bar.take() {
        bar.finish_and_clear();
    }
}

/// Shows a bar while `work` runs. `indicatif` draws nothing unless stderr is a terminal.
pub async fn shown<T>(work: impl Future<Output = T>) -> T {
    struct Erasing;
    impl Drop for Erasing {
        fn drop(&mut self) {
            erase();
        }
    }
    let (_erasing, started) = (Erasing, std::time::Instant::now());
    let mut redraws = tokio::time::interval_at((started + PATIENCE).into(), REDRAW_PAUSE);
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            _ = redraws.tick() => draw(started.elapsed()),
        }
    }
}

fn draw(elapsed: Duration) {
    let State { counts, bar, .. } = &mut *state();
    let words = |(&(done, total), (_, what)): (&(u64, u64), (&str, &str))| match total {
        0 => (done > 0).then(|| format!("{} {what}", HumanCount(done))),
        _ => Some(format!("{}/{} {what}", HumanCount(done), HumanCount(total.max(done)))),
    };
    let message: Vec<_> = counts.iter().zip(STAGES).rev().filter_map(words).collect();
    let measured = counts.iter().rfind(|(_, total)| *total > 0);
    let measured = measured.filter(|(done, total)| done < total);
    // Where what is left has no total, as for a CSV file, a mark goes to and fro instead.
    let template = match measured {
        Some(_) => "{elapsed_precise} [{bar:20}] {wide_msg}",
        None => "{elapsed_precise} [{spinner}] {wide_msg}",
    };
    let Ok(style) = ProgressStyle::with_template(template) else { return };
    let places = (0..17).chain((0..=17).rev());
    let marks: Vec<_> = places.map(|at| format!("{:20}", " ".repeat(at) + "<=>")).collect();
    let marks: Vec<_> = marks.iter().map(String::as_str).collect();
    let bar = bar.get_or_insert_with(|| ProgressBar::new(0).with_elapsed(elapsed));
    bar.set_style(style.progress_chars("=> ").tick_strings(&marks));
    let (done, total) = measured.copied().unwrap_or_default();
    bar.update(|state| {
        state.set_len(total);
        state.set_pos(done);
    });
    bar.set_message(message.join(", "));
}
