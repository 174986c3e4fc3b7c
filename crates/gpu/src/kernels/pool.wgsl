// Max pooling.

fn patches_per_side() -> u32 {
    return (job.first_input.side + job.argument - 1) / job.argument;
}

// Returns the left, top, right and bottom edge of pooling patch `index`.
fn get_patch_edges(index: u32) -> vec4u {
    let across = patches_per_side();
    let padding = (across * job.argument - job.first_input.side) / 2;
    let corner = vec2u(index % across, index / across) * job.argument;
    return min(max(vec4u(corner, corner + job.argument), vec4u(padding)) - padding,
        vec4u(job.first_input.side));
}

fn get_pixel_cell(image: u32, y: u32, x: u32, quad: u32) -> Cell {
    return Cell((image * job.first_input.side + y) * job.first_input.side + x, quad);
}

fn with_lane(quad: vec4f, channel: u32, value: f32) -> vec4f {
    return select(quad, vec4f(value), LANES == vec4u(channel % 4));
}

@compute @workgroup_size(THREADS)
fn pool(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= read_header(ROW_COUNT) { return; }
    var pooled = ZERO;
    var maximum = ZERO;
    for (var index = 4 * cell.quad; index < min(4 * cell.quad + 4, job.output.channel_count);
        index++) {
        let channel = index % job.first_input.channel_count;
        // Output quads straddle input quads, unless the input channel count is a multiple of four.
        if index == 4 * cell.quad || channel % 4 == 0 {
            let edges = get_patch_edges(index / job.first_input.channel_count);
            maximum = vec4f(-3.4e38f);
            for (var y = edges.y; y < edges.w; y++) {
                for (var x = edges.x; x < edges.z; x++) {
                    let source = get_pixel_cell(cell.line, y, x, channel / 4);
                    maximum = max(maximum, activations[get_offset(job.first_input, source)]);
                }
            }
        }
        pooled = with_lane(pooled, index, maximum[channel % 4]);
    }
    activations[get_offset(job.output, cell)] = pooled;
}

// Each thread handles one quad of one patch. Among equal maxima, the first receives the gradient.
@compute @workgroup_size(THREADS)
fn pool_backward(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.first_input.quad_count);
    let patches = patches_per_side() * patches_per_side();
    let image = cell.line / patches;
    if image >= read_header(ROW_COUNT) { return; }
    var maximum = ZERO;
    var remaining_gradient = ZERO;
    for (var channel = 4 * cell.quad;
        channel < min(4 * cell.quad + 4, job.first_input.channel_count); channel++) {
        let index = cell.line % patches * job.first_input.channel_count + channel;
        let offset = get_offset(job.output, Cell(image, index / 4));
        maximum = with_lane(maximum, channel, activations[offset][index % 4]);
        remaining_gradient =
            with_lane(remaining_gradient, channel, node_gradients[offset][index % 4]);
    }
    let edges = get_patch_edges(cell.line % patches);
    for (var y = edges.y; y < edges.w; y++) {
        for (var x = edges.x; x < edges.z; x++) {
            let source = get_pixel_cell(image, y, x, cell.quad);
            let pixel_gradient = select(ZERO, remaining_gradient,
                activations[get_offset(job.first_input, source)] == maximum);
            propagate_gradient(job.first_input, source, pixel_gradient);
            remaining_gradient -= pixel_gradient;
        }
    }
}
