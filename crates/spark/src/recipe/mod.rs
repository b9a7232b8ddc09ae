//! What tells one of our functions from another, and lets another process build it again.
//!
//! A function is a closure, which can be neither compared nor sent. But each is made by a builder,
//! from nothing but the types of its arguments, those that are constant, and the settings. A builder
//! notes those in a [`Recipe`], which gives each function that it makes an [`Identity`]. Running the
//! builder again (`replay`) then gives the same function at the same turn.

mod packed;
mod replay;

use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;

use crate::Settings;
use crate::settings::Semantics;
use crate::types::{Typed, Units};

pub use self::packed::{Function, Packed};
pub(crate) use self::replay::Builder;

struct Ingredients {
    builder: Builder,
    arguments: Vec<Argument>,
    settings: Option<Settings>,
    /// How many functions the builder has made.
    turns: AtomicUsize,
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

/// A builder at work. The default is for functions that can be had only in this process.
#[derive(Clone, Default)]
pub(crate) struct Recipe(Option<Arc<Ingredients>>);

/// Functions of one identity give the same values for the same arguments.
#[derive(Clone, Default)]
pub(crate) struct Identity {
    /// It spells out whatever else the closure captures, besides the types of its arguments.
    pub name: String,
    /// Those of its builder's constants that it does not take as arguments.
    constants: Vec<ScalarValue>,
    settings: Option<Semantics>,
    /// Its recipe, and its turn among the functions made from that. These have no part in equality.
    origin: Option<(Arc<Ingredients>, usize)>,
}

impl Builder {
    pub(crate) fn recipe(
        self,
        arguments: impl IntoIterator<Item: Into<Argument>>,
        settings: Option<&Settings>,
    ) -> Recipe {
        let (arguments, settings) =
            (arguments.into_iter().map(Into::into).collect(), settings.cloned());
        Recipe(Some(Arc::new(Ingredients { builder: self, arguments, settings, turns: 0.into() })))
    }
}

impl Recipe {
    /// Completes the identity of the builder's next function, which is called with `args`.
    pub fn identify(&self, named: Identity, args: &[Typed]) -> Identity {
        let Some(ingredients) = &self.0 else { return named };
        let passed: HashSet<_> = args.iter().filter_map(Typed::constant).collect();
        let constants = ingredients.arguments.iter().filter_map(|it| it.constant.as_ref());
        Identity {
            name: named.name,
            constants: constants.filter(|it| !passed.contains(it)).cloned().collect(),
            settings: ingredients.settings.as_ref().map(Settings::semantics),
            origin: Some((
                Arc::clone(ingredients),
                ingredients.turns.fetch_add(1, Ordering::Relaxed),
            )),
        }
    }
}

impl Identity {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn key(&self) -> impl Eq + Hash + '_ {
        (&self.name, &self.constants, &self.settings)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Identity {}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
