//! The tables and views of one statement, each found once.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::Fields;
use bayou_engine::python::Udf;
use bayou_types::{Name, same_name};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{Analyzed, Lowering};
use crate::cache::{Cache, Input};
use crate::plan::{AsOf, Expr, Query, Read, ReadOptions, Uses};
use crate::types::{self, CastMode, Typed};
use crate::{Error, Found, Listing, Lookup, Result, Settings, TimeTravel};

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
    options: ReadOptions,
}

pub struct Tables<'a> {
    pub catalog: &'a dyn Lookup,
    /// A failure is kept until lowering reaches it, so that errors come in the statement's order.
    found: Mutex<HashMap<Reference, Result<Found>>>,
    functions: Mutex<HashMap<String, Arc<Udf>>>,
    /// What each name has stood for so far, in turn.
    used: Mutex<Vec<Used>>,
}

enum Used {
    Relation(Found),
    Function(Arc<Udf>),
}

/// What the names in a DataFrame's own node, and in the views that it reads, stood for.
pub struct Names {
    found: HashMap<Reference, Found>,
    functions: HashMap<String, Arc<Udf>>,
    /// How those of `found` that can change are followed.
    own: HashMap<Reference, Arc<Followed>>,
    /// The same, for it and for all under it.
    followed: Vec<Arc<Followed>>,
    pub(super) fixed: Option<Fixed>,
}

/// A table whose later rows a DataFrame sees.
struct Followed {
    reference: Reference,
    /// A folder's place, and what it gave when it was last listed. Any other table is found again
    /// by each statement.
    folder: Option<(String, Mutex<Result<Found>>)>,
}

/// What each followed table gave at one moment, by its address.
pub struct Fixed(HashMap<usize, Found>);

impl Followed {
    fn of(reference: &Reference, found: &Found) -> Option<Arc<Self>> {
        let Found::Table { latest: Some(latest), .. } = found else { return None };
        let folder = found.listing().map(|it| (it.place.clone(), Mutex::new(Ok(found.clone()))));
        let reference = Reference { name: latest.name.clone(), ..reference.clone() };
        Some(Arc::new(Self { reference, folder }))
    }

    fn address(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self).addr()
    }
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.found.is_empty() && !self.has_functions() && self.fixed.is_none()
    }

    pub fn has_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    /// The query of a view, if that is all that was read.
    pub fn only_view(&self) -> Option<&Query> {
        match self.found.values().exactly_one() {
            Ok(Found::View { query, .. }) => Some(query),
            _ => None,
        }
    }
}

impl<'a> Tables<'a> {
    pub fn new(catalog: &'a dyn Lookup) -> Self {
        let (found, functions, used) = Default::default();
        Self { catalog, found, functions, used }
    }

    /// Finds what a query names, what the views among that read in turn, and the latest versions
    /// of the tables in its analyzed parts.
    pub async fn fetch(&self, uses: &Uses<'_>, settings: &Settings) {
        for analyzed in self.fetch_own(uses, settings).await {
            for followed in &analyzed.names.followed {
                self.follow(followed).await;
            }
        }
    }

    async fn follow(&self, Followed { reference, folder }: &Followed) {
        let Some((place, kept)) = folder else { return drop(self.find(reference).await) };
        if kept.lock().as_ref().is_ok_and(|it| it.listing().is_some_and(|it| !it.is_stale())) {
            return;
        }
        let found = self.catalog.find(&reference.name, None, &reference.options).await;
        *kept.lock() = found.and_then(|found| match found.listing() {
            Some(listing) if listing.place == *place => Ok(found),
            _ => {
                let message = format!(
                    "{} is no longer the table at {place}, which the DataFrame was made from. \
                     Read the table again.",
                    reference.name
                );
                Err(Error::new("TABLE_OR_VIEW_NOT_FOUND", message))
            }
        });
    }

    /// What a table that has been followed gives in this statement.
    fn latest(&self, followed: &Followed) -> Option<Result<Found>> {
        match &followed.folder {
            Some((_, kept)) => Some(kept.lock().clone()),
            None => self.found.lock().get(&followed.reference).cloned(),
        }
    }

    /// The listing of each folder that a query reads.
    pub async fn listings(&self, uses: &Uses<'_>, settings: &Settings) -> Vec<Arc<Listing>> {
        let under = self.fetch_own(uses, settings).await;
        let followed = under.iter().flat_map(|input| &input.names.followed);
        let mut all = followed.filter_map(|it| self.latest(it)).collect_vec();
        all.extend(self.found.lock().values().cloned());
        all.iter().flatten().filter_map(Found::listing).cloned().collect()
    }

    /// Stops a DataFrame from following its tables any further than their present rows.
    pub async fn fix(&self, names: &mut Names) -> Result<()> {
        let mut fixed = HashMap::new();
        for followed in std::mem::take(&mut names.followed) {
            self.follow(&followed).await;
            fixed.extend(self.latest(&followed).transpose()?.map(|it| (followed.address(), it)));
        }
        names.fixed = Some(Fixed(fixed));
        Ok(())
    }

    /// The same, short of the analyzed parts, which it returns.
    pub async fn fetch_own(&self, uses: &Uses<'_>, settings: &Settings) -> Vec<Arc<Analyzed>> {
        let mut pending = Pending::default();
        self.note(uses, Namespace::default(), settings, &mut pending);
        while let Some(reference) = pending.references.pop() {
            if let Some(found) = self.find(&reference).await {
                self.note_inside(&found, settings, &mut pending);
            }
        }
        pending.analyzed
    }

    /// Gives what it found, unless it had been asked before.
    async fn find(&self, reference: &Reference) -> Option<Found> {
        if self.found.lock().contains_key(reference) {
            return None;
        }
        let found = self.catalog.find(&reference.name, reference.travel, &reference.options).await;
        self.found.lock().insert(reference.clone(), found.clone());
        found.ok()
    }

    /// A read whose timestamp is invalid is left out, and fails when `get` reaches it.
    fn note(&self, uses: &Uses, namespace: Namespace, settings: &Settings, pending: &mut Pending) {
        let reads = uses.reads.iter().filter(|read| namespace.pinned(&read.name).is_none());
        pending.references.extend(reads.flat_map(|read| self.reference(read, namespace, settings)));
        pending.analyzed.extend(uses.analyzed.iter().flat_map(|query| query.analyzed.clone()));
    }

    fn note_inside(&self, found: &Found, settings: &Settings, pending: &mut Pending) {
        let Found::View { query, database, temporary_views, pinned, .. } = found else { return };
        pinned.iter().for_each(|(_, view)| self.note_inside(view, settings, pending));
        let namespace = Namespace { database: database.as_deref(), temporary_views, pinned };
        self.note(&query.uses(), namespace, settings, pending);
    }

    /// All that was found, for a DataFrame that is made of it and of those `under` it.
    pub fn names(&self, under: &[Arc<Analyzed>]) -> Names {
        let found: HashMap<_, _> =
            self.found.lock().drain().filter_map(|(key, it)| Some((key, it.ok()?))).collect();
        let own = found.iter().filter_map(|(key, it)| Some((key.clone(), Followed::of(key, it)?)));
        let own: HashMap<_, _> = own.collect();
        let inherited = under.iter().flat_map(|input| &input.names.followed);
        let followed = own.values().chain(inherited).cloned().unique_by(Followed::address);
        let (followed, functions) = (followed.collect(), self.functions.lock().clone());
        Names { found, functions, own, followed, fixed: None }
    }

    /// What a read inside an analyzed node stood for. With `is_latest` a table has its present
    /// rows, and comes with the columns that it had.
    pub fn recall(
        &self,
        read: &Read,
        namespace: Namespace,
        own: &Analyzed,
        is_latest: bool,
        fixed: Option<&Fixed>,
    ) -> Result<(Found, Option<Fields>)> {
        let reference = self.reference(read, namespace, &own.settings)?;
        let then = namespace.pinned(&read.name).or(own.names.found.get(&reference));
        let then = then.ok_or_else(|| not_here(read))?;
        let followed = own.names.own.get(&reference).filter(|_| is_latest);
        let (found, columns) = match (followed, then) {
            (Some(followed), Found::Table { provider, qualifier: name, .. }) => {
                let now = match fixed {
                    Some(Fixed(all)) => all.get(&followed.address()).cloned().map(Ok),
                    None => self.latest(followed),
                };
                let mut now = now.ok_or_else(|| not_here(read))??;
                let Found::Table { qualifier, .. } = &mut now else { return Err(not_here(read)) };
                qualifier.clone_from(name);
                (now, Some(provider.schema().fields().clone()))
            }
            _ => (then.clone(), None),
        };
        self.used.lock().push(Used::Relation(found.clone()));
        Ok((found, columns))
    }

    pub fn get(&self, read: &Read, namespace: Namespace, settings: &Settings) -> Result<Found> {
        let found = match namespace.pinned(&read.name) {
            Some(view) => Some(Ok(view.clone())),
            None => self
                .reference(read, namespace, settings)
                .map(|it| self.found.lock().get(&it).cloned())?,
        };
        let found = found.ok_or_else(|| not_here(read))??;
        self.used.lock().push(Used::Relation(found.clone()));
        Ok(found)
    }

    /// The function that has a name, or that had it when a DataFrame was made.
    pub fn registered(&self, name: &str, within: Option<&Analyzed>) -> Option<Arc<Udf>> {
        if let Some(own) = within {
            return own.names.functions.get(name).cloned();
        }
        let udf = self.catalog.registered(name)?;
        self.functions.lock().insert(name.to_owned(), Arc::clone(&udf));
        self.used.lock().push(Used::Function(Arc::clone(&udf)));
        Some(udf)
    }

    /// The result of `lower`, and all that it looked up, as `cache` tells one state from another.
    pub fn noting<T>(&self, cache: &Cache, lower: impl FnOnce() -> T) -> (T, Vec<Input>) {
        let before = self.used.lock().len();
        let lowered = lower();
        let inputs = |used: &Used| match used {
            Used::Relation(found) => cache.inputs_of(found),
            Used::Function(udf) => vec![Input::Function(Arc::clone(udf))],
        };
        (lowered, self.used.lock().iter().skip(before).flat_map(inputs).collect())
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

#[derive(Default)]
struct Pending {
    references: Vec<Reference>,
    analyzed: Vec<Arc<Analyzed>>,
}

fn not_here(read: &Read) -> Error {
    Error::lacking(format!("Reading {} here", read.name))
}
