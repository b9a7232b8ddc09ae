//! A function's recipe in a form that can be sent.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_engine::function::FunctionUdf;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, WindowFunctionDefinition,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Argument, Builder, Ingredients};
use crate::functions::{Apply, Gather, Variance};
use crate::types::kernel::Kernel;
use crate::types::{Units, Zone};
use crate::{Error, Result, Settings};

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Scalar(ScalarUDF),
    Aggregate(AggregateUDF),
    HigherOrder(HigherOrderUDF),
}

pub struct Packed {
    pub text: String,
    /// One row, with two columns for each argument: its value or a null, and a null list whose
    /// item is the column that it was declared as.
    pub arguments: RecordBatch,
}

#[derive(Serialize, Deserialize)]
struct Text {
    name: String,
    guarded: bool,
    builder: Builder,
    turn: usize,
    /// For each argument: whether it is constant, whether it was written so, and its units.
    arguments: Vec<(bool, bool, Option<Units>)>,
    settings: Option<PackedSettings>,
}

#[derive(Serialize, Deserialize)]
struct PackedSettings {
    time_zone: String,
    now_micros: i64,
    database: String,
    ansi: bool,
    last_key_wins: bool,
    seed_salt: i64,
}

impl Function {
    pub fn name(&self) -> &str {
        match self {
            Self::Scalar(function) => function.name(),
            Self::Aggregate(function) => function.name(),
            Self::HigherOrder(function) => function.name(),
        }
    }

    /// `None` if the function is not one of ours, or can run only in this process.
    pub fn pack(&self) -> Result<Option<Packed>> {
        let Some((recipe, turn)) = self.origin() else { return Ok(None) };
        let flags = |it: &Argument| (it.constant.is_some(), it.written, it.units);
        let text = Text {
            name: self.name().to_owned(),
            guarded: self.udf().is_some_and(|udf| udf.is_guarded),
            builder: recipe.builder.clone(),
            turn: *turn,
            arguments: recipe.arguments.iter().map(flags).collect(),
            settings: recipe.settings.clone().map(PackedSettings::from),
        };
        let columns: Vec<_> = recipe.arguments.iter().map(columns).flatten_ok().try_collect()?;
        let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        Ok(Some(Packed {
            text: serde_json::to_string(&text).map_err(unreadable)?,
            arguments: RecordBatch::try_new_with_options(schema, columns, &one_row)?,
        }))
    }

    pub fn unpack(packed: Packed) -> Result<Self> {
        let text: Text = serde_json::from_str(&packed.text).map_err(unreadable)?;
        let columns = packed.arguments.columns().iter().tuples();
        let recipe = Ingredients {
            builder: text.builder,
            arguments: text.arguments.into_iter().zip(columns).map(argument).try_collect()?,
            settings: text.settings.map(PackedSettings::unpack).transpose()?,
            turns: 0.into(),
        };
        let is_wanted = |function: &Self| {
            function.origin().is_some_and(|(made, turn)| {
                (*turn, &made.builder, &made.arguments)
                    == (text.turn, &recipe.builder, &recipe.arguments)
            })
        };
        let mut found = None;
        recipe.replay()?.apply(|expr| {
            found = Self::called_by(expr).filter(is_wanted);
            Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })?;
        let adjusted = |function: Self| match function.kernel() {
            Some(kernel) => Self::Scalar(FunctionUdf::wrap(
                Arc::new(kernel.clone().like_sent(&text.name)),
                text.guarded,
            )),
            None => function,
        };
        let found = found.map(adjusted).filter(|function| function.name() == text.name);
        found.ok_or_else(|| Error::internal(format!("`{}` was not built again.", text.name)))
    }

    fn called_by(expr: &Expr) -> Option<Self> {
        Some(match expr {
            Expr::ScalarFunction(call) => Self::Scalar(call.func.as_ref().clone()),
            Expr::AggregateFunction(call) => Self::Aggregate(call.func.as_ref().clone()),
            Expr::HigherOrderFunction(call) => Self::HigherOrder(call.func.as_ref().clone()),
            Expr::WindowFunction(call) => match &call.fun {
                WindowFunctionDefinition::AggregateUDF(it) => Self::Aggregate(it.as_ref().clone()),
                WindowFunctionDefinition::WindowUDF(_) => return None,
            },
            _ => return None,
        })
    }

    fn udf(&self) -> Option<&FunctionUdf> {
        if let Self::Scalar(function) = self { function.inner().downcast_ref() } else { None }
    }

    fn kernel(&self) -> Option<&Kernel> {
        (&*self.udf()?.function as &dyn Any).downcast_ref()
    }

    fn origin(&self) -> Option<&(Arc<Ingredients>, usize)> {
        let identity = match self {
            Self::Scalar(_) => &self.kernel()?.identity,
            Self::Aggregate(function) => match function.inner().downcast_ref::<Gather>() {
                Some(gather) => &gather.identity,
                None => &function.inner().downcast_ref::<Variance>()?.identity,
            },
            Self::HigherOrder(function) => {
                &(function.inner().as_ref() as &dyn Any).downcast_ref::<Apply>()?.identity
            }
        };
        identity.origin.as_ref()
    }
}

fn columns(argument: &Argument) -> Result<[ArrayRef; 2]> {
    let value = match &argument.constant {
        Some(constant) => constant.to_array()?,
        None => new_null_array(&argument.data_type, 1),
    };
    if *value.data_type() != argument.data_type {
        return Err(Error::internal("A constant is not of its type."));
    }
    let declared = argument.declared.clone().map_or(DataType::Null, DataType::List);
    Ok([value, new_null_array(&declared, 1)])
}

fn argument(
    (flags, (value, declared)): ((bool, bool, Option<Units>), (&ArrayRef, &ArrayRef)),
) -> Result<Argument> {
    let (is_constant, written, units) = flags;
    Ok(Argument {
        data_type: value.data_type().clone(),
        constant: is_constant.then(|| ScalarValue::try_from_array(value, 0)).transpose()?,
        units,
        written,
        declared: match declared.data_type() {
            DataType::List(column) => Some(Arc::clone(column)),
            _ => None,
        },
    })
}

impl From<Settings> for PackedSettings {
    fn from(settings: Settings) -> Self {
        let Settings {
            time_zone,
            now_micros,
            database,
            ansi,
            last_key_wins,
            seed_salt,
            is_streaming: _,
            recursion: _,
        } = settings;
        let time_zone = time_zone.to_string();
        Self { time_zone, now_micros, database, ansi, last_key_wins, seed_salt }
    }
}

impl PackedSettings {
    fn unpack(self) -> Result<Settings> {
        let Self { time_zone, now_micros, database, ansi, last_key_wins, seed_salt } = self;
        let time_zone = Zone::parse(&time_zone)?;
        Ok(Settings {
            time_zone,
            now_micros,
            database,
            ansi,
            last_key_wins,
            seed_salt,
            ..Settings::default()
        })
    }
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::internal(format!("A function's recipe is unreadable: {error}"))
}
