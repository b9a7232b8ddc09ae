//! Functions that choose among the elements of lists, without ever reading one out.
//!
//! The elements of a batch's arguments are laid end to end in one column, the pool. A closure names
//! them by their places there, and the places that it chooses are then taken all at once.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, DynComparator, StringArray, UInt32Array, make_comparator,
    new_empty_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::call::Call;
use super::elements::Elements;
use crate::Result;
use crate::types::coerce::normalizer;
use crate::types::kernel::{Argument, Kernel, Outcome, Pass, Spread, Stored};
use crate::types::{self, TextBuffer, Typed};

/// The place of a NULL that no argument has.
pub const NULL: usize = u32::MAX as usize;

/// How a function's arguments are pooled.
#[derive(Clone)]
pub struct Pooling {
    name: &'static str,
    item: DataType,
    /// For each pooled argument, whether it holds elements or is one. Any others are integers.
    are_lists: Vec<bool>,
    compares: bool,
}

impl Call<'_> {
    /// Pools the first `count` arguments: values of the type `item`, lists of them, or maps with such keys.
    pub fn pooling(&self, count: usize, item: DataType) -> Pooling {
        let are_lists = self.kinds().into_iter().take(count);
        let are_lists = are_lists.map(|kind| kind != item).collect();
        Pooling { name: self.name, item, are_lists, compares: false }
    }
}

impl Pooling {
    /// Lets the closure compare elements.
    pub fn comparing(self) -> Self {
        Self { compares: true, ..self }
    }

    fn kernel<R: Outcome>(
        self,
        returns: DataType,
        run: impl Fn(&Pass, &Pool) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Kernel {
        let kernel =
            Kernel::passing(self.name, returns, move |pass| run(pass, &Pool::new(&self, pass)?));
        if R::CAN_FAIL { kernel } else { kernel.infallible() }
    }

    /// A list of the elements whose places `row` adds.
    pub fn list<R: Outcome<Value = ()>>(
        self,
        row: impl Fn(Pooled, &mut Vec<usize>) -> R + Send + Sync + 'static,
    ) -> Kernel {
        let returns = types::array(self.item.clone());
        self.kernel::<R>(returns, move |pass, pool| {
            let mut chosen = Vec::new();
            let (offsets, places, nulls) = pass.runs(|all: &mut Vec<u32>, at| {
                chosen.clear();
                let outcome = row(Pooled { pool, row: at }, &mut chosen);
                all.extend(chosen.iter().map(|place| *place as u32));
                outcome
            })?;
            let values = pool.take(places, None)?;
            Elements { offsets, values: values.clone(), nulls }.holding(values, pass.returns)
        })
    }

    /// The element at the place that `row` gives, or the value of that key of a map.
    pub fn element<R: Outcome<Value = i64>>(
        self,
        returns: DataType,
        row: impl Fn(Pooled) -> R + Send + Sync + 'static,
    ) -> Kernel {
        self.kernel::<R>(returns, move |pass, pool| {
            let (places, nulls) = pass.slots(|at| row(Pooled { pool, row: at }))?;
            pool.take(places.into_iter().map(|place| place as u32).collect(), nulls)
        })
    }

    pub fn value<R: Outcome<Value: Stored>>(
        self,
        returns: DataType,
        row: impl Fn(Pooled) -> R + Send + Sync + 'static,
    ) -> Kernel {
        self.kernel::<R>(returns, move |pass, pool| pass.values(|at| row(Pooled { pool, row: at })))
    }

    pub fn text<R: Outcome<Value = ()>>(
        self,
        row: impl Fn(Pooled, &mut TextBuffer) -> R + Send + Sync + 'static,
    ) -> Kernel {
        self.kernel::<R>(DataType::Utf8, move |pass, pool| {
            pass.texts(|out, at| row(Pooled { pool, row: at }, out))
        })
    }
}

pub struct Pool {
    /// What is taken for the places that are chosen.
    taken: ArrayRef,
    nulls: Option<NullBuffer>,
    texts: Option<StringArray>,
    order: Option<DynComparator>,
    /// For each pooled argument, where its elements start, and its lists if it has any.
    sources: Vec<Spread<(usize, Option<Elements>)>>,
    integers: Vec<<i64 as Argument>::Column>,
}

impl Pool {
    fn new(pooling: &Pooling, pass: &Pass) -> Result<Self> {
        let (mut parts, mut sources, mut start, mut of_map) = (Vec::new(), Vec::new(), 0, None);
        for (column, is_list) in pass.batch.columns.iter().zip(&pooling.are_lists) {
            let lists = is_list.then(|| Elements::of(column)).transpose()?;
            let values = match &lists {
                Some(entries) if column.as_map_opt().is_some() => {
                    of_map = Some(entries.field(1)?);
                    entries.field(0)?
                }
                Some(lists) => lists.values.clone(),
                None => column.clone(),
            };
            sources.push(Spread::new((start, lists), column.len()));
            start += values.len();
            parts.extend((!values.is_empty()).then_some(values));
        }
        let values = match parts.is_empty() {
            true => new_empty_array(&pooling.item),
            false => concat(&parts.iter().map(AsRef::as_ref).collect_vec())?,
        };
        let order = pooling.compares.then(|| -> Result<_> {
            let keys = normalizer(&pooling.item).map_or(Ok(values.clone()), |it| it.on(&values))?;
            Ok(make_comparator(&keys, &keys, SortOptions::default())?)
        });
        let integers = (sources.len()..pass.batch.columns.len()).map(|at| pass.column::<i64>(at));
        Ok(Self {
            nulls: values.logical_nulls(),
            texts: values.as_string_opt().cloned(),
            order: order.transpose()?,
            integers: integers.collect::<Result<_>>()?,
            sources,
            taken: of_map.unwrap_or(values),
        })
    }

    fn take(&self, mut places: Vec<u32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        if self.taken.is_empty() {
            return Ok(arrow::array::new_null_array(self.taken.data_type(), places.len()));
        }
        let padded =
            places.contains(&u32::MAX).then(|| places.iter().map(|it| *it != u32::MAX).collect());
        if padded.is_some() {
            places.iter_mut().filter(|place| **place == u32::MAX).for_each(|place| *place = 0);
        }
        let nulls = NullBuffer::union(nulls.as_ref(), padded.as_ref());
        Ok(take(&self.taken, &UInt32Array::new(places.into(), nulls), None)?)
    }
}

/// One row's arguments.
#[derive(Clone, Copy)]
pub struct Pooled<'a> {
    pool: &'a Pool,
    row: usize,
}

impl<'a> Pooled<'a> {
    /// How many arguments are pooled.
    pub fn count(self) -> usize {
        self.pool.sources.len()
    }

    /// The places of an argument's elements, or the one place of an argument that is an element.
    #[inline]
    pub fn items(self, argument: usize) -> Range<usize> {
        let ((start, lists), row) = self.pool.sources[argument].at(self.row);
        let own = lists.as_ref().map_or(row..row + 1, |lists| lists.of_row(row));
        start + own.start..start + own.end
    }

    #[inline]
    pub fn item(self, argument: usize) -> usize {
        self.items(argument).start
    }

    /// Those of all the pooled arguments, from the `first` on.
    #[inline]
    pub fn all_from(self, first: usize) -> impl Iterator<Item = usize> + Clone + 'a {
        (first..self.count()).flat_map(move |argument| self.items(argument))
    }

    /// Whether an argument is a list that is NULL.
    pub fn is_absent(self, argument: usize) -> bool {
        let ((_, lists), row) = self.pool.sources[argument].at(self.row);
        lists.as_ref().and_then(|it| it.nulls.as_ref()).is_some_and(|nulls| nulls.is_null(row))
    }

    /// An argument that follows the pooled ones.
    #[inline]
    pub fn int(self, argument: usize) -> i64 {
        i64::value(&self.pool.integers[argument - self.count()], self.row)
    }

    #[inline]
    pub fn is_null(self, place: usize) -> bool {
        self.pool.nulls.as_ref().is_some_and(|nulls| nulls.is_null(place))
    }

    #[inline]
    pub fn text(self, place: usize) -> Option<&'a str> {
        self.pool.texts.as_ref().filter(|_| !self.is_null(place)).map(|texts| texts.value(place))
    }

    /// NULL is lowest and NaN is highest.
    #[inline]
    pub fn order(self, a: usize, b: usize) -> Ordering {
        self.pool.order.as_ref().map_or(Ordering::Equal, |order| order(a, b))
    }

    /// The place of the first element of the first argument that equals the second argument.
    #[inline]
    pub fn find(self) -> Option<usize> {
        let wanted = self.item(1);
        match self.text(wanted) {
            // Texts of different lengths are told apart without a look at their bytes.
            text @ Some(_) => self.items(0).find(|item| self.text(*item) == text),
            None => self.items(0).find(|item| self.order(*item, wanted).is_eq()),
        }
    }

    pub fn sort(self, places: &mut [usize]) {
        places.sort_by(|a, b| self.order(*a, *b));
    }

    /// Keeps the first of each value among `places`, which ascend.
    pub fn keep_distinct(self, places: &mut Vec<usize>) {
        self.sort(places);
        places.dedup_by(|a, b| self.order(*a, *b).is_eq());
        places.sort_unstable();
    }

    /// Adds the elements of the first argument that are, or are not, in the second.
    pub fn compare(self, shared: bool, out: &mut Vec<usize>) {
        out.extend(self.items(1));
        self.sort(out);
        let others = out.len();
        for item in self.items(0) {
            if out[..others].binary_search_by(|other| self.order(*other, item)).is_ok() == shared {
                out.push(item);
            }
        }
        out.drain(..others);
    }
}

impl Call<'_> {
    /// Calls the kernel that `make` builds on a pool of all the arguments.
    pub fn pooled(self, item: DataType, make: impl FnOnce(Pooling) -> Kernel) -> Result<Typed> {
        let kernel = make(self.pooling(self.args.len(), item));
        self.apply(kernel)
    }
}
