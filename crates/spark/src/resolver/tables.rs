//! The tables and views of one statement, each found once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::ScalarValue;

use super::Lowering;
use crate::engine::shared::Input;
use crate::plan::{AsOf, Cache, Expr, Name, Read, Udf, same_name};
use crate::types::{self, CastMode, Typed};
use crate::{Catalog, Error, Found, Result, Settings, TimeTravel};

/// Where the names inside a view are looked up.
#[derive(Clone, Copy, Default)]
pub struct Namespace<'a> {
    pub database: Option<&'a str>,
    pub temporary_views: &'a [String],
    pub pinned: &'a [(Name, Found)],
}

impl<'a> Namespace<'a> {
    pub fn pinned(&self, Name(wanted): &Name) -> Option<&'a Found> {
        let is_wanted = |Name(parts): &Name| {
            parts.len() == wanted.len() && parts.iter().zip(wanted).all(|(a, b)| same_name(a, b))
        };
        self.pinned.iter().find(|(name, _)| is_wanted(name)).map(|(_, view)| view)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Reference {
    name: Name,
    travel: Option<TimeTravel>,
    options: Vec<(String, String)>,
}

pub struct Tables<'a> {
    pub catalog: &'a dyn Catalog,
    /// A failure is kept until lowering reaches it, so that errors come in the statement's order.
    found: Mutex<HashMap<Reference, Result<Found>>>,
    /// What each name has stood for so far, in turn.
    used: Mutex<Vec<Used>>,
}

enum Used {
    Relation(Found),
    Function(Arc<Udf>),
}

impl<'a> Tables<'a> {
    pub fn new(catalog: &'a dyn Catalog) -> Self {
        Self { catalog, found: Mutex::default(), used: Mutex::default() }
    }

    /// Finds what `reads` name, and what the views among them read in turn.
    pub async fn fetch(&self, reads: Vec<&Read>, settings: &Settings) {
        let mut pending = self.references(reads, Namespace::default(), settings);
        while let Some(reference) = pending.pop() {
            if self.found().contains_key(&reference) {
                continue;
            }
            let found =
                self.catalog.find(&reference.name, reference.travel, &reference.options).await;
            pending.extend(found.iter().flat_map(|found| self.inside(found, settings)));
            self.found().insert(reference, found);
        }
    }

    /// What a view reads.
    fn inside(&self, found: &Found, settings: &Settings) -> Vec<Reference> {
        let Found::View { query, database, temporary_views, pinned, .. } = found else {
            return Vec::new();
        };
        let namespace = Namespace { database: database.as_deref(), temporary_views, pinned };
        let mut reads = query.tables();
        reads.retain(|read| namespace.pinned(&read.name).is_none());
        let deeper = pinned.iter().flat_map(|(_, view)| self.inside(view, settings));
        deeper.chain(self.references(reads, namespace, settings)).collect()
    }

    pub fn get(&self, read: &Read, namespace: Namespace, settings: &Settings) -> Result<Found> {
        let found = match namespace.pinned(&read.name) {
            Some(view) => Some(Ok(view.clone())),
            None => self
                .reference(read, namespace, settings)
                .map(|it| self.found().get(&it).cloned())?,
        };
        let found =
            found.ok_or_else(|| Error::unsupported(format!("Reading {} here", read.name)))??;
        self.used().push(Used::Relation(found.clone()));
        Ok(found)
    }

    /// The function that was registered under a name.
    pub fn registered(&self, name: &str) -> Option<Arc<Udf>> {
        self.catalog.registered(name).inspect(|udf| self.used().push(Used::Function(udf.clone())))
    }

    /// The result of `lower`, and all that it looked up, as `cache` tells one state from another.
    pub fn noting<T>(&self, cache: &Cache, lower: impl FnOnce() -> T) -> (T, Vec<Input>) {
        let before = self.used().len();
        let lowered = lower();
        let inputs = |used: &Used| match used {
            Used::Relation(found) => cache.inputs_of(found),
            Used::Function(udf) => vec![Input::Function(Arc::clone(udf))],
        };
        (lowered, self.used().iter().skip(before).flat_map(inputs).collect())
    }

    fn used(&self) -> MutexGuard<'_, Vec<Used>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn found(&self) -> MutexGuard<'_, HashMap<Reference, Result<Found>>> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A read whose timestamp is invalid is left out, and fails when `get` reaches it.
    fn references(
        &self,
        reads: Vec<&Read>,
        namespace: Namespace,
        settings: &Settings,
    ) -> Vec<Reference> {
        reads.into_iter().flat_map(|read| self.reference(read, namespace, settings)).collect()
    }

    fn reference(
        &self,
        read: &Read,
        namespace: Namespace,
        settings: &Settings,
    ) -> Result<Reference> {
        let is_temporary =
            |name| namespace.temporary_views.iter().any(|view| same_name(view, name));
        let name = match (namespace.database, read.name.0.as_slice()) {
            (Some(database), [table]) if !is_temporary(table) => {
                Name(vec![database.to_owned(), table.clone()])
            }
            _ => read.name.clone(),
        };
        let travel = read.as_of.as_deref().map(|as_of| self.travel(as_of, settings)).transpose()?;
        Ok(Reference { name, travel, options: read.options.clone() })
    }

    pub fn travel(&self, as_of: &AsOf, settings: &Settings) -> Result<TimeTravel> {
        match as_of {
            AsOf::Version(version) => Ok(TimeTravel::Version(*version)),
            AsOf::Timestamp(expr) => self.moment(expr, settings),
        }
    }

    fn moment(&self, expr: &Expr, settings: &Settings) -> Result<TimeTravel> {
        let class = "INVALID_TIME_TRAVEL_TIMESTAMP_EXPR.UNEVALUABLE";
        let value = Lowering::new(settings, self).constant(expr, class)?;
        let moment =
            types::cast(Typed::literal(value), &types::timestamp(), CastMode::Try, settings);
        match moment.ok().as_ref().and_then(Typed::constant) {
            Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) => {
                Ok(TimeTravel::Timestamp(*micros))
            }
            _ => Err(Error::new(
                "INVALID_TIME_TRAVEL_TIMESTAMP_EXPR.INPUT",
                format!("{expr} is not a timestamp. Write one as in '2024-01-31 12:00:00'."),
            )),
        }
    }
}
