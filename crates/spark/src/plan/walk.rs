//! What an expression or a query contains.

use std::sync::Arc;

use bayou_types::same_name;

use super::*;

impl Expr {
    /// The operands. A subquery's own expressions are not among them.
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Alias { expr, .. } | Self::Annotated { expr, .. } | Self::Cast { expr, .. } => {
                vec![expr]
            }
            Self::UpdateField { value, new, .. } => {
                std::iter::once(value).chain(new).map(Box::as_ref).collect()
            }
            Self::Field { value, .. } | Self::Secret(value) => vec![value],
            Self::Index { value, key } => vec![value, key],
            Self::Lambda { body, .. } => vec![body],
            Self::InSubquery { values, .. } => values.iter().collect(),
            Self::Call(call) => call.children(),
            Self::Literal(_)
            | Self::TypedLiteral { .. }
            | Self::Interval { .. }
            | Self::Column { .. }
            | Self::Star { .. }
            | Self::Columns(_)
            | Self::ScalarSubquery(_)
            | Self::Exists(_)
            | Self::Default => Vec::new(),
        }
    }

    /// Whether this expression, or an operand at any depth, passes `test`.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.any(test))
    }

    pub fn subquery(&self) -> Option<&Arc<Query>> {
        match self {
            Self::ScalarSubquery(query) | Self::Exists(query) | Self::InSubquery { query, .. } => {
                Some(query)
            }
            _ => None,
        }
    }

    /// Its references to the columns of particular DataFrames, those in subqueries too.
    pub(crate) fn frame_columns(&self) -> Vec<&Expr> {
        let mut finder = Finder { is_deep: true, ..Finder::default() };
        finder.expr(self);
        finder.uses.frame_columns
    }

    pub fn without_alias(&self) -> &Expr {
        match self {
            Self::Alias { expr, .. } => expr.without_alias(),
            other => other,
        }
    }

    /// What its subqueries use.
    pub fn uses(&self) -> Uses<'_> {
        let mut finder = Finder::default();
        finder.expr(self);
        finder.uses
    }
}

impl Call {
    fn children(&self) -> Vec<&Expr> {
        let order = self.order_by.iter().map(|key| &key.expr);
        let mut children: Vec<_> = self.args.iter().chain(&self.filter).chain(order).collect();
        if let Some(Window::Spec(spec)) = &self.over {
            children.extend(spec.exprs());
        }
        children
    }
}

impl WindowSpec {
    pub(crate) fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.partition_by.iter().chain(self.order_by.iter().map(|key| &key.expr))
    }
}

impl Query {
    pub fn uses(&self) -> Uses<'_> {
        let mut finder = Finder::default();
        finder.query(self);
        finder.uses
    }

    /// Its references to the columns of particular DataFrames.
    pub(crate) fn frame_columns(&self) -> Vec<&Expr> {
        let mut finder = Finder { is_deep: true, ..Finder::default() };
        finder.query(self);
        finder.uses.frame_columns
    }

    /// The names of the functions that it calls.
    pub fn functions(&self) -> Vec<&str> {
        let calls = self.all_exprs().into_iter().filter_map(|expr| match expr {
            Expr::Call(call) => Some(call.name.as_str()),
            _ => None,
        });
        calls.collect()
    }

    /// Its expressions and their operands, at any depth.
    pub(crate) fn all_exprs(&self) -> Vec<&Expr> {
        let mut finder = Finder { is_deep: true, ..Finder::default() };
        finder.query(self);
        finder.exprs
    }

    /// Whether any step of it says how rows are to be shared out.
    pub(crate) fn is_distributed(&self) -> bool {
        matches!(self.node, Node::Distribute { .. })
            || self.node.inputs().into_iter().any(Self::is_distributed)
    }
}

impl Node {
    pub(super) fn inputs(&self) -> Vec<&Query> {
        match self {
            Self::Read(_) | Self::OneRow | Self::Values(_) | Self::Local(_) => vec![],
            Self::TableFunction { .. } | Self::Provided(_) => vec![],
            Self::Project { input, .. }
            | Self::Edit { input, .. }
            | Self::Step { input, .. }
            | Self::Filter { input, .. }
            | Self::Distinct(input)
            | Self::Sort { input, .. }
            | Self::Distribute { input, .. }
            | Self::Limit { input, .. }
            | Self::Alias { input, .. }
            | Self::With { input, .. }
            | Self::WithWindows { input, .. } => vec![input],
            Self::Aggregate(aggregate) => vec![&aggregate.input],
            Self::Generate(generate) => vec![&generate.input],
            Self::Pivot(pivot) => vec![&pivot.input],
            Self::Unpivot(unpivot) => vec![&unpivot.input],
            Self::MapRows(map) => map.inputs.iter().map(|(input, _)| input.as_ref()).collect(),
            Self::Join(join) => vec![&join.left, &join.right],
            Self::SetOperation { inputs, .. } | Self::UnionByName { inputs, .. } => {
                inputs.iter().map(Arc::as_ref).collect()
            }
        }
    }

    fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Values(rows) => rows.iter().flatten().collect(),
            Self::TableFunction { args: exprs, .. }
            | Self::Project { items: exprs, .. }
            | Self::Distribute { keys: exprs, .. } => exprs.iter().collect(),
            Self::Filter { condition, .. } => vec![condition],
            Self::Aggregate(aggregate) => {
                let keys = aggregate.grouping.keys();
                keys.iter().chain(&aggregate.items).chain(&aggregate.having).collect()
            }
            Self::Join(join) => match &join.criteria {
                JoinCriteria::On(condition) => vec![condition],
                _ => Vec::new(),
            },
            Self::Generate(generate) => generate.generator.children(),
            Self::Pivot(pivot) => {
                pivot.keys.iter().flatten().chain(&pivot.aggregates).chain(&pivot.columns).collect()
            }
            Self::MapRows(map) => map.inputs.iter().flat_map(|(_, keys)| keys).collect(),
            Self::Edit { edit, .. } => edit.exprs().iter().collect(),
            Self::Step { step, .. } => step.exprs(),
            Self::Sort { keys, .. } => keys.iter().map(|key| &key.expr).collect(),
            Self::WithWindows { windows, .. } => windows.iter().flat_map(|w| w.1.exprs()).collect(),
            Self::Read(_)
            | Self::Local(_)
            | Self::Provided(_)
            | Self::OneRow
            | Self::Unpivot(_)
            | Self::Distinct(_)
            | Self::Limit { .. }
            | Self::SetOperation { .. }
            | Self::UnionByName { .. }
            | Self::Alias { .. }
            | Self::With { .. } => Vec::new(),
        }
    }
}

impl Grouping {
    /// The keys as written.
    pub fn keys(&self) -> &[Expr] {
        match self {
            Self::Keys(keys) | Self::Sets { keys, .. } => keys,
            Self::All => &[],
        }
    }
}

/// What a query needs from outside, short of what is inside its analyzed parts.
#[derive(Default)]
pub struct Uses<'a> {
    /// Tables and views. Common table expressions are not among them.
    pub reads: Vec<&'a Read>,
    pub analyzed: Vec<&'a Query>,
    pub frame_columns: Vec<&'a Expr>,
}

#[derive(Default)]
struct Finder<'a> {
    /// Whether it looks into the parts that are analyzed.
    is_deep: bool,
    common: Vec<&'a str>,
    uses: Uses<'a>,
    exprs: Vec<&'a Expr>,
}

impl<'a> Finder<'a> {
    fn query(&mut self, query: &'a Query) {
        if query.analyzed.is_some() && !self.is_deep {
            return self.uses.analyzed.push(query);
        }
        let outer = self.common.len();
        match &query.node {
            Node::Read(read) if !self.is_common(&read.name) => self.uses.reads.push(read),
            Node::With { tables, .. } => {
                for table in tables {
                    self.common.extend(table.may_recur.then_some(table.name.as_str()));
                    self.query(&table.query);
                    self.common.push(&table.name);
                }
            }
            _ => {}
        }
        query.node.inputs().into_iter().for_each(|input| self.query(input));
        query.node.exprs().into_iter().for_each(|expr| self.expr(expr));
        self.common.truncate(outer);
    }

    fn expr(&mut self, expr: &'a Expr) {
        if matches!(expr, Expr::Column { plan_id: Some(_), .. } | Expr::Columns(_)) {
            self.uses.frame_columns.push(expr);
        }
        self.exprs.push(expr);
        if let Some(query) = expr.subquery() {
            self.query(query);
        }
        expr.children().into_iter().for_each(|child| self.expr(child));
    }

    fn is_common(&self, name: &Name) -> bool {
        name.0.len() == 1 && self.common.iter().any(|common| same_name(common, name.last()))
    }
}
