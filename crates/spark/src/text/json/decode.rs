//! Reads JSON as the columns of a schema, in one pass, for files and for `from_json`.
//!
//! The two differ where a value is not of its type. In a file it is NULL, and its row has a fault.
//! In a function it spoils the arrays and maps around it, up to the nearest field of a struct.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::Fields;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use hashbrown::HashMap;
use indexmap::IndexMap;

use super::Json;
use crate::functions::unbase64;
use crate::limits::MAX_COLUMNS;
use crate::text::faults::mismatch;
use crate::text::times::ValueReader;
use crate::types::calendar::SECOND;
use crate::types::json::{JsonScanner, Passage, compact};
use crate::types::value::Value;
use crate::types::variant::Variant;
use crate::types::{self, Sink};
use crate::{Error, Result};

pub(super) enum Verdict {
    Fits,
    /// Some value is NULL for not being of its type. For a file, this says which.
    Partial(String),
    /// Nothing was read.
    Malformed,
}

pub(super) struct JsonDecoder {
    root: Node,
    pub sink: Sink,
    state: State,
}

struct State {
    is_of_function: bool,
    /// The first of the record at hand.
    fault: Option<String>,
    /// What stops the whole read.
    failure: Option<Error>,
}

/// How to read the values at one place in the schema.
struct Node {
    shape: Shape,
    data_type: DataType,
    path: String,
}

enum Shape {
    Leaf(ValueReader),
    Variant,
    List(Box<Node>),
    /// JSON has no map whose keys are not strings.
    Map(Option<Box<Node>>),
    Struct(Members),
}

struct Members {
    fields: Vec<Node>,
    by_name: HashMap<String, usize>,
    /// Spark would give null for a file's key in another letter case, and lose the value without a word.
    by_lower_case: HashMap<String, usize>,
    /// The keys of the last object as they were written, since the next is likely to have the same.
    expected: Vec<(Passage, Target)>,
}

#[derive(Clone, Copy)]
enum Target {
    Field(usize),
    /// It gives way to a key that is spelt exactly.
    OtherCase(usize),
    Unwanted,
}

impl JsonDecoder {
    pub fn new(json: &Json, data_type: &DataType) -> Result<Self> {
        let is_of_function = json.shared.times.is_of_function;
        let state = State { is_of_function, fault: None, failure: None };
        Ok(Self {
            root: Node::new(json, data_type, String::new())?,
            sink: Sink::new(data_type),
            state,
        })
    }

    /// Adds a row, unless the text is malformed. A file's record must be an object and nothing more.
    pub fn read(&mut self, text: &str) -> Result<Verdict> {
        let (mut json, rows) = (JsonScanner::new(text), self.sink.len());
        let (sink, state) = (&mut self.sink, &mut self.state);
        let fits = match (&mut self.root.shape, json.peek()) {
            (Shape::Struct(_), first) if first != b'{' => None,
            (Shape::List(_) | Shape::Map(_), b'n') => None,
            // One object stands for an array of one.
            (Shape::List(item), b'{') if matches!(item.data_type, Struct(_)) => {
                let fits = item.read(&mut json, &mut sink.children()[0], state);
                fits.filter(|fits| *fits).and_then(|_| state.check(sink.close()))
            }
            _ => self.root.read(&mut json, sink, state),
        };
        let is_whole = fits == Some(true)
            && if state.is_of_function { json.ends_document() } else { json.is_at_end() };
        state.failure.take().map_or(Ok(()), Err)?;
        let fault = state.fault.take();
        if !is_whole {
            sink.truncate(rows);
            return Ok(Verdict::Malformed);
        }
        Ok(fault.map_or(Verdict::Fits, Verdict::Partial))
    }

    /// Adds structs of NULL fields until there are so many `rows`.
    pub fn fill(&mut self, rows: usize) -> Result<()> {
        (self.sink.len()..rows).try_for_each(|_| self.sink.close())
    }

    pub fn finish(self) -> Result<ArrayRef> {
        self.sink.finish()
    }
}

impl State {
    #[inline]
    fn check(&mut self, pushed: Result<()>) -> Option<bool> {
        pushed.map(|()| true).map_err(|error| self.failure = Some(error)).ok()
    }
}

impl Node {
    fn new(json: &Json, data_type: &DataType, path: String) -> Result<Self> {
        let inner = |kind| Self::new(json, kind, path.clone()).map(Box::new);
        let is_of_function = json.shared.times.is_of_function;
        let shape = match (data_type, types::map_parts(data_type)) {
            _ if types::is_variant(data_type) => Shape::Variant,
            (_, Some((Utf8, value))) => Shape::Map(Some(inner(value)?)),
            (_, Some(_)) if is_of_function => Shape::Map(None),
            (_, Some(_)) => {
                let message =
                    format!("JSON keys are strings, so `{path}` must be a MAP<STRING, ..>.");
                return Err(Error::invalid("INVALID_JSON_SCHEMA_MAP_TYPE", message));
            }
            (List(item), _) => Shape::List(inner(item.data_type())?),
            (Struct(fields), _) => Shape::Struct(Members::new(json, fields, &path)?),
            _ => Shape::Leaf(json.shared.times.reader(data_type).taking_any_date(is_of_function)),
        };
        Ok(Self { shape, data_type: data_type.clone(), path })
    }

    /// Reads the next value, and gives whether it added one. `None` if the text is malformed.
    #[inline]
    fn read(&mut self, json: &mut JsonScanner, sink: &mut Sink, state: &mut State) -> Option<bool> {
        let (first, before) = (json.peek(), *json);
        let value = match (&mut self.shape, first) {
            (Shape::Variant, _) => {
                Variant::from_json(json.value()?).and_then(|it| it.encode()).ok()
            }
            (_, b'n') => json.value().map(|_| Some(Value::Null))?,
            (Shape::Leaf(reader), b'"') => match json.string()?.text() {
                Cow::Borrowed(text) => from_string(reader, text, state),
                Cow::Owned(text) => from_string(reader, &text, state).map(Value::into_owned),
            },
            (Shape::Leaf(reader), _) => from_other(reader, json.value()?, state),
            (Shape::Struct(members), b'{') => return members.read(json, sink, state),
            (Shape::List(item), b'[') => return item.read_list(json, sink, state),
            (Shape::Map(Some(value)), b'{') => return value.read_map(json, sink, state),
            _ => json.value().map(|_| None)?,
        };
        match value {
            Some(value) => state.check(sink.push(&value)),
            None => self.misfit(before, sink, state),
        }
    }

    #[cold]
    fn misfit(&self, mut json: JsonScanner, sink: &mut Sink, state: &mut State) -> Option<bool> {
        if state.is_of_function {
            return Some(false);
        }
        // A string keeps its quotes where they are what is wrong with it.
        let takes_strings =
            matches!(self.data_type, Binary | Decimal128(..)) || self.data_type.is_temporal();
        let text = { json }.string().map(|it| it.text()).filter(|_| takes_strings);
        let text = text.or(json.value().map(Cow::Borrowed))?;
        state.fault.get_or_insert_with(|| mismatch(&self.path, &text, &self.data_type));
        state.check(sink.push(&Value::Null))
    }

    /// Reads an array of such values.
    fn read_list(
        &mut self,
        json: &mut JsonScanner,
        sink: &mut Sink,
        state: &mut State,
    ) -> Option<bool> {
        let (mut is_first, mut fits) = (json.eat(b'['), true);
        while json.has_item(std::mem::take(&mut is_first))? {
            fits &= self.read(json, &mut sink.children()[0], state)?;
        }
        close(sink, fits, state)
    }

    /// Reads an object of such values. A key that is repeated has its last value.
    fn read_map(
        &mut self,
        json: &mut JsonScanner,
        sink: &mut Sink,
        state: &mut State,
    ) -> Option<bool> {
        let (members, mut fits) = (IndexMap::<_, _>::from_iter(json.members()?), true);
        for (key, value) in members {
            let entries = &mut sink.children()[0];
            state.check(entries.children()[0].push(&Value::Str(key)))?;
            fits &= self.read(&mut JsonScanner::new(value), &mut entries.children()[1], state)?;
            state.check(entries.close())?;
        }
        close(sink, fits, state)
    }
}

#[inline]
fn close(sink: &mut Sink, fits: bool, state: &mut State) -> Option<bool> {
    if fits {
        return state.check(sink.close());
    }
    sink.truncate(sink.len());
    Some(false)
}

impl Members {
    fn new(json: &Json, fields: &Fields, path: &str) -> Result<Self> {
        let dot = if path.is_empty() { "" } else { "." };
        let node = |it: &arrow::datatypes::FieldRef| {
            Node::new(json, it.data_type(), format!("{path}{dot}{}", it.name()))
        };
        let names = || fields.iter().map(|field| field.name().clone()).zip(0..);
        let lowered = names().map(|(name, at)| (name.to_lowercase(), at));
        Ok(Self {
            fields: fields.iter().map(node).collect::<Result<_>>()?,
            by_name: names().collect(),
            by_lower_case: lowered.filter(|_| !json.shared.times.is_of_function).collect(),
            expected: Vec::new(),
        })
    }

    fn read(&mut self, json: &mut JsonScanner, sink: &mut Sink, state: &mut State) -> Option<bool> {
        let (row, mut position) = (sink.len(), 0);
        json.eat(b'{');
        loop {
            let target = match self.expected.get(position) {
                Some((key, target)) if json.eat_known(key) => *target,
                _ if { *json }.peek() == b'}' => break,
                _ => self.look_up(json, position)?,
            };
            position += 1;
            let at = match target {
                Target::Field(at) => at,
                Target::OtherCase(at) if sink.children()[at].len() == row => at,
                _ => {
                    json.value()?;
                    continue;
                }
            };
            let field = &mut sink.children()[at];
            if field.len() > row {
                field.truncate(row);
            }
            if !self.fields[at].read(json, field, state)? {
                state.fault.get_or_insert_default();
            }
        }
        json.eat(b'}');
        state.check(sink.close())
    }

    #[inline(never)]
    fn look_up(&mut self, json: &mut JsonScanner, position: usize) -> Option<Target> {
        let before = *json;
        let key = json.key(position == 0)??.text();
        let other_case = || {
            let is_lower = key.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
            let lowered = if is_lower { Cow::Borrowed(&*key) } else { key.to_lowercase().into() };
            self.by_lower_case.get(&*lowered).copied().map(Target::OtherCase)
        };
        let exact = self.by_name.get(&*key).copied().map(Target::Field);
        let found = (json.since(before), exact.or_else(other_case).unwrap_or(Target::Unwanted));
        match self.expected.get_mut(position) {
            Some(expected) => *expected = found,
            None if position < MAX_COLUMNS => self.expected.push(found),
            None => {}
        }
        Some(found.1)
    }
}

/// The value of a JSON string, if the type takes one.
#[inline]
fn from_string<'a>(reader: &ValueReader, text: &'a str, state: &State) -> Option<Value<'a>> {
    match &reader.data_type {
        Utf8 => Some(text.into()),
        Int8 | Int16 | Int32 | Int64 | Boolean => None,
        Float32 | Float64 => reader.read(text).filter(|number| !number.float().is_finite()),
        Binary if state.is_of_function => unbase64(text).map(Value::from),
        Binary => STANDARD_PAD_INDIFFERENT.decode(text).ok().map(Value::from),
        Decimal128(..) if state.is_of_function && text.contains(',') => {
            reader.read(&text.replace(',', "")).map(Value::into_owned)
        }
        Null if state.is_of_function => None,
        _ => reader.read(text),
    }
}

/// The same for any other value, as it is written.
#[inline]
fn from_other<'a>(reader: &ValueReader, raw: &'a str, state: &State) -> Option<Value<'a>> {
    match &reader.data_type {
        Utf8 if state.is_of_function => compact(raw).map(Value::from),
        Timestamp(_, Some(_)) if let Ok(seconds) = raw.parse::<i64>() => {
            let is_near =
                state.is_of_function || chrono::DateTime::from_timestamp_secs(seconds).is_some();
            seconds.checked_mul(SECOND).filter(|_| is_near).map(Value::Int)
        }
        Binary => None,
        other if state.is_of_function && !other.is_numeric() && *other != Boolean => None,
        _ => reader.read(raw),
    }
}
