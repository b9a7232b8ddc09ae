//! The sources that there are.

use crate::delta::DeltaSource;
use crate::files::FileSource;
use crate::noop::NoopSource;
use crate::rate::RateSource;
use crate::{Error, Result, Source};
use bayou_spark::text::TextKind;
use bayou_table::FileKind;
use bayou_types::same_name;
use itertools::Itertools;
use std::sync::Arc;

#[derive(Clone)]
pub struct Sources(Arc<[Arc<dyn Source>]>);

impl Default for Sources {
    fn default() -> Self {
        Self(Arc::new([
            Arc::new(DeltaSource) as Arc<dyn Source>,
            Arc::new(FileSource(FileKind::Parquet)),
            Arc::new(FileSource(FileKind::Text(TextKind::Csv))),
            Arc::new(FileSource(FileKind::Text(TextKind::Json))),
            Arc::new(FileSource(FileKind::Text(TextKind::Lines))),
            Arc::new(FileSource(FileKind::Binary)),
            Arc::new(RateSource),
            Arc::new(NoopSource),
        ]))
    }
}

impl Sources {
    pub fn with(&self, source: Arc<dyn Source>) -> Result<Self> {
        if self.get(source.name()).is_ok() {
            let message = format!("There is a source named {} already.", source.name());
            return Err(Error::invalid("DATA_SOURCE_ALREADY_EXISTS", message));
        }
        Ok(Self(self.0.iter().cloned().chain([source]).collect()))
    }

    pub fn get(&self, format: &str) -> Result<Arc<dyn Source>> {
        let format = format.trim().to_lowercase();
        self.0.iter().find(|source| same_name(source.name(), &format)).cloned().ok_or_else(|| {
            let known = self.0.iter().map(|source| source.name()).join(", ");
            let message = format!("The format {format} is not supported. Use one of {known}.");
            Error::unsupported("DATA_SOURCE_NOT_FOUND", message)
        })
    }
}
