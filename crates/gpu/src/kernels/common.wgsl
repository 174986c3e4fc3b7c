// Declarations shared by all kernels. A node is a matrix with one line per time step or pixel,
// whose channels are stored in zero-padded quads. A dispatch has jobs along x, the workgroups of a
// job along y, and examples along z.

// These four structs mirror the ones in job.rs, which documents the fields.
struct Matrix {
    start: u32,
    channel_count: u32,
    quad_count: u32,
    history_row_count: u32,
    side: u32,
    has_relu: u32,
    accumulates: u32,
}

struct Job {
    first_input: Matrix,
    second_input: Matrix,
    output: Matrix,
    taps: u32,
    depth: u32,
    first_quad: u32,
    parameters: u32,
    row_stride: u32,
    argument: u32,
    seed: u32,
    rate: f32,
}

struct Tap {
    start: u32,
    quad_count: u32,
    right: i32,
    down: i32,
    weights: u32,
    row_stride: u32,
    channels: u32,
}

struct PushConstants {
    first_job: u32,
    example_quads: u32,
    member_quads: u32,
    header_words: u32,
    member_count: u32,
    examples_per_member: u32,
    row_count: u32,
    is_stream_start: u32,
    uses_batch_statistics: u32,
    loss_scale: f32,
}

var<immediate> push_constants: PushConstants;
@group(0) @binding(0) var<storage, read> jobs: array<Job>;
@group(0) @binding(1) var<storage, read> taps: array<Tap>;
@group(0) @binding(2) var<storage, read> parameters: array<vec4f>;
@group(0) @binding(3) var<storage, read> inputs: array<u32>;
@group(0) @binding(4) var<storage, read_write> outputs: array<f32>;
@group(0) @binding(5) var<storage, read_write> activations: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> node_gradients: array<vec4f>;
@group(0) @binding(7) var<storage, read_write> parameter_gradient: array<vec4f>;
@group(0) @binding(8) var<storage, read_write> partial_sums: array<vec4f>;

const THREADS = 256u;
const ZERO = vec4f();
const LANES = vec4u(0, 1, 2, 3);

// The word indices in an example's header, at the start of `inputs`. The dropout seeds come last.
const ROW_COUNT = 0u;
const FIRST_LOSS_ROW = 1u;
const INPUT_START = 2u;
const OUTPUT_START = 3u;
const SEEDS = 4u;

struct Thread {
    @builtin(local_invocation_index) local: u32,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
}

// A history line has a negative index, which wraps around.
struct Cell {
    line: u32,
    quad: u32,
}

var<private> job: Job;
var<private> example: u32;

fn load_job(thread: Thread) {
    job = jobs[push_constants.first_job + thread.group.x];
    example = thread.group.z;
}

// Assigns one cell to each thread, in a matrix of `quad_count` columns.
fn get_cell(thread: Thread, quad_count: u32) -> Cell {
    let index = thread.group.y * THREADS + thread.local;
    return Cell(index / quad_count, index % quad_count);
}

fn read_header(word: u32) -> u32 {
    return inputs[example * push_constants.header_words + word];
}

fn count_lines(matrix: Matrix) -> u32 {
    return read_header(ROW_COUNT) * matrix.side * matrix.side;
}

fn get_offset(matrix: Matrix, cell: Cell) -> u32 {
    return example * push_constants.example_quads + matrix.start + cell.line * matrix.quad_count
        + cell.quad;
}

// Returns the offset of the parameters of the example's member.
fn get_member_offset() -> u32 {
    return example % push_constants.member_count * push_constants.member_quads;
}

// Writes one reader's contribution to a node's gradient, masked by the node's ReLU.
fn propagate_gradient(matrix: Matrix, cell: Cell, node_gradient: vec4f) {
    let offset = get_offset(matrix, cell);
    var propagated = node_gradient;
    if matrix.has_relu == 1 {
        propagated = select(ZERO, node_gradient, activations[offset] > ZERO);
    }
    if matrix.accumulates == 1 { propagated += node_gradients[offset]; }
    node_gradients[offset] = propagated;
}

// Returns the start and end of range `part`, when `count` items are split into `parts` ranges.
fn split_range(part: u32, parts: u32, count: u32) -> vec2u {
    return min(vec2u(part, part + 1) * ((count + parts - 1) / parts), vec2u(count));
}

fn sigmoid(x: vec4f) -> vec4f {
    return 1 / (1 + exp(-clamp(x, vec4f(-40), vec4f(40))));
}

var<workgroup> terms: array<vec4f, THREADS>;

// Arranges the workgroup's threads in rows of `column_count`, and sums `term` over each column in a
// fixed order. Only the first row of threads receives the sums.
fn sum_columns(local: u32, column_count: u32, term: vec4f) -> vec4f {
    workgroupBarrier();
    terms[local] = term;
    workgroupBarrier();
    var sum = ZERO;
    if local < column_count {
        for (var other = local; other < THREADS; other += column_count) { sum += terms[other]; }
    }
    return sum;
}

// A workgroup that sums over lines covers this many quad columns.
const SUM_QUADS = 8u;
const SUM_LINES = THREADS / SUM_QUADS;

fn get_reduction_cell(thread: Thread) -> Cell {
    return Cell(thread.local / SUM_QUADS, job.first_quad + thread.local % SUM_QUADS);
}
