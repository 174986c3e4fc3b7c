// The single-precision GEMM microkernel. Each thread accumulates blocks of 4 x 4 results.

alias PanelQuad = vec4f;
const STEP = 16u;
// Pads a panel's lines to avoid memory bank conflicts.
const BANK_PADDING = 1u;

const THREADS_ACROSS = min(COLUMN_QUADS, 16);
const THREADS_DOWN = THREADS / THREADS_ACROSS;
const BLOCKS_ACROSS = COLUMN_QUADS / THREADS_ACROSS;
const BLOCKS_DOWN = TILE / 4 / THREADS_DOWN;

var<private> sums: array<mat4x4f, BLOCKS_DOWN * BLOCKS_ACROSS>;

fn to_panel_quad(quad: vec4f) -> PanelQuad {
    return quad;
}

// Loads four lines of the tile at four inner indices.
fn load_lhs_block(inner: u32, outer: u32) -> mat4x4f {
    let offsets = select((4 * inner + LANES) * LHS_STRIDE + outer,
        (4 * outer + LANES) * LHS_STRIDE + inner, LHS_IS_INNER);
    let quads = mat4x4f(lhs_panel[offsets.x], lhs_panel[offsets.y], lhs_panel[offsets.z],
        lhs_panel[offsets.w]);
    if LHS_IS_INNER { return quads; }
    return transpose(quads);
}

// Loads four inner indices at four columns of the tile.
fn load_rhs_block(inner: u32, outer: u32) -> mat4x4f {
    let offsets = select((4 * inner + LANES) * RHS_STRIDE + outer,
        (4 * outer + LANES) * RHS_STRIDE + inner, RHS_IS_INNER);
    let quads = mat4x4f(rhs_panel[offsets.x], rhs_panel[offsets.y], rhs_panel[offsets.z],
        rhs_panel[offsets.w]);
    if RHS_IS_INNER { return transpose(quads); }
    return quads;
}

fn add_row(sum: vec4f, lhs: vec4f, rhs: mat4x4f) -> vec4f {
    let halfway = fma(lhs.yyyy, rhs[1], fma(lhs.xxxx, rhs[0], sum));
    return fma(lhs.wwww, rhs[3], fma(lhs.zzzz, rhs[2], halfway));
}

fn add_block(block: mat4x4f, lhs: mat4x4f, rhs: mat4x4f) -> mat4x4f {
    return mat4x4f(
        add_row(block[0], lhs[0], rhs),
        add_row(block[1], lhs[1], rhs),
        add_row(block[2], lhs[2], rhs),
        add_row(block[3], lhs[3], rhs),
    );
}

// Returns the position of one of a thread's blocks, in quads along both axes.
fn locate_block(local: u32, block: u32) -> Cell {
    let down = block / BLOCKS_ACROSS * THREADS_DOWN + local / THREADS_ACROSS;
    return Cell(down, block % BLOCKS_ACROSS * THREADS_ACROSS + local % THREADS_ACROSS);
}

fn multiply_panels(local: u32) {
    for (var inner = 0u; inner < STEP / 4; inner++) {
        for (var block = 0u; block < BLOCKS_DOWN * BLOCKS_ACROSS; block++) {
            let origin = locate_block(local, block);
            sums[block] = add_block(sums[block], load_lhs_block(inner, origin.line),
                load_rhs_block(inner, origin.quad));
        }
    }
}

fn store_sums(local: u32) {
    for (var block = 0u; block < BLOCKS_DOWN * BLOCKS_ACROSS; block++) {
        let origin = locate_block(local, block);
        for (var line = 0u; line < 4; line++) {
            store_sum(Cell(4 * origin.line + line, origin.quad), sums[block][line]);
        }
    }
}
