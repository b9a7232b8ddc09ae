//! Runs a builder again, on stand-ins for the arguments that were not constant.

use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, ident};
use serde::{Deserialize, Serialize};

use super::{Argument, Ingredients};
use crate::functions::{self, Lambda, Modifiers, Over};
use crate::types::declared::Limit;
use crate::types::{self, CastMode, StoreRules, Typed, Units};
use crate::{Error, Result, resolver};

/// Each place where functions are made, with what it takes besides its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Builder {
    Scalar(String),
    Aggregate(String, Clauses),
    /// The last arguments are the bodies of this many lambdas.
    HigherOrder(String, usize),
    /// The last argument is the lambda's body.
    Bind,
    Zip(Vec<Option<String>>),
    Extract,
    UpdateField(Vec<String>),
    FieldsByName,
    Cast(CastMode, Option<Units>),
    Store(StoreRules),
    CheckLength,
    Pad(Limit),
    Normalize,
    JsonDocument,
    SortKey(bool, bool),
    OnlyRow,
    Places,
}

/// What an aggregate's functions may depend on among its [`Modifiers`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clauses {
    distinct: bool,
    ignore_nulls: bool,
    /// For each key, whether it ascends and whether its nulls come first.
    order: Vec<(bool, bool)>,
    /// Over a window, whether the frame only grows.
    grows: Option<bool>,
}

impl From<&Modifiers> for Clauses {
    fn from(modifiers: &Modifiers) -> Self {
        Self {
            distinct: modifiers.distinct,
            ignore_nulls: modifiers.ignore_nulls,
            order: modifiers.order_by.iter().map(|key| (key.asc, key.nulls_first)).collect(),
            grows: modifiers.over.as_ref().map(|over| over.frame.is_ever_expanding()),
        }
    }
}

impl Clauses {
    fn modifiers(&self) -> Modifiers {
        let over = |grows| {
            let (rows, here) = (WindowFrameUnits::Rows, WindowFrameBound::CurrentRow);
            let frame = match grows {
                true => WindowFrame::new(None),
                false => WindowFrame::new_bounds(rows, here.clone(), here),
            };
            Over { partition_by: Vec::new(), order_by: Vec::new(), frame }
        };
        Modifiers {
            distinct: self.distinct,
            filter: None,
            ignore_nulls: self.ignore_nulls,
            order_by: self
                .order
                .iter()
                .map(|&(asc, first)| ident("key").sort(asc, first))
                .collect(),
            over: self.grows.map(over),
        }
    }
}

fn stand_in((place, argument): (usize, &Argument)) -> Typed {
    let Argument { data_type, constant, units, written, declared } = argument.clone();
    let expr = constant.map_or_else(|| ident(place.to_string()), |it| Expr::Literal(it, None));
    Typed { expr, data_type, units, written, declared }
}

impl Ingredients {
    /// An expression that holds the functions which the builder makes.
    pub(super) fn replay(&self) -> Result<Expr> {
        let mut all: Vec<_> = self.arguments.iter().enumerate().map(stand_in).collect();
        let lacking = || Error::internal("A function's recipe lacks an argument.");
        let at = |place: usize| all.get(place).cloned().ok_or_else(lacking);
        let column = || at(1)?.declared.ok_or_else(lacking);
        let settings = &self.settings.clone().unwrap_or_default();
        let built = match &self.builder {
            Builder::Scalar(name) => functions::scalar(name, all, settings)?,
            Builder::Aggregate(name, clauses) => {
                functions::aggregate(name, all, clauses.modifiers(), settings)?
            }
            Builder::HigherOrder(name, lambdas) => {
                let bodies = all.split_off(all.len().saturating_sub(*lambdas)).into_iter();
                let lambdas = bodies.map(|body| Lambda { parameters: Vec::new(), body });
                functions::higher_order(name, all, lambdas.collect(), settings)?
            }
            Builder::Bind => {
                let body = all.pop().ok_or_else(lacking)?;
                functions::bind(all, Lambda { parameters: Vec::new(), body })
            }
            Builder::Zip(names) => functions::zip_named(all, names.clone(), settings)?,
            Builder::Extract => functions::extract_value(at(0)?, at(1)?, settings)?,
            Builder::UpdateField(path) => functions::update_field(at(0)?, path, at(1).ok())?,
            Builder::FieldsByName => functions::fields_by_name(at(0)?, &at(1)?.data_type)?,
            Builder::Cast(mode, units) => {
                types::cast_with_units(at(0)?, &at(1)?.data_type, *units, *mode, settings)?
            }
            Builder::Store(how) => types::store(at(0)?, &*column()?, *how, settings)?,
            Builder::CheckLength => types::check_length(at(0)?, &*column()?, settings)?,
            Builder::Pad(limit) => limit.clone().padding(at(0)?),
            Builder::JsonDocument => functions::json_document(at(0)?),
            Builder::Normalize => types::normalize(at(0)?),
            Builder::SortKey(descending, nulls_first) => {
                resolver::sort_key(at(0)?, *descending, *nulls_first)
            }
            Builder::OnlyRow => resolver::only_value(at(0)?, at(1)?),
            Builder::Places => resolver::places(at(0)?),
        };
        Ok(built.expr)
    }
}
