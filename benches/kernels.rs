//! The core's passes over seeded data, in stored values a second.
//!
//! `cargo bench --features bench [FILTER]`

#[path = "../tests/sample/mod.rs"]
mod sample;

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use fastlogit::matrix::Matrix;
use fastlogit::objective::{DataLoss, Depth, Objective, Problem};
use fastlogit::penalty::{Penalty, Strength};
use fastlogit::runtime::Runtime;
use fastlogit::solver::{self, Progress, Settings, Solver};
use sample::{Sample, noise};

// The `python` feature installs the same allocator itself.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: fastlogit::ReserveAllocator = fastlogit::ReserveAllocator;

/// The time between the ends of a SAGA fit's first two epochs, which leaves out its set-up.
fn second_epoch(problem: &Problem, runtime: &Runtime) -> Duration {
    let penalty = Penalty { strength: Strength { l1: 0.0, l2: 1.0 }, ..Penalty::default() };
    let settings = Settings { solver: Solver::Saga, tol: 1e-8, ..Settings::default() };
    let mut ends = Vec::new();
    let mut note = |progress: &Progress| {
        if progress.iterations > 0 {
            ends.push(progress.now.seconds);
        }
        Ok(ends.len() == 2)
    };
    solver::fit(problem, &penalty, &settings, None, Some(&mut note), runtime).unwrap();
    Duration::from_secs_f64(ends[1] - ends[0])
}

fn measure(criterion: &mut Criterion, name: &str, sample: &Sample) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    for threads in [1, 2] {
        let runtime = Runtime::new(Some(threads));
        let matrix = Matrix::new(sample.view(), &runtime).unwrap();
        let problem = Problem::new(&matrix, &sample.labels, sample.classes);
        let loss = DataLoss::new(problem, &runtime).unwrap();
        let point = noise(loss.outline().size(), 2);
        group.throughput(Throughput::Elements(matrix.stored() as u64));
        group.bench_function(format!("validation/{threads}"), |bencher| {
            bencher.iter(|| Matrix::new(sample.view(), &runtime).unwrap())
        });
        group.bench_function(format!("gradient/{threads}"), |bencher| {
            bencher.iter(|| loss.evaluate(&point, Depth::Gradient).unwrap())
        });
        group.bench_function(format!("epoch/{threads}"), |bencher| {
            bencher.iter_custom(|count| (0..count).map(|_| second_epoch(&problem, &runtime)).sum())
        });
    }
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for (name, rows, columns, classes, longest) in [
        ("sparse-binary", 500_000, 1 << 18, 2, Some(40)),
        ("sparse-multinomial", 200_000, 1 << 16, 12, Some(40)),
        ("dense-binary", 200_000, 60, 2, None),
        ("dense-multinomial", 20_000, 500, 10, None),
    ] {
        measure(&mut criterion, name, &Sample::new(rows, columns, classes, longest));
    }
    criterion.final_summary();
}
