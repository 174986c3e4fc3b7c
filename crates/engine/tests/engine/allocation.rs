//! Tests that single-row inference does not allocate.

use wattsplit_engine::CompiledNetwork;

use crate::samples::{self, sample_uniform};
use crate::support::list_inference_configs;

#[test]
fn a_one_row_step_allocates_nothing() {
    for seed in 0..12 {
        let (network, parameters, mut rng) = samples::sample_network(seed, 0.0);
        let element_count = network.shapes()[0].element_count();
        let input = sample_uniform(&mut rng, 50 * element_count);
        for (precision, simd_level) in list_inference_configs() {
            let compiled = CompiledNetwork::new(&network, &parameters, precision, simd_level);
            let mut state = compiled.create_state();
            let mut output = Vec::new();
            let mut count_allocations = |rows: &[f32]| {
                let step = |row| {
                    output.clear();
                    compiled.run(&mut state, row, &mut output);
                };
                allocation_counter::measure(|| rows.chunks(element_count).for_each(step))
                    .count_total
            };
            assert!(
                count_allocations(&input[..element_count]) > 0,
                "the first call grows the workspace, so the counter must be non-zero"
            );
            assert_eq!(
                count_allocations(&input[element_count..]),
                0,
                "seed {seed}, {} {precision}",
                simd_level.name()
            );
        }
    }
}
