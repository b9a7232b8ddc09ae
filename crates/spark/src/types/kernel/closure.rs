//! Closures over plain values, whose parameters' types say how to read their columns.
//!
//! A closure is cloned for each batch, so it may keep buffers and caches from row to row.

use arrow::array::ArrayRef;

use super::columns::{Argument, Outcome, Stored};
use super::pass::Pass;
use crate::Result;
use crate::types::TextBuffer;

/// `Signature` only tells the implementations apart, and is inferred.
pub trait Closure<Signature>: Clone + Send + Sync + 'static {
    const CAN_FAIL: bool;
    const SEES_NULLS: bool;

    fn run(self, pass: &Pass) -> Result<ArrayRef>;
}

/// In the signature of a closure that returns its value, such as `|text: &str| text.len()`.
pub struct Returned;

/// In that of one that writes a string or bytes to its first parameter, a `&mut TextBuffer`.
pub struct Written;

// Of the two bounds on a closure, the first lets its parameters' types be inferred, and the second
// lets it be called with values that borrow from a batch.
macro_rules! closures {
    ($($type:ident $name:ident $index:literal),*) => {
        impl<F, R: Outcome<Value: Stored>, $($type: Argument),*> Closure<(Returned, (R, $($type),*))> for F
        where
            F: Clone + Send + Sync + 'static,
            F: FnMut($($type),*) -> R + for<'a> FnMut($($type::Value<'a>),*) -> R,
        {
            const CAN_FAIL: bool = R::CAN_FAIL;
            const SEES_NULLS: bool = $($type::SEES_NULLS)||*;

            fn run(mut self, pass: &Pass) -> Result<ArrayRef> {
                #[inline(always)]
                fn call<R, $($type),*>(row: &mut impl FnMut($($type),*) -> R, $($name: $type),*) -> R {
                    row($($name),*)
                }
                $(let $name = pass.column::<$type>($index)?;)*
                pass.values(|row| call(&mut self, $($type::value(&$name, row)),*))
            }
        }

        impl<F, R: Outcome<Value = ()>, $($type: Argument),*> Closure<(Written, (R, $($type),*))> for F
        where
            F: Clone + Send + Sync + 'static,
            F: FnMut(&mut TextBuffer, $($type),*) -> R,
            F: for<'a> FnMut(&mut TextBuffer, $($type::Value<'a>),*) -> R,
        {
            const CAN_FAIL: bool = R::CAN_FAIL;
            const SEES_NULLS: bool = $($type::SEES_NULLS)||*;

            fn run(mut self, pass: &Pass) -> Result<ArrayRef> {
                #[inline(always)]
                fn call<R, $($type),*>(
                    row: &mut impl FnMut(&mut TextBuffer, $($type),*) -> R,
                    out: &mut TextBuffer,
                    $($name: $type),*
                ) -> R {
                    row(out, $($name),*)
                }
                $(let $name = pass.column::<$type>($index)?;)*
                pass.texts(|out, row| call(&mut self, out, $($type::value(&$name, row)),*))
            }
        }
    };
}

closures!(A a 0);
closures!(A a 0, B b 1);
closures!(A a 0, B b 1, C c 2);
closures!(A a 0, B b 1, C c 2, D d 3);
