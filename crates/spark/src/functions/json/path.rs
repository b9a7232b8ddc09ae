//! The paths of `get_json_object`.

use crate::limits::MAX_NESTING;
use crate::types::TextBuffer;
use crate::types::json::{JsonScanner, write_compact};

#[derive(Clone)]
pub enum Step {
    Key(String),
    Index(usize),
    /// `[*]`.
    Each,
}

/// Reads a path such as `$.a['b'][0]`.
pub fn parse(text: &str) -> Option<Vec<Step>> {
    let (mut steps, mut path) = (Vec::new(), text.strip_prefix('$')?);
    while !path.is_empty() {
        let (step, rest) = match path.strip_prefix('.') {
            Some(name) => name.split_at(name.find(['.', '[']).unwrap_or(name.len())),
            None => path.strip_prefix('[')?.split_once(']')?,
        };
        steps.push(match step {
            _ if path.starts_with('.') || path.starts_with("['") => {
                Step::Key(step.trim_matches('\'').into())
            }
            "*" => Step::Each,
            _ => Step::Index(step.parse().ok()?),
        });
        path = rest;
    }
    Some(steps)
}

/// Writes what the path leads to. At each `[*]` it follows the rest in every element, and gives what
/// it finds as an array; but the outermost gives a single find as it is.
pub fn follow(
    out: &mut TextBuffer,
    mut json: JsonScanner,
    path: &[Step],
    depth: usize,
) -> Option<()> {
    for (done, step) in path.iter().enumerate() {
        match step {
            Step::Key(wanted) => {
                let mut is_first = json.eat(b'{').then_some(true)?;
                while json.key(is_first)??.text() != **wanted || json.peek() == b'n' {
                    is_first = json.value().map(|_| false)?;
                }
            }
            Step::Index(index) => {
                (json.eat(b'[') && json.has_item(true)?).then_some(())?;
                (0..*index).try_for_each(|_| {
                    json.value().and_then(|_| json.has_item(false)?.then_some(()))
                })?;
            }
            Step::Each if depth < MAX_NESTING => return each(out, json, &path[done + 1..], depth),
            Step::Each => return None,
        }
    }
    match (depth == 0).then(|| { json }.string()).flatten().map(|it| it.text()) {
        Some(text) => out.push(&*text),
        None => write_compact(out, json.value()?)?,
    }
    Some(())
}

fn each(out: &mut TextBuffer, mut json: JsonScanner, path: &[Step], depth: usize) -> Option<()> {
    let (start, mut found, mut is_first) = (out.0.len(), 0, json.eat(b'[').then_some(true)?);
    while json.has_item(is_first)? {
        let before = out.0.len();
        out.push(if found == 0 { "[" } else { "," });
        match follow(out, json, path, depth + 1) {
            Some(()) => found += 1,
            None => out.0.truncate(before),
        }
        is_first = json.value().map(|_| false)?;
    }
    match found {
        0 => return None,
        1 if depth == 0 => drop(out.0.remove(start)),
        _ => out.push("]"),
    }
    Some(())
}
