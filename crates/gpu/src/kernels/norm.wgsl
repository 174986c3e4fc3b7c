// Batch normalisation. Statistics are computed per example.

// The rows of a batch norm's parameters. `job.second_input` has four matching lines: the example's
// scale gradient, bias gradient, mean and variance.
const SCALE = 0u;
const BIAS = 1u;
const MEAN = 2u;
const VARIANCE = 3u;

fn read_parameter(row: u32, quad: u32) -> vec4f {
    return parameters[get_member_offset() + job.parameters + row * job.row_stride + quad];
}

fn read_example_value(row: u32, quad: u32) -> vec4f {
    return activations[get_offset(job.second_input, Cell(row, quad))];
}

fn read_statistic(row: u32, quad: u32) -> vec4f {
    if push_constants.uses_batch_statistics == 1 { return read_example_value(row, quad); }
    return read_parameter(row, quad);
}

fn inverse_std_dev(quad: u32) -> vec4f {
    return inverseSqrt(max(read_statistic(VARIANCE, quad), ZERO) + 1e-5);
}

fn normalise(cell: Cell) -> vec4f {
    return (activations[get_offset(job.first_input, cell)] - read_statistic(MEAN, cell.quad))
        * inverse_std_dev(cell.quad);
}

// Returns the offset of a slab's pair of sums. There are `job.depth` slabs.
fn get_sums_offset(slab: u32, quad: u32) -> u32 {
    return 2 * ((example * job.depth + slab) * job.output.quad_count + quad);
}

// Centring on the first pixel avoids cancellation when the variance is small relative to the mean.
fn read_first_pixel(quad: u32) -> vec4f {
    return activations[get_offset(job.first_input, Cell(0, quad))];
}

fn sum_slab(thread: Thread, is_backward: bool) {
    load_job(thread);
    let cell = get_reduction_cell(thread);
    let slab = split_range(thread.group.y, job.depth, count_lines(job.output));
    var products = ZERO;
    var sum = ZERO;
    if cell.quad < job.output.quad_count {
        var centre = read_first_pixel(cell.quad);
        if is_backward { centre = read_statistic(MEAN, cell.quad); }
        for (var source = Cell(slab.x + cell.line, cell.quad); source.line < slab.y;
            source.line += SUM_LINES) {
            let factor = activations[get_offset(job.first_input, source)] - centre;
            var term = factor;
            if is_backward { term = node_gradients[get_offset(job.output, source)]; }
            products += term * factor;
            sum += term;
        }
    }
    products = sum_columns(thread.local, SUM_QUADS, products);
    sum = sum_columns(thread.local, SUM_QUADS, sum);
    if cell.line > 0 || cell.quad >= job.output.quad_count { return; }
    partial_sums[get_sums_offset(thread.group.y, cell.quad)] = products;
    partial_sums[get_sums_offset(thread.group.y, cell.quad) + 1] = sum;
}

fn sum_slabs(thread: Thread, component: u32) -> vec4f {
    let cell = get_reduction_cell(thread);
    var sum = ZERO;
    for (var slab = cell.line; slab < job.depth && cell.quad < job.output.quad_count;
        slab += SUM_LINES) {
        sum += partial_sums[get_sums_offset(slab, cell.quad) + component];
    }
    return sum_columns(thread.local, SUM_QUADS, sum);
}

@compute @workgroup_size(THREADS)
fn norm_sums(thread: Thread) {
    if push_constants.uses_batch_statistics == 1 { sum_slab(thread, false); }
}

@compute @workgroup_size(THREADS)
fn norm_statistics(thread: Thread) {
    if push_constants.uses_batch_statistics == 0 { return; }
    load_job(thread);
    let cell = get_reduction_cell(thread);
    let square = sum_slabs(thread, 0) / f32(count_lines(job.output));
    let mean = sum_slabs(thread, 1) / f32(count_lines(job.output));
    if cell.line > 0 || cell.quad >= job.output.quad_count { return; }
    activations[get_offset(job.second_input, Cell(MEAN, cell.quad))] =
        mean + read_first_pixel(cell.quad);
    activations[get_offset(job.second_input, Cell(VARIANCE, cell.quad))] =
        max(square - mean * mean, ZERO);
}

@compute @workgroup_size(THREADS)
fn norm(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= count_lines(job.output) { return; }
    activations[get_offset(job.output, cell)] =
        normalise(cell) * read_parameter(SCALE, cell.quad) + read_parameter(BIAS, cell.quad);
}

@compute @workgroup_size(THREADS)
fn norm_gradient_sums(thread: Thread) {
    sum_slab(thread, true);
}

@compute @workgroup_size(THREADS)
fn norm_gradient_totals(thread: Thread) {
    load_job(thread);
    let cell = get_reduction_cell(thread);
    let products = sum_slabs(thread, 0);
    let sum = sum_slabs(thread, 1);
    if cell.line > 0 || cell.quad >= job.output.quad_count { return; }
    activations[get_offset(job.second_input, Cell(SCALE, cell.quad))] =
        products * inverse_std_dev(cell.quad);
    activations[get_offset(job.second_input, Cell(BIAS, cell.quad))] = sum;
}

@compute @workgroup_size(THREADS)
fn norm_backward(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line >= count_lines(job.output) { return; }
    let statistics_term = normalise(cell) * read_example_value(SCALE, cell.quad)
        + read_example_value(BIAS, cell.quad);
    let propagated = node_gradients[get_offset(job.output, cell)]
        - statistics_term * f32(push_constants.uses_batch_statistics)
        / f32(count_lines(job.output));
    propagate_gradient(job.first_input, cell,
        propagated * read_parameter(SCALE, cell.quad) * inverse_std_dev(cell.quad));
}

// Sums the parameter gradients and statistics over the examples of the member along z.
@compute @workgroup_size(THREADS)
fn norm_parameter_gradient(thread: Thread) {
    load_job(thread);
    let cell = get_cell(thread, job.output.quad_count);
    if cell.line > select(BIAS, VARIANCE, push_constants.uses_batch_statistics == 1) { return; }
    let member = thread.group.z;
    var sum = ZERO;
    for (example = member; example < push_constants.member_count
        * push_constants.examples_per_member; example += push_constants.member_count) {
        sum += read_example_value(cell.line, cell.quad);
    }
    parameter_gradient[member * push_constants.member_quads + job.parameters
        + cell.line * job.row_stride + cell.quad] +=
        sum / select(1, push_constants.loss_scale, cell.line <= BIAS);
}
