// The three GEMMs of dense layers and convolutions. A workgroup computes a tile of 128 x COLUMNS
// results, STEP inner indices at a time, and loads the next operands while multiplying the current
// ones. kernel.rs sets GEMM_KIND, COLUMNS and SIDE, and adds gemm_f32.wgsl or gemm_f16.wgsl.

const FORWARD = 0;
const INPUT_GRADIENT = 1;
const WEIGHT_GRADIENT = 2;

const TILE = 128u;
const COLUMN_QUADS = COLUMNS / 4;

// A panel holds one step of an operand, in the operand's memory order. *_IS_INNER says whether the
// quads run along the inner axis.
const LHS_IS_INNER = GEMM_KIND != WEIGHT_GRADIENT;
const RHS_IS_INNER = GEMM_KIND == INPUT_GRADIENT;
const LHS_QUADS = select(TILE, STEP, LHS_IS_INNER) / 4;
const RHS_QUADS = select(COLUMNS, STEP, RHS_IS_INNER) / 4;
const LHS_LINES = TILE * STEP / 4 / LHS_QUADS;
const RHS_LINES = COLUMNS * STEP / 4 / RHS_QUADS;
const LHS_STRIDE = LHS_QUADS + BANK_PADDING;
const RHS_STRIDE = RHS_QUADS + BANK_PADDING;
const LHS_LOADS = TILE * STEP / 4 / THREADS;
const RHS_LOADS = (COLUMNS * STEP / 4 + THREADS - 1) / THREADS;

var<workgroup> lhs_panel: array<PanelQuad, LHS_LINES * LHS_STRIDE>;
var<workgroup> rhs_panel: array<PanelQuad, RHS_LINES * RHS_STRIDE>;
var<private> next_lhs: array<vec4f, LHS_LOADS>;
var<private> next_rhs: array<vec4f, RHS_LOADS>;

// The tile's first line. For an input gradient, this may be a history line.
var<private> first_line: u32;
var<private> line_count: u32;
// For a weight gradient: the member, this thread's tap, and the offset of the tile's partial sums.
var<private> member: u32;
var<private> thread_tap: Tap;
var<private> tile_start: u32;

// Returns the panel quad that a thread loads in iteration `load_index`. The column is constant.
fn get_panel_cell(local: u32, load_index: u32, quad_count: u32) -> Cell {
    return Cell(local / quad_count + load_index * (THREADS / quad_count), local % quad_count);
}

fn load_lhs(tap: Tap, line: u32) -> vec4f {
    let source_line = line + u32(tap.down * i32(SIDE) + tap.right);
    var is_inside = tap.quad_count > 0;
    if SIDE > 1 {
        is_inside &= line < line_count && line % SIDE + u32(tap.right) < SIDE
            && line / SIDE % SIDE + u32(tap.down) < SIDE;
    } else {
        is_inside &= select(line, source_line, GEMM_KIND == INPUT_GRADIENT) < line_count;
    }
    let offset = example * push_constants.example_quads + tap.start + source_line * tap.quad_count;
    var quad = ZERO;
    if is_inside {
        if GEMM_KIND == INPUT_GRADIENT {
            quad = node_gradients[offset];
        } else {
            quad = activations[offset];
        }
    }
    return quad;
}

// `inner` is the step's first inner index, and `tap` is the tap that the thread read for the LHS.
fn load_rhs(cell: Cell, inner: u32, tap: Tap) -> vec4f {
    var quad = ZERO;
    if GEMM_KIND == INPUT_GRADIENT {
        let channel = 4 * job.first_quad + cell.line;
        if channel < job.output.channel_count && tap.quad_count > 0 {
            quad = parameters[get_member_offset() + tap.weights + channel * tap.row_stride];
        }
        return quad;
    }
    let source = Cell(inner + cell.line, job.first_quad + cell.quad);
    let is_inside = cell.line < RHS_LINES && source.quad < job.output.quad_count;
    if GEMM_KIND == WEIGHT_GRADIENT {
        if is_inside && source.line < line_count {
            quad = node_gradients[get_offset(job.output, source)];
        }
    } else {
        let row = taps[job.taps + (inner + cell.line % RHS_LINES) / 4];
        if is_inside && cell.line % 4 < row.channels {
            quad = parameters[get_member_offset() + row.weights + cell.line % 4 * job.row_stride
                + source.quad];
        }
    }
    return quad;
}

fn steps_per_example() -> u32 {
    return (push_constants.row_count * SIDE * SIDE + STEP - 1) / STEP;
}

fn load_operands(local: u32, step: u32) {
    var inner = step * STEP;
    var tap = thread_tap;
    if GEMM_KIND == WEIGHT_GRADIENT {
        example = step / steps_per_example() * push_constants.member_count + member;
        inner = step % steps_per_example() * STEP;
        line_count = read_header(ROW_COUNT) * SIDE * SIDE;
    } else {
        tap = taps[job.taps + inner / 4 + local % LHS_QUADS];
    }
    for (var load_index = 0u; load_index < LHS_LOADS; load_index++) {
        let cell = get_panel_cell(local, load_index, LHS_QUADS);
        next_lhs[load_index] = load_lhs(tap, select(inner, first_line, LHS_IS_INNER) + cell.line);
    }
    for (var load_index = 0u; load_index < RHS_LOADS; load_index++) {
        next_rhs[load_index] = load_rhs(get_panel_cell(local, load_index, RHS_QUADS), inner, tap);
    }
}

// Returns the sum of the RHS quads that this thread loaded, for the bias gradient.
fn multiply_tile(local: u32, steps: vec2u) -> vec4f {
    var rhs_sum = ZERO;
    if steps.x < steps.y { load_operands(local, steps.x); }
    for (var step = steps.x; step < steps.y; step++) {
        workgroupBarrier();
        for (var load_index = 0u; load_index < LHS_LOADS; load_index++) {
            let cell = get_panel_cell(local, load_index, LHS_QUADS);
            lhs_panel[cell.line * LHS_STRIDE + cell.quad] = to_panel_quad(next_lhs[load_index]);
        }
        for (var load_index = 0u; load_index < RHS_LOADS; load_index++) {
            let cell = get_panel_cell(local, load_index, RHS_QUADS);
            if cell.line < RHS_LINES {
                rhs_panel[cell.line * RHS_STRIDE + cell.quad] = to_panel_quad(next_rhs[load_index]);
            }
            rhs_sum += next_rhs[load_index];
        }
        workgroupBarrier();
        if step + 1 < steps.y { load_operands(local, step + 1); }
        multiply_panels(local);
    }
    store_sums(local);
    return rhs_sum;
}

// Stores a finished sum. `tile_cell` is relative to the tile.
fn store_sum(tile_cell: Cell, sum: vec4f) {
    let cell = Cell(first_line + tile_cell.line, job.first_quad + tile_cell.quad);
    if cell.quad >= job.output.quad_count { return; }
    if GEMM_KIND == WEIGHT_GRADIENT {
        if tile_cell.line < 4 * job.depth {
            partial_sums[tile_start + tile_cell.line * COLUMN_QUADS + tile_cell.quad] = sum;
        }
    } else if i32(cell.line) < i32(line_count) {
        if GEMM_KIND == INPUT_GRADIENT {
            propagate_gradient(job.output, cell, sum);
        } else {
            let total = sum + parameters[get_member_offset() + job.parameters + cell.quad];
            activations[get_offset(job.output, cell)] =
                select(total, max(total, ZERO), job.output.has_relu == 1);
        }
    }
}

// Returns the offset of a slab's partial weight gradient. The line after the tile holds the bias.
fn get_slab_offset(thread: Thread, slab: u32) -> u32 {
    return ((thread.group.z * job.argument + slab) * thread.groups.x + thread.group.x)
        * (TILE + 1) * COLUMN_QUADS;
}

// A weight gradient has members along z, and `job.argument` slabs of the examples' lines along y.
@compute @workgroup_size(THREADS)
fn gemm(thread: Thread) {
    load_job(thread);
    if GEMM_KIND == WEIGHT_GRADIENT {
        if thread.local % LHS_QUADS < job.depth {
            thread_tap = taps[job.taps + thread.local % LHS_QUADS];
        }
        member = thread.group.z;
        tile_start = get_slab_offset(thread, thread.group.y);
        let steps = push_constants.examples_per_member * steps_per_example();
        let rhs_sum = multiply_tile(thread.local, split_range(thread.group.y, job.argument, steps));
        let bias = sum_columns(thread.local, COLUMN_QUADS, rhs_sum);
        if thread.local < COLUMN_QUADS {
            partial_sums[tile_start + TILE * COLUMN_QUADS + thread.local] = bias;
        }
    } else {
        first_line = thread.group.y * TILE
            - select(0, job.output.history_row_count, GEMM_KIND == INPUT_GRADIENT);
        line_count = read_header(ROW_COUNT) * SIDE * SIDE;
        if i32(first_line) < i32(line_count) {
            _ = multiply_tile(thread.local, vec2u(0, (4 * job.depth + STEP - 1) / STEP));
        }
    }
}

// Among the tiles of one column, only the first has a bias offset in `job.parameters`.
@compute @workgroup_size(THREADS)
fn reduce_slabs(thread: Thread) {
    load_job(thread);
    let tile_cell = get_cell(thread, COLUMN_QUADS);
    let quad = job.first_quad + tile_cell.quad;
    if tile_cell.line > TILE || quad >= job.output.quad_count { return; }
    var row = job.parameters;
    if tile_cell.line < TILE {
        if tile_cell.line >= 4 * job.depth { return; }
        let tap = taps[job.taps + tile_cell.line / 4];
        if tile_cell.line % 4 >= tap.channels { return; }
        row = tap.weights + tile_cell.line % 4 * job.row_stride;
    } else if row == 0 {
        return;
    }
    var sum = ZERO;
    for (var slab = 0u; slab < job.argument; slab++) {
        sum += partial_sums[get_slab_offset(thread, slab) + tile_cell.line * COLUMN_QUADS
            + tile_cell.quad];
    }
    parameter_gradient[thread.group.z * push_constants.member_quads + row + quad] +=
        sum / push_constants.loss_scale;
}
