// The parameter-free vector layers, and the history rows at the start of a stream.

// At the start of a stream, the history rows are copies of row 0.
@compute @workgroup_size(THREADS)
fn fill_history(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= job.output.history_row_count || push_constants.is_stream_start == 0 { return; }
    activations[get_offset(job.output, Cell(cell.line - job.output.history_row_count, cell.quad))] =
        activations[get_offset(job.output, Cell(0, cell.quad))];
}

// Accumulates the gradient of the history rows into row 0.
@compute @workgroup_size(THREADS)
fn fill_history_backward(thread: Thread) {
    load_job(thread);
    let cell = get_reduction_cell(thread);
    var thread_sum = ZERO;
    for (var delay = cell.line; delay <= job.output.history_row_count
        && cell.quad < job.output.quad_count; delay += SUM_LINES) {
        thread_sum += node_gradients[get_offset(job.output, Cell(0 - delay, cell.quad))];
    }
    let sum = sum_columns(thread.local, SUM_QUADS, thread_sum);
    if cell.line == 0 && cell.quad < job.output.quad_count {
        node_gradients[get_offset(job.output, cell)] = sum;
    }
}

@compute @workgroup_size(THREADS)
fn clear_gradient(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= job.output.history_row_count + read_header(ROW_COUNT) { return; }
    let line = cell.line - job.output.history_row_count;
    node_gradients[get_offset(job.output, Cell(line, cell.quad))] = ZERO;
}

// Returns the inverted dropout mask. The hash matches the CPU back end's.
fn get_dropout_mask(cell: Cell) -> vec4f {
    if job.rate == 0 { return vec4f(1); }
    let seed = read_header(SEEDS + job.seed);
    let hash = (seed + cell.line * job.output.channel_count + 4 * cell.quad + LANES) * 0x9e3779b1u;
    let is_kept = (hash ^ (hash >> vec4u(15))) * 0x85ebca6bu >= vec4u(job.argument);
    return select(ZERO, vec4f(1 / (1 - job.rate)), is_kept);
}

@compute @workgroup_size(THREADS)
fn gate(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= read_header(ROW_COUNT) { return; }
    let gate_value = sigmoid(activations[get_offset(job.second_input, cell)]);
    let signal = activations[get_offset(job.first_input, cell)];
    activations[get_offset(job.output, cell)] =
        max(signal, ZERO) * gate_value * get_dropout_mask(cell);
}

@compute @workgroup_size(THREADS)
fn gate_backward(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= read_header(ROW_COUNT) { return; }
    let gate_value = sigmoid(activations[get_offset(job.second_input, cell)]);
    let signal = activations[get_offset(job.first_input, cell)];
    let propagated = select(ZERO,
        node_gradients[get_offset(job.output, cell)] * gate_value * get_dropout_mask(cell),
        signal > ZERO);
    propagate_gradient(job.first_input, cell, propagated);
    propagate_gradient(job.second_input, cell, propagated * signal * (1 - gate_value));
}

@compute @workgroup_size(THREADS)
fn add(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= read_header(ROW_COUNT) { return; }
    let skip = activations[get_offset(job.second_input, Cell(cell.line - job.argument, cell.quad))];
    activations[get_offset(job.output, cell)] =
        activations[get_offset(job.first_input, cell)] + skip;
}

@compute @workgroup_size(THREADS)
fn add_backward(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= read_header(ROW_COUNT) { return; }
    let propagated = node_gradients[get_offset(job.output, cell)];
    propagate_gradient(job.first_input, cell, propagated);
    propagate_gradient(job.second_input, Cell(cell.line - job.argument, cell.quad), propagated);
}

// The number of threads per row.
const ROW_LANES = 8u;
var<workgroup> lane_sums: array<vec2f, THREADS>;

// Returns a row's inverse RMS, and the mean product of the row's input and output gradient.
fn compute_row_means(cell: Cell, local: u32, is_backward: bool) -> vec2f {
    var sums = vec2f();
    for (var current = cell; current.quad < job.output.quad_count
        && current.line < read_header(ROW_COUNT); current.quad += ROW_LANES) {
        let value = activations[get_offset(job.first_input, current)];
        sums.x += dot(value, value);
        if is_backward { sums.y += dot(value, node_gradients[get_offset(job.output, current)]); }
    }
    lane_sums[local] = sums;
    workgroupBarrier();
    var totals = vec2f();
    for (var lane = 0u; lane < ROW_LANES; lane++) { totals += lane_sums[local - cell.quad + lane]; }
    let means = totals / f32(job.output.channel_count);
    return vec2f(inverseSqrt(means.x + 1e-6), means.y);
}

@compute @workgroup_size(THREADS)
fn rms_norm(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, ROW_LANES);
    let factor = compute_row_means(cell, thread.local, false).x;
    for (var current = cell; current.quad < job.output.quad_count
        && current.line < read_header(ROW_COUNT); current.quad += ROW_LANES) {
        activations[get_offset(job.output, current)] =
            activations[get_offset(job.first_input, current)] * factor;
    }
}

@compute @workgroup_size(THREADS)
fn rms_norm_backward(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, ROW_LANES);
    let means = compute_row_means(cell, thread.local, true);
    for (var current = cell; current.quad < job.output.quad_count
        && current.line < read_header(ROW_COUNT); current.quad += ROW_LANES) {
        let projection =
            activations[get_offset(job.first_input, current)] * means.y * means.x * means.x;
        propagate_gradient(job.first_input, current,
            (node_gradients[get_offset(job.output, current)] - projection) * means.x);
    }
}
