//! Tests that streaming matches the reference, is independent of chunking, and is causal.

use wattsplit_engine::{CompiledNetwork, Precision, SimdLevel};

use crate::reference;
use crate::samples::{self, compute_relative_error, sample_uniform};
use crate::support::{list_inference_configs, run_new_stream, to_bits};

#[test]
fn outputs_equal_the_reference() {
    for seed in 0..62 {
        let (network, parameters, mut rng) = if seed < 60 {
            samples::sample_network(seed, 0.5)
        } else {
            samples::build_long_kernel_sample(seed)
        };
        let input = sample_uniform(
            &mut rng,
            if seed < 60 { 30 } else { 3 } * network.shapes()[0].element_count(),
        );
        let expected = reference::forward(
            &network,
            &reference::read_tensors(&network, &parameters),
            &input,
            true,
        );
        let expected: Vec<f32> = expected.into_iter().map(|value| value as f32).collect();
        for (precision, simd_level) in list_inference_configs() {
            let error = compute_relative_error(
                &run_new_stream(
                    &CompiledNetwork::new(&network, &parameters, precision, simd_level),
                    &input,
                ),
                &expected,
            );
            let tolerance = if precision == Precision::F32 {
                1e-4
            } else {
                0.1
            };
            assert!(
                error < tolerance,
                "seed {seed}, {} {precision}: relative error {error}",
                simd_level.name()
            );
        }
    }
}

#[test]
fn output_is_bit_identical_for_any_chunking() {
    for seed in 0..24 {
        let (network, parameters, mut rng) = samples::sample_network(seed, 0.0);
        for (precision, simd_level) in list_inference_configs() {
            let compiled = CompiledNetwork::new(&network, &parameters, precision, simd_level);
            let element_count = network.shapes()[0].element_count();
            let block_row_count = compiled.block_row_count();
            let input = sample_uniform(&mut rng, (block_row_count + 25) * element_count);
            let expected = to_bits(&run_new_stream(&compiled, &input));
            for max_chunk_rows in [1, 7, block_row_count + 5] {
                let mut state = compiled.create_state();
                let mut output = Vec::new();
                let mut rest = input.as_slice();
                while !rest.is_empty() {
                    let len = rest
                        .len()
                        .min(rng.usize(0..=max_chunk_rows) * element_count);
                    compiled.run(&mut state, rest.split_off(..len).unwrap(), &mut output);
                }
                assert!(
                    to_bits(&output) == expected,
                    "seed {seed}, {} {precision}, {max_chunk_rows}",
                    simd_level.name()
                );
            }
        }
    }
}

#[test]
fn output_is_causal() {
    for seed in 0..24 {
        let (network, parameters, mut rng) = samples::sample_network(seed, 0.0);
        let element_count = network.shapes()[0].element_count();
        let unchanged_row_count = rng.usize(1..20);
        let input = sample_uniform(&mut rng, 30 * element_count);
        for (precision, simd_level) in list_inference_configs() {
            let compiled = CompiledNetwork::new(&network, &parameters, precision, simd_level);
            let before = to_bits(&run_new_stream(&compiled, &input));
            let unchanged_len = unchanged_row_count * network.output_shape().channel_count;
            for future in [1e3, f32::NAN] {
                let mut changed = input.clone();
                changed[unchanged_row_count * element_count..].fill(future);
                let after = to_bits(&run_new_stream(&compiled, &changed));
                assert!(
                    before[..unchanged_len] == after[..unchanged_len] && before != after,
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn rows_older_than_the_history_do_not_matter() {
    for seed in 0..12 {
        let (network, parameters, mut rng) = samples::sample_network(seed, 0.0);
        let compiled =
            CompiledNetwork::new(&network, &parameters, Precision::F32, SimdLevel::detect());
        let element_count = network.shapes()[0].element_count();
        let width = network.output_shape().channel_count;
        let input = sample_uniform(&mut rng, (network.history_row_count() + 11) * element_count);
        let long = run_new_stream(&compiled, &input);
        let short = run_new_stream(&compiled, &input[10 * element_count..]);
        assert!(
            compute_relative_error(&short[short.len() - width..], &long[long.len() - width..])
                < 1e-5,
            "seed {seed}"
        );
    }
}

#[test]
fn interleaved_streams_on_one_thread_are_independent() {
    for (precision, simd_level) in list_inference_configs() {
        let samples = (0..9)
            .map(|seed| samples::sample_network(seed, 0.0))
            .chain([samples::build_long_kernel_sample(0)]);
        let mut streams: Vec<_> = samples
            .map(|(network, parameters, mut rng)| {
                let compiled = CompiledNetwork::new(&network, &parameters, precision, simd_level);
                let input = sample_uniform(&mut rng, 12 * network.shapes()[0].element_count());
                let expected = std::thread::scope(|scope| {
                    scope
                        .spawn(|| run_new_stream(&compiled, &input))
                        .join()
                        .unwrap()
                });
                (
                    compiled.create_state(),
                    compiled,
                    input,
                    expected,
                    Vec::new(),
                )
            })
            .collect();
        for (state, compiled, input, ..) in &mut streams {
            compiled.run(state, &vec![f32::NAN; input.len()], &mut Vec::new());
            state.reset();
        }
        for chunk_index in 0..4 {
            for (state, compiled, input, _, output) in &mut streams {
                compiled.run(
                    state,
                    input.chunks(input.len() / 4).nth(chunk_index).unwrap(),
                    output,
                );
            }
        }
        for (seed, (.., expected, output)) in streams.iter().enumerate() {
            assert!(
                to_bits(output) == to_bits(expected),
                "seed {seed}, {} {precision}",
                simd_level.name()
            );
        }
    }
}
