//! Lets another process build one of our functions again.
//!
//! A function is a closure, which cannot be sent. But each is made by a builder, from nothing but
//! the types of its arguments, those that are constant, and the settings. A builder notes those as
//! it starts, and every function made until it ends remembers them, and its turn among the rest.
//! Running the builder again (`replay`) then gives the same function at the same turn.

mod packed;
mod replay;

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;

pub use self::packed::{Function, Packed, Part};
pub(crate) use self::replay::Builder;
use crate::Settings;
use crate::engine::compiled::Compiled;
use crate::types::{Typed, Units};

struct Recipe {
    builder: Builder,
    arguments: Vec<Argument>,
    settings: Option<Settings>,
    /// The expressions that the function runs inside itself.
    parts: Vec<Arc<Compiled>>,
}

/// All that a builder may know of an argument.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Argument {
    data_type: DataType,
    constant: Option<ScalarValue>,
    units: Option<Units>,
    written: bool,
    declared: Option<FieldRef>,
}

impl From<&Typed> for Argument {
    fn from(value: &Typed) -> Self {
        Self {
            constant: value.constant().cloned(),
            units: value.units,
            written: value.written,
            declared: value.declared.clone(),
            ..Self::from(&value.data_type)
        }
    }
}

impl From<&DataType> for Argument {
    fn from(data_type: &DataType) -> Self {
        let data_type = data_type.clone();
        Self { data_type, constant: None, units: None, written: false, declared: None }
    }
}

impl From<&Field> for Argument {
    fn from(column: &Field) -> Self {
        Self { declared: Some(Arc::new(column.clone())), ..Self::from(&DataType::Null) }
    }
}

/// A recipe and a turn, unless the function can be had only here. It has no part in equality.
#[derive(Clone, Default)]
pub(crate) struct Origin(Option<(Arc<Recipe>, usize)>);

thread_local! {
    /// What the next function made on this thread is to remember. Builders never await.
    static NEXT: RefCell<Origin> = RefCell::default();
}

impl Origin {
    pub fn next() -> Self {
        NEXT.with_borrow_mut(|next| {
            let origin = next.clone();
            next.0.iter_mut().for_each(|(_, turn)| *turn += 1);
            origin
        })
    }

    /// Keeps the functions that the running builder has yet to make from being built elsewhere.
    pub fn withhold() {
        NEXT.take();
    }
}

/// A builder at work. When it ends, the one that called it goes on.
#[must_use]
pub(crate) struct Building(Origin);

impl Builder {
    pub(crate) fn start(
        self,
        arguments: impl IntoIterator<Item: Into<Argument>>,
        settings: Option<&Settings>,
    ) -> Building {
        self.start_with(arguments, settings, Vec::new())
    }

    pub(crate) fn start_with(
        self,
        arguments: impl IntoIterator<Item: Into<Argument>>,
        settings: Option<&Settings>,
        parts: Vec<Arc<Compiled>>,
    ) -> Building {
        let arguments = arguments.into_iter().map(Into::into).collect();
        let recipe = Recipe { builder: self, arguments, settings: settings.cloned(), parts };
        Building(NEXT.replace(Origin(Some((Arc::new(recipe), 0)))))
    }
}

impl Drop for Building {
    fn drop(&mut self) {
        NEXT.set(std::mem::take(&mut self.0));
    }
}

impl std::fmt::Debug for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Origin")
    }
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Origin {}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
