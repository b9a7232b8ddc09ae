//! Arguments that are costly to read, and seldom change from row to row: patterns, zones and paths.

use std::sync::Arc;

use super::call::Call;
use crate::Result;

type Prepare<T> = dyn Fn(&str) -> Result<T> + Send + Sync;

/// What a text stands for, kept for as long as the rows repeat that text.
#[derive(Clone)]
pub struct Prepared<T> {
    last: Option<(String, T)>,
    prepare: Arc<Prepare<T>>,
}

impl<T> Prepared<T> {
    pub fn new(prepare: impl Fn(&str) -> Result<T> + Send + Sync + 'static) -> Self {
        Self { last: None, prepare: Arc::new(prepare) }
    }

    /// Prepares the argument at `index` now, and so for all batches, if it is a constant.
    pub fn ahead(mut self, call: &Call, index: usize) -> Result<Self> {
        if let Ok(constant) = call.constant(index) {
            self.get(constant.str())?;
        }
        Ok(self)
    }

    #[inline]
    pub fn get(&mut self, text: &str) -> Result<&mut T> {
        if self.last.as_ref().is_some_and(|(known, _)| known != text) {
            self.last = None;
        }
        match &mut self.last {
            Some((_, prepared)) => Ok(prepared),
            empty => Ok(&mut empty.insert((text.to_owned(), (self.prepare)(text)?)).1),
        }
    }
}
