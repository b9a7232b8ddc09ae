//! EXPLAIN of a command that writes.

use std::sync::Arc;

use datafusion::physical_plan::displayable;
use parking_lot::Mutex;

use crate::{Error, Plan};

/// Takes down the plans of a command, which then stops short of writing. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Explained(Arc<Mutex<String>>);

impl Explained {
    /// The class of the error that stops the command.
    pub const STOP: &str = "ONLY_PLANNED";

    pub fn plans(&self) -> String {
        self.0.lock().clone()
    }

    pub fn end(&self, plan: Option<&Plan>) -> Error {
        let text = plan.map(|plan| displayable(plan.as_ref()).indent(false).to_string());
        self.0.lock().extend(text);
        Error::invalid(Self::STOP, "The statement was only planned.")
    }
}
