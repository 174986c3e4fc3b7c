// The gated recurrence, as a parallel scan. A workgroup handles one quad of one example, and each
// thread one segment of rows. A segment is an affine map of the state, so each thread first
// composes its map, and then reruns the segment from the scanned initial state.

// The effect of a segment: `state * scale + offset`.
struct AffineMap {
    scale: vec4f,
    offset: vec4f,
}

var<workgroup> segment_maps: array<AffineMap, THREADS>;

// Returns the state after the segments of all earlier threads.
fn scan_segments(local: u32, thread_map: AffineMap, start: vec4f) -> vec4f {
    var composed = thread_map;
    segment_maps[local] = thread_map;
    for (var span = 1u; span < THREADS; span *= 2) {
        workgroupBarrier();
        if local >= span {
            let earlier = segment_maps[local - span];
            composed = AffineMap(earlier.scale * composed.scale,
                earlier.offset * composed.scale + composed.offset);
        }
        workgroupBarrier();
        segment_maps[local] = composed;
    }
    workgroupBarrier();
    if local == 0 { return start; }
    return start * segment_maps[local - 1].scale + segment_maps[local - 1].offset;
}

// The first state of a stream equals the first input, regardless of the gate.
fn get_update_rate(cell: Cell) -> vec4f {
    if push_constants.is_stream_start == 1 && cell.line == 0 { return vec4f(1); }
    return job.rate + (1 - job.rate) * sigmoid(activations[get_offset(job.second_input, cell)]);
}

fn get_previous_state(cell: Cell) -> vec4f {
    if push_constants.is_stream_start == 1 && cell.line == 0 { return ZERO; }
    return activations[get_offset(job.output, cell) - job.output.quad_count];
}

@compute @workgroup_size(THREADS)
fn recurrence(thread: Thread) {
    load_job(thread);
    let segment = split_range(thread.local, THREADS, read_header(ROW_COUNT));
    var segment_map = AffineMap(vec4f(1), ZERO);
    for (var cell = Cell(segment.x, thread.group.y); cell.line < segment.y; cell.line++) {
        let rate = get_update_rate(cell);
        segment_map = AffineMap(segment_map.scale * (1 - rate),
            mix(segment_map.offset, activations[get_offset(job.first_input, cell)], rate));
    }
    var state =
        scan_segments(thread.local, segment_map, get_previous_state(Cell(0, thread.group.y)));
    for (var cell = Cell(segment.x, thread.group.y); cell.line < segment.y; cell.line++) {
        state = mix(state, activations[get_offset(job.first_input, cell)], get_update_rate(cell));
        activations[get_offset(job.output, cell)] = state;
    }
}

@compute @workgroup_size(THREADS)
fn recurrence_backward(thread: Thread) {
    load_job(thread);
    let segment = split_range(THREADS - 1 - thread.local, THREADS, read_header(ROW_COUNT));
    var segment_map = AffineMap(vec4f(1), ZERO);
    for (var end = segment.y; end > segment.x; end--) {
        let cell = Cell(end - 1, thread.group.y);
        let scale = 1 - get_update_rate(cell);
        segment_map = AffineMap(segment_map.scale * scale,
            (segment_map.offset + node_gradients[get_offset(job.output, cell)]) * scale);
    }
    var state_gradient = scan_segments(thread.local, segment_map, ZERO);
    for (var end = segment.y; end > segment.x; end--) {
        let cell = Cell(end - 1, thread.group.y);
        let rate = get_update_rate(cell);
        let difference = activations[get_offset(job.first_input, cell)] - get_previous_state(cell);
        state_gradient += node_gradients[get_offset(job.output, cell)];
        propagate_gradient(job.first_input, cell, state_gradient * rate);
        propagate_gradient(job.second_input, cell,
            state_gradient * difference * (rate - job.rate) * (1 - rate) / (1 - job.rate));
        state_gradient *= 1 - rate;
    }
}
