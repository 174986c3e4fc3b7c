use std::ops::ControlFlow;
use std::time::Instant;

use wattsplit_engine::{
    Backend, BackendError, Batch, GradientComputer, InferenceSession, Network, Precision, SimdLevel,
};

use super::{build_options, prepare_run};
use crate::setup::{InitialNetwork, PreparedData};
use crate::trainer::Trainer;
use crate::{Progress, TrainOptions, Trained};

/// The CPU backend, with a NaN in the gradient of each call whose number passes the predicate.
struct FaultyBackend(fn(u64) -> bool);

struct FaultyGradientComputer {
    inner: Box<dyn GradientComputer>,
    is_faulty: fn(u64) -> bool,
    call_count: u64,
}

impl Backend for FaultyBackend {
    fn create_gradient_computer(
        &self,
        network: &Network,
        precision: Precision,
    ) -> Box<dyn GradientComputer> {
        Box::new(FaultyGradientComputer {
            inner: SimdLevel::detect().create_gradient_computer(network, precision),
            is_faulty: self.0,
            call_count: 0,
        })
    }

    fn create_session(
        &self,
        network: &Network,
        parameters: &[f32],
        precision: Precision,
    ) -> Box<dyn InferenceSession> {
        SimdLevel::detect().create_session(network, parameters, precision)
    }
}

impl GradientComputer for FaultyGradientComputer {
    fn compute_gradients(
        &mut self,
        parameters: &[f32],
        batch: &Batch,
    ) -> Result<(f64, &mut [f32]), BackendError> {
        let (loss, gradient) = self.inner.compute_gradients(parameters, batch)?;
        self.call_count += 1;
        if (self.is_faulty)(self.call_count) {
            gradient[0] = f32::NAN;
        }
        Ok((loss, gradient))
    }
}

fn train_with_faults(
    options: &TrainOptions,
    is_faulty: fn(u64) -> bool,
    on_progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> wattsplit_signal::Result<Trained> {
    let (
        PreparedData {
            card,
            data,
            holdout,
            ..
        },
        InitialNetwork {
            spec,
            parameters,
            config,
        },
    ) = prepare_run(1_100, options);
    let trainer = Trainer {
        data: &data,
        holdout: &holdout,
        options,
        card,
        spec,
        config,
    };
    trainer.fit_model(
        &FaultyBackend(is_faulty),
        parameters,
        Instant::now(),
        on_progress,
    )
}

#[test]
fn skipped_steps_are_counted_across_a_resume() {
    let options = build_options(10);
    let mut checkpoint = None;
    let mut stop_at_step_6 = |progress: &Progress| {
        checkpoint = Some(progress.checkpoint());
        if progress.step < 6 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let interrupted =
        train_with_faults(&options, |call| call % 3 == 0, &mut stop_at_step_6).unwrap();
    assert_eq!(interrupted.skipped_step_count, 2);

    let options = TrainOptions {
        resume: checkpoint,
        ..options
    };
    let resumed = train_with_faults(&options, |call| call == 1, &mut |_| {
        ControlFlow::Continue(())
    })
    .unwrap();
    assert_eq!(resumed.skipped_step_count, 3);
    assert_eq!(
        resumed.warnings,
        ["3 of 10 optimiser steps were skipped because the gradient was not finite"]
    );
}

#[test]
fn finite_gradients_give_no_warning() {
    let trained = train_with_faults(&build_options(3), |_| false, &mut |_| {
        ControlFlow::Continue(())
    })
    .unwrap();
    assert_eq!((trained.skipped_step_count, trained.warnings.len()), (0, 0));
}

#[test]
fn a_run_that_skips_most_steps_fails_without_spending_its_budget() {
    for (steps, expected) in [
        (9, "5 of 9 optimiser steps"),
        (1 << 30, "96 of 100 optimiser steps"),
    ] {
        let outcome = train_with_faults(&build_options(steps), |call| call > 4, &mut |_| {
            ControlFlow::Continue(())
        });
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
