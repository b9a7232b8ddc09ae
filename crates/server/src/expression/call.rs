//! Function calls, with their windows and lambdas.

use bayou_spark::plan::{Call, Expr, Frame, FrameBound, FrameUnits, Selection, Window, WindowSpec};
use bayou_spark::types::plain;
use datafusion::common::ScalarValue;

use crate::error::required;
use crate::proto::expression::window::WindowFrame;
use crate::proto::expression::window::window_frame::frame_boundary::Boundary;
use crate::proto::expression::window::window_frame::{FrameBoundary, FrameType};
use crate::proto::{self, expression as wire};
use crate::translate::Translator;
use crate::{Error, Result, types};

impl Translator<'_> {
    pub(super) fn function(
        &mut self,
        name: &str,
        arguments: &[proto::Expression],
        distinct: bool,
    ) -> Result<Expr> {
        let name = if name == "==" { "=".to_owned() } else { name.to_lowercase() };
        let mut call = Call { name, args: self.exprs(arguments)?, distinct, ..Call::default() };
        match (call.name.as_str(), call.args.as_mut_slice()) {
            ("count", [all @ Expr::Columns(Selection::Of(_))]) if !distinct => *all = Expr::star(),
            ("nth_value", [_, _, Expr::Literal(ScalarValue::Boolean(ignore_nulls))]) => {
                call.ignore_nulls = *ignore_nulls;
                call.args.truncate(2);
            }
            ("from_json", [_, Expr::Literal(schema), ..])
                if let Some(Some(json)) = schema.try_as_str()
                    && json.starts_with('{') =>
            {
                *schema = ScalarValue::try_from(plain(&types::parse_json(json)?))?;
            }
            // A chain of `&` or of `|` becomes one flat call, as in SQL.
            ("and" | "or", [Expr::Call(first), last]) if first.name == call.name => {
                first.args.push(std::mem::replace(last, Expr::Default));
                call.args = std::mem::take(&mut first.args);
            }
            _ => {}
        }
        Ok(Expr::Call(Box::new(if self.is_final { call.with_seed() } else { call })))
    }

    pub(super) fn lambda(&mut self, lambda: &wire::LambdaFunction) -> Result<Expr> {
        let parameters = lambda.arguments.iter().map(variable_name).collect();
        Ok(Expr::Lambda { parameters, body: self.operand(&lambda.function)? })
    }

    pub(super) fn window(&mut self, window: &wire::Window) -> Result<Expr> {
        let spec = WindowSpec {
            partition_by: self.exprs(&window.partition_spec)?,
            order_by: self.sort_keys(&window.order_spec)?,
            frame: window.frame_spec.as_ref().map(|frame| self.frame(frame)).transpose()?,
        };
        match *self.operand(&window.window_function)? {
            Expr::Call(call) if call.over.is_none() => {
                Ok(Expr::Call(Box::new(Call { over: Some(Window::Spec(Box::new(spec))), ..*call })))
            }
            other => Err(Error::invalid(
                "UNSUPPORTED_EXPR_FOR_WINDOW",
                format!("Only an aggregate or a window function takes a window, not {other}."),
            )),
        }
    }

    fn frame(&mut self, frame: &WindowFrame) -> Result<Frame> {
        let is_rows = frame.frame_type() == FrameType::Row;
        Ok(Frame {
            units: if is_rows { FrameUnits::Rows } else { FrameUnits::Range },
            start: self.bound(required(&frame.lower, "frame")?, FrameBound::UnboundedPreceding)?,
            end: self.bound(required(&frame.upper, "frame")?, FrameBound::UnboundedFollowing)?,
        })
    }

    /// An offset that precedes the row is negative.
    fn bound(&mut self, bound: &FrameBoundary, unbounded: FrameBound) -> Result<FrameBound> {
        Ok(match required(&bound.boundary, "frame")? {
            Boundary::CurrentRow(_) => FrameBound::CurrentRow,
            Boundary::Unbounded(_) => unbounded,
            Boundary::Value(offset) => FrameBound::Following(self.expr(offset)?),
        })
    }
}

/// The client calls its variables `x_1` and so on, which must not hide columns of those names.
pub(super) fn variable_name(variable: &wire::UnresolvedNamedLambdaVariable) -> String {
    format!("<{}>", variable.name_parts.join("."))
}
