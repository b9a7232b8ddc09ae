//! Feeds mutations of good input to the parsers that we wrote. Any answer or error will do, but no
//! panic, stack overflow or huge allocation.
//!
//! `BAYOU_FUZZ_SEED` is the first seed, and `BAYOU_FUZZ_TIMES` multiplies the number of cases. If a
//! test dies without a message, `BAYOU_FUZZ_TRACE=1` with `--nocapture` prints each seed first.
//! The allocator is shared, so only `--test-threads=1` shows which test made a huge allocation.

mod language;
mod log;
mod mutate;
mod pages;

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::{Debug, Display};
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::fixture::number_from_env;

/// Above a thread's stack, which is not allocated here, and anything that the other tests need.
const HUGE_BYTES: usize = 256 << 20;
static HUGE_ALLOCATION: AtomicUsize = AtomicUsize::new(0);

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn note(size: usize) {
    if size > HUGE_BYTES {
        HUGE_ALLOCATION.store(size, Ordering::Relaxed);
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(size);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `parse` on what `mutant` makes of each seed.
async fn fuzz<I: Debug, E: Display>(
    cases: u64,
    mutant: impl Fn(&mut StdRng) -> I,
    parse: impl AsyncFn(&I) -> Result<(), E>,
) {
    let (first, traces) =
        (number_from_env("BAYOU_FUZZ_SEED", 0), number_from_env("BAYOU_FUZZ_TRACE", 0));
    let (cases, mut accepted) = (cases * number_from_env("BAYOU_FUZZ_TIMES", 1), 0);
    let mut findings = Vec::new();
    for seed in first..first + cases {
        if traces > 0 {
            eprintln!("seed {seed}");
        }
        let input = mutant(&mut StdRng::seed_from_u64(seed));
        let outcome = AssertUnwindSafe(parse(&input)).catch_unwind().await;
        accepted += u64::from(matches!(outcome, Ok(Ok(()))));
        let finding = match (outcome, HUGE_ALLOCATION.swap(0, Ordering::Relaxed)) {
            (Err(_), _) => "a panic".to_owned(),
            // A panic in another task comes back as an error.
            (Ok(Err(error)), _) if error.to_string().contains("panicked") => error.to_string(),
            (_, 0) => continue,
            (_, bytes) => format!("an allocation of {bytes} bytes"),
        };
        findings
            .push(format!("BAYOU_FUZZ_SEED={seed}: {finding} on {:.600}", format!("{input:?}")));
    }
    assert!(findings.is_empty(), "{}", findings[..findings.len().min(20)].join("\n"));
    println!("{accepted} of {cases} mutants were accepted");
    assert!(accepted > 0, "no mutant gets past the first checks");
}
