// Conversion between node matrices and the CPU's rows, which are unpadded and channel-major.

@compute @workgroup_size(THREADS)
fn load_input(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= count_lines(job.output) { return; }
    let pixels = job.output.side * job.output.side;
    let channels = min(4 * cell.quad + LANES, vec4u(job.output.channel_count - 1));
    let words = read_header(INPUT_START)
        + (cell.line / pixels * job.output.channel_count + channels) * pixels
        + cell.line % pixels;
    let quad =
        bitcast<vec4f>(vec4u(inputs[words.x], inputs[words.y], inputs[words.z], inputs[words.w]));
    activations[get_offset(job.output, cell)] =
        select(ZERO, quad, channels == 4 * cell.quad + LANES);
}

fn get_output_offset(cell: Cell) -> u32 {
    return read_header(OUTPUT_START)
        + (cell.line - read_header(FIRST_LOSS_ROW)) * job.output.channel_count + 4 * cell.quad;
}

fn count_channels(quad: u32) -> u32 {
    return min(job.output.channel_count - 4 * quad, 4);
}

@compute @workgroup_size(THREADS)
fn store_output(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line < read_header(FIRST_LOSS_ROW) || cell.line >= read_header(ROW_COUNT) { return; }
    let quad = activations[get_offset(job.output, cell)];
    for (var lane = 0u; lane < count_channels(cell.quad); lane++) {
        outputs[get_output_offset(cell) + lane] = quad[lane];
    }
}

// The CPU has replaced the outputs by their gradient.
@compute @workgroup_size(THREADS)
fn load_output_gradient(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= read_header(ROW_COUNT) { return; }
    var quad = ZERO;
    if cell.line >= read_header(FIRST_LOSS_ROW) {
        let offsets = get_output_offset(cell) + min(LANES, vec4u(count_channels(cell.quad) - 1));
        let unscaled =
            vec4f(outputs[offsets.x], outputs[offsets.y], outputs[offsets.z], outputs[offsets.w]);
        quad = select(ZERO, unscaled * push_constants.loss_scale,
            LANES < vec4u(count_channels(cell.quad)));
    }
    propagate_gradient(job.output, cell, quad);
}
