// The GEMM microkernel for matrix units, with f16 operands and f32 sums. Subgroups are arranged in
// two columns. kernel.rs sets SUBGROUP, BLOCK and the types of a BLOCK x BLOCK matrix.

alias PanelQuad = vec4<f16>;
const STEP = 32u;
// Pads a panel's lines to avoid memory bank conflicts.
const BANK_PADDING = 2u;

const BLOCK_QUADS = BLOCK / 4;
const BLOCKS_DOWN = SUBGROUP / BLOCK;
const BLOCKS_ACROSS = COLUMNS / 2 / BLOCK;

var<private> sums: array<Sums, BLOCKS_DOWN * BLOCKS_ACROSS>;
// A thread can read a block's sums only through memory. Each subgroup has space for one block.
var<workgroup> block_sums: array<vec4f, THREADS / SUBGROUP * BLOCK * BLOCK_QUADS>;

fn to_panel_quad(quad: vec4f) -> PanelQuad {
    return PanelQuad(clamp(quad, vec4f(-65504), vec4f(65504)));
}

// Returns the first line and quad of one of a subgroup's blocks.
fn locate_block(local: u32, down: u32, across: u32) -> Cell {
    let subgroup = local / SUBGROUP;
    return Cell(subgroup / 2 * SUBGROUP + down * BLOCK,
        (subgroup % 2 * BLOCKS_ACROSS + across) * BLOCK_QUADS);
}

fn load_lhs_block(inner: u32, line: u32) -> LhsBlock {
    if LHS_IS_INNER {
        return coopLoadT<LhsBlock>(&lhs_panel[line * LHS_STRIDE + inner / 4], LHS_STRIDE);
    }
    return coopLoad<LhsBlock>(&lhs_panel[inner * LHS_STRIDE + line / 4], LHS_STRIDE);
}

fn load_rhs_block(inner: u32, quad: u32) -> RhsBlock {
    if RHS_IS_INNER {
        return coopLoad<RhsBlock>(&rhs_panel[4 * quad * RHS_STRIDE + inner / 4], RHS_STRIDE);
    }
    return coopLoadT<RhsBlock>(&rhs_panel[inner * RHS_STRIDE + quad], RHS_STRIDE);
}

fn multiply_panels(local: u32) {
    for (var inner = 0u; inner < STEP; inner += BLOCK) {
        var lhs_blocks: array<LhsBlock, BLOCKS_DOWN>;
        for (var down = 0u; down < BLOCKS_DOWN; down++) {
            lhs_blocks[down] = load_lhs_block(inner, locate_block(local, down, 0).line);
        }
        for (var across = 0u; across < BLOCKS_ACROSS; across++) {
            let rhs = load_rhs_block(inner, locate_block(local, 0, across).quad);
            for (var down = 0u; down < BLOCKS_DOWN; down++) {
                let block = down * BLOCKS_ACROSS + across;
                sums[block] = coopMultiplyAdd(lhs_blocks[down], rhs, sums[block]);
            }
        }
    }
}

fn store_sums(local: u32) {
    let start = local / SUBGROUP * BLOCK * BLOCK_QUADS;
    for (var block = 0u; block < BLOCKS_DOWN * BLOCKS_ACROSS; block++) {
        let origin = locate_block(local, block / BLOCKS_ACROSS, block % BLOCKS_ACROSS);
        subgroupBarrier();
        coopStoreT(sums[block], &block_sums[start], BLOCK_QUADS);
        subgroupBarrier();
        for (var first_index = 0u; first_index < BLOCK * BLOCK_QUADS; first_index += SUBGROUP) {
            let index = first_index + local % SUBGROUP;
            store_sum(Cell(origin.line + index / BLOCK_QUADS, origin.quad + index % BLOCK_QUADS),
                block_sums[start + index]);
        }
    }
}
