//! Joins and set operations.

use bayou_spark::plan::{Join, JoinCriteria, JoinKind, Node, SetOperator};

use crate::error::malformed;
use crate::proto::join::JoinType;
use crate::proto::set_operation::SetOpType;
use crate::translate::Translator;
use crate::{Error, Result, proto};

impl Translator<'_> {
    pub(super) fn join(&mut self, join: &proto::Join) -> Result<Node> {
        if join.join_data_type.is_some() {
            return Err(Error::lacking("joinWith"));
        }
        let criteria = match join.using_columns.as_slice() {
            [] => self.criteria(&join.join_condition)?,
            names => JoinCriteria::Using(names.to_vec()),
        };
        let (left, right) = (self.input(&join.left)?, self.input(&join.right)?);
        let kind = kind(join.join_type());
        Ok(Node::Join(Box::new(Join { left, right, kind, criteria, lateral: false })))
    }

    pub(super) fn lateral_join(&mut self, join: &proto::LateralJoin) -> Result<Node> {
        let (left, right) = (self.input(&join.left)?, self.input(&join.right)?);
        let (kind, criteria) = (kind(join.join_type()), self.criteria(&join.join_condition)?);
        Ok(Node::Join(Box::new(Join { left, right, kind, criteria, lateral: true })))
    }

    fn criteria(&mut self, condition: &Option<proto::Expression>) -> Result<JoinCriteria> {
        condition.as_ref().map_or(Ok(JoinCriteria::None), |on| self.expr(on).map(JoinCriteria::On))
    }

    /// Programs unite DataFrames in loops, so a chain of one kind of union becomes one flat node.
    pub(super) fn set_operation(&mut self, given: &proto::SetOperation) -> Result<Node> {
        let (left, right) = (self.input(&given.left_input)?, self.input(&given.right_input)?);
        let (all, allow_missing) = (given.is_all(), given.allow_missing_columns());
        let operator = match given.set_op_type() {
            SetOpType::Union => SetOperator::Union,
            SetOpType::Intersect => SetOperator::Intersect,
            SetOpType::Except => SetOperator::Except,
            SetOpType::Unspecified => return Err(malformed("a set operation has no kind")),
        };
        let is_stack = all && operator == SetOperator::Union;
        if given.by_name() && !is_stack {
            return Err(Error::lacking("Matching by name in any set operation but unionByName"));
        }
        let inputs = vec![left, right];
        Ok(match given.by_name() {
            true => Node::UnionByName { inputs, allow_missing },
            false => Node::SetOperation { operator, all, inputs },
        })
    }
}

fn kind(given: JoinType) -> JoinKind {
    match given {
        JoinType::Unspecified | JoinType::Inner | JoinType::Cross => JoinKind::Inner,
        JoinType::LeftOuter => JoinKind::Left,
        JoinType::RightOuter => JoinKind::Right,
        JoinType::FullOuter => JoinKind::Full,
        JoinType::LeftSemi => JoinKind::Semi,
        JoinType::LeftAnti => JoinKind::Anti,
    }
}
