//! Random values. A seed gives the series that Spark draws for its first partition.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Int64Type};
use bayou_engine::turn::pause;
use itertools::Itertools;
use parking_lot::Mutex;
use rand_mt::Mt;

use super::call::{Call, Function};
use super::hash::murmur3;
use crate::Result;
use crate::limits::ROWS_PER_PAUSE;
use crate::recipe::Recipe;
use crate::settings::Settings;
use crate::types::kernel::Kernel;
use crate::types::value::{Value, generated_length};
use crate::types::{self, Sink, Typed};

pub const FUNCTIONS: &[Function] = &[
    ("rand random randn uuid", 0, 1, |c| draw(c, None)),
    ("randstr", 1, 2, |c| draw(c, None)),
    ("uniform", 2, 3, |c| draw(c, None)),
    ("shuffle", 1, 2, shuffle),
];

/// How many rows apart a series remembers its source, to come back to an earlier row.
const STRIDE: usize = 1 << 15;

/// Where a function's seed is among its arguments.
fn seed_position(name: &str) -> Option<usize> {
    match name {
        "rand" | "random" | "randn" | "uuid" => Some(0),
        "randstr" => Some(1),
        "uniform" => Some(2),
        _ => None,
    }
}

/// Whether a call with so many arguments gives each row a value that its number decides.
pub fn is_seeded(name: &str, count: usize) -> bool {
    seed_position(name).is_some_and(|position| position + 1 == count)
}

/// The value that a seeded call gives to the row numbered `row`.
pub fn random_at(name: &str, args: Vec<Typed>, row: Typed, settings: &Settings) -> Result<Typed> {
    draw(Call::find(name, args, settings)?.0, Some(row))
}

/// The seed, and the recipe. A seeded function stays in this process, since every process that built
/// it would draw the same series from its start.
fn seed_at(call: &Call, position: usize) -> Result<(i64, Recipe)> {
    if call.args.len() <= position {
        return Ok((rand::random(), call.recipe.clone()));
    }
    Ok((call.clone().takes_at(position, &Int64)?.constant(position)?.int(), Recipe::default()))
}

fn draw(call: Call, row: Option<Typed>) -> Result<Typed> {
    let (seed, recipe) = seed_at(&call, seed_position(call.name).unwrap_or(0))?;
    let seed = if row.is_some() { seed } else { seed ^ call.settings.seed_salt };
    let (name, source) = (format!("{}_{seed}", call.name), XorShift::new(seed));
    Ok(match call.name {
        "uuid" => series(&recipe, name, Utf8, row, twister(seed), uuid),
        "randn" => series(&recipe, name, Float64, row, source, |source| source.gaussian().into()),
        "randstr" => {
            let length = call.clone().takes_at(0, &Int32)?.constant(0)?.int();
            if length < 0 {
                return Err(super::call::invalid_parameter(
                    "LENGTH",
                    "A length cannot be negative.".into(),
                ));
            }
            let length = generated_length(length)?;
            series(&recipe, format!("{name}_{length}"), Utf8, row, source, move |source| {
                (0..length).filter_map(|_| source.letter()).collect::<String>().into()
            })
        }
        _ => {
            let unit = series(&recipe, name, Float64, row, source, |source| source.double().into());
            if call.name == "uniform" { stretched(call, unit)? } else { unit }
        }
    })
}

/// A value from 0 to 1, moved to lie between the first two arguments.
fn stretched(call: Call, unit: Typed) -> Result<Typed> {
    let call = call.number_at(0)?.number_at(1)?;
    call.constant(0).and(call.constant(1))?;
    let (call, kind) = call.with(vec![call.arg(0), call.arg(1)]).unify_all()?;
    let call = call.takes(&[Float64])?;
    let offset = call.call("*", [call.call("-", [call.arg(1), call.arg(0)])?, unit])?;
    call.cast(call.call("+", [call.arg(0), offset])?, &kind)
}

struct Series<S> {
    /// The source as it stood at every `STRIDE`th row.
    marks: Vec<S>,
    source: S,
    next: usize,
}

impl<S: Clone> Series<S> {
    fn at(&mut self, row: usize, draw: impl Fn(&mut S) -> Value<'static>) -> Value<'static> {
        let nearest = self.marks.iter().enumerate().take(row / STRIDE + 1).next_back();
        if let Some((at, mark)) =
            nearest.filter(|(at, _)| row < self.next || at * STRIDE > self.next)
        {
            (self.source, self.next) = (mark.clone(), at * STRIDE);
        }
        loop {
            if self.next == self.marks.len() * STRIDE {
                self.marks.push(self.source.clone());
            }
            let value = draw(&mut self.source);
            self.next += 1;
            if self.next > row {
                return value;
            }
        }
    }
}

/// The draw for each `row`, or without row numbers the next draw.
fn series<S: Clone + Send + 'static>(
    recipe: &Recipe,
    name: String,
    returns: DataType,
    row: Option<Typed>,
    source: S,
    draw: impl Fn(&mut S) -> Value<'static> + Send + Sync + 'static,
) -> Typed {
    let series = Mutex::new(Series { marks: Vec::new(), source, next: 0 });
    let kernel = Kernel::columns(name, returns.clone(), move |batch| {
        let (mut series, mut values) = (series.lock(), Sink::new(&returns));
        let rows = batch.expanded()?.pop();
        let rows = rows.as_ref().and_then(|rows| rows.as_primitive_opt::<Int64Type>());
        for at in 0..batch.rows {
            if at % ROWS_PER_PAUSE == 0 {
                pause()?;
            }
            values.push(&match rows {
                Some(rows) if rows.is_null(at) => Value::Null,
                Some(rows) => series.at(rows.value(at) as usize, &draw),
                None => draw(&mut series.source),
            })?;
        }
        values.finish()
    });
    let kernel = if row.is_some() { kernel } else { kernel.volatile() };
    kernel.call(row.into_iter().collect(), recipe)
}

#[derive(Clone)]
struct XorShift {
    state: u64,
    /// Gaussians come in pairs.
    spare: Option<f64>,
}

impl XorShift {
    fn new(seed: i64) -> Self {
        const SCALA_ARRAY_SEED: u32 = 0x3c07_4a61;
        let low = murmur3(&seed.to_be_bytes(), SCALA_ARRAY_SEED);
        let high = murmur3(&seed.to_be_bytes(), low);
        Self { state: u64::from(high) << 32 | u64::from(low), spare: None }
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.state ^= self.state << 21;
        self.state ^= self.state >> 35;
        self.state ^= self.state << 4;
        self.state & ((1 << count) - 1)
    }

    fn double(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1_u64 << 53) as f64
    }

    /// By the polar method.
    fn gaussian(&mut self) -> f64 {
        while self.spare.is_none() {
            let (x, y) = (2.0 * self.double() - 1.0, 2.0 * self.double() - 1.0);
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let factor = (-2.0 * square.ln() / square).sqrt();
                self.spare = Some(y * factor);
                return x * factor;
            }
        }
        self.spare.take().unwrap_or_default()
    }

    fn letter(&mut self) -> Option<char> {
        let index = (self.bits(32) as i32 % 62).unsigned_abs() as usize;
        ('0'..='9').chain('a'..='z').chain('A'..='Z').nth(index)
    }
}

fn twister(seed: i64) -> Mt {
    Mt::new_with_key([(seed >> 32) as u32, seed as u32])
}

fn uuid(source: &mut Mt) -> Value<'static> {
    let bits = (0..4).fold(0_u128, |bits, _| bits << 32 | u128::from(source.next_u32()));
    uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().to_string().into()
}

/// A number under `bound`, drawn as Java draws it.
fn below(source: &mut Mt, bound: usize) -> usize {
    loop {
        let bits = source.next_u32() as usize >> 1;
        if bound.is_power_of_two() {
            return (bound * bits) >> 31;
        }
        if bits - bits % bound + bound <= 1 << 31 {
            return bits % bound;
        }
    }
}

fn shuffle(call: Call) -> Result<Typed> {
    let (kind, (seed, recipe)) = (types::array(call.item(0)?), seed_at(&call, 1)?);
    let seed = seed ^ call.settings.seed_salt;
    let source = Mutex::new(twister(seed));
    let kernel = Kernel::rows(format!("shuffle_{seed}"), kind, move |r| {
        let mut source = source.lock();
        let mut items = r.at(0).list().iter().collect_vec();
        for last in 0..items.len() {
            items.swap(last, below(&mut source, last + 1));
        }
        Ok(items.into_iter().collect())
    });
    Ok(kernel.infallible().volatile().call(vec![call.arg(0)], &recipe))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_gets_its_own_draw_in_whatever_order_rows_come() {
        let draw = |source: &mut XorShift| Value::from(source.gaussian());
        let mut source = XorShift::new(7);
        let all = (0..3 * STRIDE).map(|_| draw(&mut source)).collect_vec();
        let mut series = Series { marks: Vec::new(), source: XorShift::new(7), next: 0 };
        for row in [5, 5, 2 * STRIDE + 1, 0, STRIDE, STRIDE - 1, 3 * STRIDE - 1, 6] {
            assert_eq!(series.at(row, draw), all[row]);
        }
    }
}
