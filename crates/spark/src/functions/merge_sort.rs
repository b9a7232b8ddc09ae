//! A stable merge sort of many lists at once, for a comparator that is best asked many questions
//! at a time. It ends, and loses no item, even if the answers contradict each other.

use std::ops::Range;

use itertools::Itertools;

/// Where an item of a sorted run belongs in the run before it.
struct Search {
    item: usize,
    /// How many items of its own run come before it.
    rank: usize,
    among: Range<usize>,
}

/// The items `0..`, which `lists` cut up, each list in order. `precedes` gets pairs of a later and
/// an earlier item of one list, and says of each whether the later goes first.
pub fn sorted<E>(
    lists: &[Range<usize>],
    mut precedes: impl FnMut(&[[usize; 2]]) -> Result<Vec<bool>, E>,
) -> Result<Vec<usize>, E> {
    let mut order = lists.iter().cloned().flatten().collect_vec();
    let (longest, mut width) = (lists.iter().map(Range::len).max().unwrap_or(0), 1);
    while width < longest {
        let mut searches = lists.iter().flat_map(|list| searches(list, width)).collect_vec();
        loop {
            let open = searches.iter_mut().filter(|it| !it.among.is_empty()).collect_vec();
            if open.is_empty() {
                break;
            }
            let middle = |it: &Search| it.among.start.midpoint(it.among.end);
            let pairs = open.iter().map(|it| [order[it.item], order[middle(it)]]).collect_vec();
            for (search, goes_first) in open.into_iter().zip(precedes(&pairs)?) {
                match goes_first {
                    true => search.among.end = middle(search),
                    false => search.among.start = middle(search) + 1,
                }
            }
        }
        (order, width) = (merged(&order, &searches), width * 2);
    }
    Ok(order)
}

/// One for each item of every second run of `width` items.
fn searches(list: &Range<usize>, width: usize) -> impl Iterator<Item = Search> + use<> {
    let end = list.end;
    (list.start + width..end).step_by(width * 2).flat_map(move |run| {
        let search = move |item| Search { item, rank: item - run, among: run - width..run };
        (run..end.min(run + width)).map(search)
    })
}

fn merged(order: &[usize], searches: &[Search]) -> Vec<usize> {
    let (mut staying, mut after) = (order.iter().copied().map(Some).collect_vec(), 0);
    let mut moved = vec![None; order.len()];
    for search in searches {
        after = search.among.start.max(after);
        moved[after + search.rank] = staying[search.item].take();
    }
    let mut staying = staying.into_iter().flatten();
    moved.into_iter().filter_map(|item| item.or_else(|| staying.next())).collect()
}
