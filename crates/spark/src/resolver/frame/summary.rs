//! `describe` and `summary`: one aggregation, whose values are then stacked as rows of text.

use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::functions::{self, Modifiers};
use crate::resolver::Lowering;
use crate::resolver::groups::Groups;
use crate::resolver::scope::{Column, Relation};
use crate::resolver::select::Output;
use crate::resolver::star::Item;
use crate::types::{self, CastMode, Typed};
use crate::{Error, Result};

impl Lowering<'_> {
    pub(super) fn summary(&self, input: Relation, statistics: &[String]) -> Result<Relation> {
        let is_summed = |it: &&Column| it.data_type.is_numeric() || it.data_type == DataType::Utf8;
        let columns = input.scope.visible().filter(is_summed).collect_vec();
        let (mut output, mut rows) = (Output::default(), Vec::new());
        for statistic in statistics {
            let mut row = vec![Typed::literal(statistic.as_str().into())];
            for column in &columns {
                let value = self.statistic(&statistic.to_lowercase(), column.typed())?;
                let text = types::cast(value, &DataType::Utf8, CastMode::Ansi, self.settings)?;
                let item = Item::new(statistic, text);
                row.push(item.column.typed());
                output.items.push(item);
            }
            rows.push(row);
        }
        let names = columns.iter().map(|column| column.name.clone());
        let names = std::iter::once("summary".to_owned()).chain(names).collect_vec();
        let mut groups = Groups::new(Vec::new(), &input.scope)?;
        groups.lift_output(&mut output)?;
        let plan = output.compute(groups.build(input.plan, None, Vec::new())?)?;
        self.stacked(Relation::new(plan, Vec::new()), rows, &names)
    }

    fn statistic(&self, name: &str, value: Typed) -> Result<Typed> {
        let number = || match value.data_type {
            DataType::Utf8 => {
                types::cast(value.clone(), &DataType::Float64, CastMode::Try, self.settings)
            }
            _ => Ok(value.clone()),
        };
        let percent = name.strip_suffix('%').and_then(|percent| percent.parse::<f64>().ok());
        let (function, args) = match (name, percent) {
            (_, Some(percent)) => {
                ("percentile_approx", vec![number()?, Typed::literal((percent / 100.0).into())])
            }
            ("mean" | "stddev", _) => (name, vec![number()?]),
            ("count" | "min" | "max" | "approx_count_distinct", _) => (name, vec![value]),
            ("count_distinct", _) => ("count", vec![value]),
            _ => {
                let message = format!(
                    "`{name}` is not a statistic. There are count, count_distinct, \
                     approx_count_distinct, mean, stddev, min, max, and percentiles such as 75%."
                );
                return Err(Error::new("UNRECOGNIZED_STATISTIC", message));
            }
        };
        let modifiers = Modifiers { distinct: name == "count_distinct", ..Modifiers::default() };
        functions::aggregate(function, args, modifiers, self.settings)
    }
}
