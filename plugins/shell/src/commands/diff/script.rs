//! Finds the lines that differ, by Myers's algorithm.
//!
//! Several answers are often equally short. The `similar` crate picks others among them than GNU's diff does.

use std::collections::HashSet;
use std::ops::Range;

/// Past so many edits in one part, the search settles for an answer that may be longer than need be.
const MAX_COST: isize = 4096;

/// For each line of each side, whether it is changed. Equal lines have equal numbers.
pub fn changed_lines(lines: &[Vec<usize>; 2], context: usize) -> [Vec<bool>; 2] {
    let prefix = lines[0].iter().zip(&lines[1]).take_while(|(old, new)| old == new).count();
    let pairs_from_end = lines[0][prefix..].iter().rev().zip(lines[1][prefix..].iter().rev());
    let suffix = pairs_from_end.take_while(|(old, new)| old == new).count();
    // A change may slide into the lines that are shown around it.
    let (prefix, suffix) = (prefix.saturating_sub(context), suffix.saturating_sub(context));
    let middles = lines.each_ref().map(|side| &side[prefix..side.len() - suffix]);
    // A line that the other side lacks is changed for certain, so the search leaves it out.
    let places = [0, 1].map(|side| {
        let other: HashSet<_> = middles[1 - side].iter().collect();
        Vec::from_iter((0..middles[side].len()).filter(|at| other.contains(&middles[side][*at])))
    });
    let [old, new] = [0, 1].map(|side| Vec::from_iter(places[side].iter().map(|at| middles[side][*at])));
    let mut changed = middles.map(|side| vec![true; side.len()]);
    let mut keep = |old: usize, new: usize| (changed[0][places[0][old]], changed[1][places[1][new]]) = (false, false);
    let mut pending = vec![(0..old.len(), 0..new.len())];
    while let Some((mut xs, mut ys)) = pending.pop() {
        while !xs.is_empty() && !ys.is_empty() && old[xs.start] == new[ys.start] {
            keep(xs.start, ys.start);
            (xs.start, ys.start) = (xs.start + 1, ys.start + 1);
        }
        while !xs.is_empty() && !ys.is_empty() && old[xs.end - 1] == new[ys.end - 1] {
            (xs.end, ys.end) = (xs.end - 1, ys.end - 1);
            keep(xs.end, ys.end);
        }
        if !xs.is_empty() && !ys.is_empty() {
            let (x, y) = middle(&old[xs.clone()], &new[ys.clone()]);
            let (x, y) = (xs.start + x, ys.start + y);
            pending.extend([(xs.start..x, ys.start..y), (x..xs.end, y..ys.end)]);
        }
    }
    let [old_changed, new_changed] = &mut changed;
    slide(middles[0], old_changed, new_changed);
    slide(middles[1], new_changed, old_changed);
    changed.map(|middle| [vec![false; prefix], middle, vec![false; suffix]].concat())
}

/// A point on a shortest path, where the searches from both ends meet. A diagonal is `x - y`.
fn middle(old: &[usize], new: &[usize]) -> (usize, usize) {
    let (width, height) = (old.len() as isize, new.len() as isize);
    let (last, slot) = (width - height, |diagonal: isize| (diagonal + height + 1) as usize);
    let is_same =
        |x: isize, y: isize| (0..width).contains(&x) && (0..height).contains(&y) && old[x as usize] == new[y as usize];
    // The furthest `x` that each search has reached on each diagonal.
    let (mut forward, mut backward) = (vec![-1; slot(width) + 2], vec![isize::MAX; slot(width) + 2]);
    (forward[slot(0)], backward[slot(last)]) = (0, width);
    let diagonals = |centre: isize, cost: isize| {
        (centre - cost..=centre + cost).rev().step_by(2).filter(move |diagonal| (-height..=width).contains(diagonal))
    };
    let mut best = (0, 0);
    for cost in 1..MAX_COST {
        for diagonal in diagonals(0, cost) {
            let mut x = (forward[slot(diagonal - 1)] + 1).max(forward[slot(diagonal + 1)]);
            while is_same(x, x - diagonal) {
                x += 1;
            }
            forward[slot(diagonal)] = x;
            if last % 2 != 0 && backward[slot(diagonal)] <= x {
                return (x as usize, (x - diagonal) as usize);
            } else if x < width && x - diagonal < height && 2 * x - diagonal > best.0 + best.1 {
                best = (x, x - diagonal);
            }
        }
        for diagonal in diagonals(last, cost) {
            let mut x = backward[slot(diagonal - 1)].min(backward[slot(diagonal + 1)] - 1);
            while is_same(x - 1, x - diagonal - 1) {
                x -= 1;
            }
            backward[slot(diagonal)] = x;
            if last % 2 == 0 && x <= forward[slot(diagonal)] {
                return (x as usize, (x - diagonal) as usize);
            }
        }
    }
    if best == (0, 0) { (old.len(), 0) } else { (best.0 as usize, best.1 as usize) }
}

/// Moves each run of changed lines where equal lines allow: to join other runs, and then as far down as it can go, unless
/// it can stand opposite a change of the other side.
fn slide(lines: &[usize], changed: &mut [bool], other: &[bool]) {
    // Whether the other side has a change after each number of unchanged lines.
    let has_opposite: Vec<bool> = other.split(|is_changed| !is_changed).map(|run| !run.is_empty()).collect();
    let (mut run, mut kept_before): (Range<usize>, usize) = (0..0, 0);
    while let Some(skipped) = changed[run.end..].iter().position(|is_changed| *is_changed) {
        kept_before += skipped;
        run = run.end + skipped..run.end + skipped;
        let grow = |changed: &[bool], run: &mut Range<usize>| {
            run.start -= changed[..run.start].iter().rev().take_while(|is_changed| **is_changed).count();
            run.end += changed[run.end..].iter().take_while(|is_changed| **is_changed).count();
        };
        let move_up = |changed: &mut [bool], run: &mut Range<usize>, kept_before: &mut usize| {
            *run = run.start - 1..run.end - 1;
            changed.swap(run.start, run.end);
            *kept_before -= 1;
        };
        grow(changed, &mut run);
        let (mut length, mut opposite_end) = (0, None);
        while std::mem::replace(&mut length, run.len()) != run.len() {
            while run.start > 0 && lines[run.start - 1] == lines[run.end - 1] {
                move_up(changed, &mut run, &mut kept_before);
                grow(changed, &mut run);
            }
            opposite_end = has_opposite[kept_before].then_some(run.end);
            while run.end < lines.len() && lines[run.start] == lines[run.end] {
                changed.swap(run.start, run.end);
                (run, kept_before) = (run.start + 1..run.end + 1, kept_before + 1);
                grow(changed, &mut run);
                opposite_end = has_opposite[kept_before].then_some(run.end).or(opposite_end);
            }
        }
        while opposite_end.is_some_and(|end| end < run.end) {
            move_up(changed, &mut run, &mut kept_before);
        }
    }
}
