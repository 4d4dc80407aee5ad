//! Separation: a direction of unpenalised coefficients that lowers no row's margin and raises
//! some. The loss then falls for ever along it, and has no minimum (Albert and Anderson, 1984).

use super::StopReason;
use super::curvature::{Curvature, LARGEST_BLOCK, block_cost};
use super::line_search::{MOST_TRIALS, Search};
use super::session::{Iterate, Session};
use super::task::Task;
use crate::Result;
use crate::kernels::{Rows, with_rows};
use crate::objective::{Block, Depth, Problem};
use crate::runtime::alloc;

/// Whether the iterate itself classifies every row with room to spare.
pub(super) fn is_complete(task: Task, iterate: &Iterate) -> bool {
    let unpenalised = task.penalty.strength.is_zero() && !task.outline.offsets;
    // One wrong row would cost ln 2 times its weight.
    let bar = if unpenalised { 1e-3 } else { 1e-30 };
    iterate.objective < bar * task.outline.lightest && task.penalty.has_free_columns()
}

/// The separating columns if there is separation; possibly none by name.
pub(super) fn find(
    session: &Session,
    iterate: &Iterate,
    reason: StopReason,
) -> Result<Option<Vec<usize>>> {
    let (task, outline) = (session.task, session.task.outline);
    let complete = (reason == StopReason::Separation).then(Vec::new);
    let Some(problem) = task.objective.problem() else { return Ok(complete) };
    let free: Vec<u32> = alloc::collect(
        (0..outline.columns as u32).filter(|&column| task.strength(column as usize).is_zero()),
        "the test for separation",
    )?;
    session.count_pass();
    let alone = separating_alone(task, problem, &free)?;
    if !alone.is_empty() {
        return Ok(Some(alone));
    }
    let affordable = (free.len() + 1) * outline.width() <= LARGEST_BLOCK
        && block_cost(outline, free.len(), true) <= 200.0 * outline.work() + 1e8;
    if affordable && matches!(reason, StopReason::Converged | StopReason::Stalled) {
        return separating_together(session, problem, iterate, free);
    }
    Ok(complete)
}

/// The columns that separate by themselves: no class has both signs in them, and some class
/// lacks the sign that they have.
fn separating_alone(task: Task, problem: &Problem, free: &[u32]) -> Result<Vec<usize>> {
    let classes = task.outline.class_weights.len();
    let words = classes.div_ceil(64);
    // For each column, the sets of classes with a positive value there, and with a negative one.
    let mut seen: Vec<[u64; 2]> =
        alloc::zeros(task.outline.columns * words, "the test for separation")?;
    Block::for_each(
        problem,
        0..problem.count(),
        task.runtime,
        |_| true,
        |block| {
            let labelled = block.ids.iter().zip(&block.labels);
            with_rows!(&problem.matrix.view(), rows => for (&id, &label) in labelled {
                let (word, bit) = (label as usize / 64, label % 64);
                for (column, value) in rows.entries(id) {
                    let [positive, negative] = &mut seen[column * words + word];
                    *positive |= u64::from(value > 0.0) << bit;
                    *negative |= u64::from(value < 0.0) << bit;
                }
            });
            Ok(())
        },
    )?;
    let separates = |&column: &usize| {
        let count = |set: fn(&[u64; 2]) -> u64| {
            seen[column * words..][..words]
                .iter()
                .map(|signs| set(signs).count_ones() as usize)
                .sum::<usize>()
        };
        let (positive, negative) = (count(|signs| signs[0]), count(|signs| signs[1]));
        count(|signs| signs[0] & signs[1]) == 0 && (1..classes).contains(&positive.max(negative))
    };
    Ok(free.iter().map(|&column| column as usize).filter(separates).collect())
}

/// Near a minimum Newton's steps vanish. Under separation they settle on its direction instead,
/// and keep raising some margins by about 1.
fn separating_together(
    session: &Session,
    problem: &Problem,
    start: &Iterate,
    free: Vec<u32>,
) -> Result<Option<Vec<usize>>> {
    let (task, width) = (session.task, session.task.outline.width());
    let mut latest = None;
    if start.depth() < Depth::Coupling {
        latest = Some(
            session
                .evaluate(alloc::copy(&start.coefficients, "the coefficients")?, Depth::Coupling)?,
        );
    }
    for _ in 0..30 {
        let iterate = latest.as_ref().unwrap_or(start);
        let mut model = Curvature::new(session, iterate, Some(free.clone()), true)?;
        model.hold_the_rest(true);
        let (direction, _) = model.newton_step(task, iterate)?;
        session.count_pass();
        let (lowest, highest) = margin_changes(task, problem, &direction)?;
        if highest < 0.3 {
            break;
        }
        if lowest >= -1e-6 * highest {
            let reach = |&column: &usize| {
                (column * width..(column + 1) * width)
                    .map(|index| direction[index].powi(2) * iterate.diagonal[index])
                    .sum::<f64>()
            };
            let columns = || free.iter().map(|&column| column as usize);
            let widest = columns().map(|column| reach(&column)).fold(0.0, f64::max);
            return Ok(Some(columns().filter(|column| reach(column) > 1e-8 * widest).collect()));
        }
        let search = Search {
            from: iterate,
            direction: &direction,
            orthant: None,
            extend_above: 1.0,
            trials: MOST_TRIALS,
            depth: Depth::Coupling,
        };
        let Some(next) = search.run(session)? else { break };
        latest = Some(next);
    }
    Ok(None)
}

/// The least and the most that `direction` raises a row's own score over another class's.
fn margin_changes(task: Task, problem: &Problem, direction: &[f64]) -> Result<(f64, f64)> {
    let (padded, width) = (Block::pad(problem, direction, task.runtime)?, problem.width());
    let parts =
        task.runtime.map_ranges(problem.count(), task.outline.row_length * width, |positions| {
            let (mut lowest, mut highest) = (0.0f64, 0.0f64);
            Block::for_each(
                problem,
                positions,
                task.runtime,
                |_| true,
                |block| {
                    block.follow(&padded);
                    for (changes, &label) in block
                        .changes
                        .chunks_exact(block.stride)
                        .zip(&block.labels)
                        .take(block.ids.len())
                    {
                        let changes =
                            if width == 1 { &[0.0, changes[0]] } else { &changes[..width] };
                        for change in changes.iter().map(|other| changes[label as usize] - other) {
                            (lowest, highest) = (lowest.min(change), highest.max(change));
                        }
                    }
                    Ok(())
                },
            )?;
            Ok((lowest, highest))
        })?;
    Ok(parts.into_iter().fold((0.0, 0.0), |a, b| (b.0.min(a.0), b.1.max(a.1))))
}
