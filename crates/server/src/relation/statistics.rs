//! `describe`, `summary` and `DataFrame.stat`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_spark::parse_column_name;
use bayou_spark::plan::{Call, Expr, Join, JoinCriteria, JoinKind, Node, Query, Step, Window};
use bayou_types::Name;

use super::group::grouped;
use super::rows::seed;
use super::{Input, constant};
use crate::error::required;
use crate::expression::literal::literal;
use crate::translate::Translator;
use crate::{Error, Result, proto};

const DESCRIBE: [&str; 5] = ["count", "mean", "stddev", "min", "max"];
const SUMMARY: [&str; 8] = ["count", "mean", "stddev", "min", "25%", "50%", "75%", "max"];

impl Translator<'_> {
    pub(super) fn describe(&mut self, describe: &proto::StatDescribe) -> Result<Node> {
        let mut input = self.input(&describe.input)?;
        if !describe.cols.is_empty() && describe.cols != ["*"] {
            let items = describe.cols.iter().map(|name| column(name)).collect::<Result<_>>()?;
            input = over(Node::Project { input, items });
        }
        Ok(Node::Step { input, step: Box::new(Step::Summary(DESCRIBE.map(String::from).into())) })
    }

    pub(super) fn summary(&mut self, summary: &proto::StatSummary) -> Result<Node> {
        let names = match summary.statistics.as_slice() {
            [] => SUMMARY.map(String::from).into(),
            given => given.to_vec(),
        };
        self.step(&summary.input, Step::Summary(names))
    }

    pub(super) fn crosstab(&mut self, given: &proto::StatCrosstab) -> Result<Node> {
        let label =
            |name: &str| Ok::<_, crate::Error>(or(cast(column(name)?, DataType::Utf8), "null"));
        let key = label(&given.col1)?.alias(format!("{}_{}", given.col1, given.col2));
        let (input, count) = (self.input(&given.input)?, Expr::call("count", vec![constant(1)]));
        let counts = self.pivot(input, vec![key], label(&given.col2)?, Vec::new(), vec![count])?;
        let zeros = Step::Fill { columns: Vec::new(), value: constant(0_i64) };
        Ok(Node::Step { input: over(counts), step: Box::new(zeros) })
    }

    pub(super) fn covariance(&mut self, cov: &proto::StatCov) -> Result<Node> {
        let value = Expr::call("covar_samp", vec![or_zero(&cov.col1)?, or_zero(&cov.col2)?]);
        self.one_value(&cov.input, or(value, 0.0).alias("cov"))
    }

    pub(super) fn correlation(&mut self, corr: &proto::StatCorr) -> Result<Node> {
        if let Some(method) = corr.method.as_ref().filter(|method| *method != "pearson") {
            return Err(Error::lacking(format_args!("The correlation `{method}`")));
        }
        let value = Expr::call("corr", vec![or_zero(&corr.col1)?, or_zero(&corr.col2)?]);
        self.one_value(&corr.input, or(value, f64::NAN).alias("corr"))
    }

    /// Any relative error is met by the most accurate answer.
    pub(super) fn quantiles(&mut self, given: &proto::StatApproxQuantile) -> Result<Node> {
        let array = |items| Expr::call("array", items);
        let places = array(given.probabilities.iter().copied().map(constant).collect());
        let each = given.cols.iter().map(|name| {
            let value = cast(column(name)?, DataType::Float64);
            let value = Expr::call("nanvl", vec![value, constant(None::<f64>)]);
            let found =
                Expr::call("percentile_approx", vec![value, places.clone(), constant(i32::MAX)]);
            Ok(Expr::call("coalesce", vec![found, array(Vec::new())]))
        });
        self.one_value(&given.input, array(each.collect::<Result<_>>()?).alias("approx_quantile"))
    }

    fn one_value(&mut self, input: &Input, value: Expr) -> Result<Node> {
        Ok(grouped(self.input(input)?, Vec::new(), vec![value]))
    }

    /// Exactly the values that are frequent, where Spark may list others too.
    pub(super) fn frequent_items(&mut self, given: &proto::StatFreqItems) -> Result<Node> {
        let (input, support) = (self.input(&given.input)?, given.support.unwrap_or(0.01));
        let mut lists = given.cols.iter().map(|name| frequent(Arc::clone(&input), name, support));
        let first = lists.next().unwrap_or(Ok(Node::OneRow))?;
        lists.try_fold(first, |left, right| {
            let (kind, criteria) = (JoinKind::Inner, JoinCriteria::None);
            let join =
                Join { left: over(left), right: over(right?), kind, criteria, lateral: false };
            Ok(Node::Join(Box::new(join)))
        })
    }

    pub(super) fn sample_by(&mut self, given: &proto::StatSampleBy) -> Result<Node> {
        let (key, mut branches) = (self.expr(required(&given.col, "column")?)?, Vec::new());
        for stratum in &given.fractions {
            if !(0.0..=1.0).contains(&stratum.fraction) {
                let message = format!("A stratum's fraction is 0 to 1, not {}.", stratum.fraction);
                return Err(Error::invalid("INVALID_FRACTION", message));
            }
            let value = literal(required(&stratum.stratum, "stratum")?)?;
            branches
                .extend([Expr::call("<=>", vec![key.clone(), value]), constant(stratum.fraction)]);
        }
        branches.extend([constant(true), constant(0.0)]);
        let drawn = Expr::call("rand", vec![constant(seed(given.seed))]);
        let condition = Expr::call("<", vec![drawn, Expr::call("when", branches)]);
        Ok(Node::Filter { input: self.input(&given.input)?, condition })
    }
}

/// One row, with the list of the column's values that fill at least `support` of the rows.
fn frequent(input: Arc<Query>, name: &str, support: f64) -> Result<Node> {
    let (named, count) =
        (|name: &str| Expr::column(Name::simple(name)), Expr::call("count", vec![constant(1)]));
    let over_all = Some(Window::Spec(Box::default()));
    let total =
        Call { name: "sum".into(), args: vec![count.clone()], over: over_all, ..Call::default() };
    let share = Expr::call("/", vec![count, Expr::Call(Box::new(total))]).alias("share");
    let input = over(grouped(input, vec![column(name)?.alias("item")], vec![share]));
    let condition = Expr::call(">=", vec![named("share"), constant(support)]);
    let list = Expr::call("collect_list", vec![named("item")]).alias(format!("{name}_freqItems"));
    Ok(grouped(over(Node::Filter { input, condition }), Vec::new(), vec![list]))
}

fn over(node: Node) -> Arc<Query> {
    Arc::new(node.into())
}

fn column(name: &str) -> Result<Expr> {
    Ok(Expr::column(parse_column_name(name)?))
}

fn cast(expr: Expr, data_type: DataType) -> Expr {
    expr.cast(data_type)
}

fn or(value: Expr, otherwise: impl Into<datafusion::common::ScalarValue>) -> Expr {
    Expr::call("coalesce", vec![value, constant(otherwise)])
}

/// `stat.cov` and `stat.corr` count NULL as 0, where the functions of those names skip it.
fn or_zero(name: &str) -> Result<Expr> {
    Ok(or(cast(column(name)?, DataType::Float64), 0.0))
}
