//! Plans as bytes: the sealed steps that Ballista handles, and the operators and functions in them.

mod functions;
mod operators;
mod step;

pub use self::functions::FunctionCodec;
pub use self::operators::pack_operator;
pub use self::step::{Step, StepCodec, Work, opened, payloads};
