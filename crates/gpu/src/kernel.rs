//! Assembles the WGSL source of the kernels.

const COMMON: &str = include_str!("kernels/common.wgsl");
const LAYERS: &str = concat!(
    include_str!("kernels/io.wgsl"),
    include_str!("kernels/norm.wgsl"),
    include_str!("kernels/pool.wgsl"),
    include_str!("kernels/recurrence.wgsl"),
    include_str!("kernels/pointwise.wgsl"),
);

/// The three GEMMs of a layer, numbered as in `gemm.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GemmKind {
    Forward,
    InputGradient,
    WeightGradient,
}

/// Hardware that multiplies square half-precision blocks, with one subgroup per block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixUnits {
    pub block: u32,
    pub subgroup: u32,
}

/// The compile-time parameters of a GEMM kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub kind: GemmKind,
    pub columns: u32,
    /// The side length of the images; 1 for vectors.
    pub side: u32,
    /// `None` selects single precision.
    pub matrix_units: Option<MatrixUnits>,
}

/// An entry point, with the tiling if the kernel is a GEMM.
pub type Kernel = (&'static str, Option<Tiling>);

pub fn build_source(tiling: Option<Tiling>) -> String {
    let Some(Tiling {
        kind,
        columns,
        side,
        matrix_units,
    }) = tiling
    else {
        return [COMMON, LAYERS].concat();
    };
    let microkernel = match matrix_units {
        None => include_str!("kernels/gemm_f32.wgsl").to_owned(),
        Some(MatrixUnits { block, subgroup }) => format!(
            "enable f16, wgpu_cooperative_matrix;
            const BLOCK = {block}u;
            const SUBGROUP = {subgroup}u;
            alias LhsBlock = coop_mat{block}x{block}<f16, A>;
            alias RhsBlock = coop_mat{block}x{block}<f16, B>;
            alias Sums = coop_mat{block}x{block}<f32, C>;
            {}",
            include_str!("kernels/gemm_f16.wgsl")
        ),
    };
    format!(
        "{microkernel}{COMMON}{}
        const GEMM_KIND = {};
        const COLUMNS = {columns}u;
        const SIDE = {side}u;",
        include_str!("kernels/gemm.wgsl"),
        kind as u32
    )
}

#[cfg(test)]
mod tests {
    use wgpu::naga::front::wgsl;
    use wgpu::naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::*;

    /// No software adapter has 16 x 16 matrix units, so no other test compiles these kernels.
    #[test]
    fn gemm_kernels_validate_with_16x16_blocks() {
        let matrix_units = Some(MatrixUnits {
            block: 16,
            subgroup: 32,
        });
        for kind in [
            GemmKind::Forward,
            GemmKind::InputGradient,
            GemmKind::WeightGradient,
        ] {
            for (columns, side) in [(32, 1), (64, 55), (128, 1)] {
                let module = wgsl::parse_str(&build_source(Some(Tiling {
                    kind,
                    columns,
                    side,
                    matrix_units,
                })))
                .unwrap();
                Validator::new(ValidationFlags::all(), Capabilities::all())
                    .subgroup_stages(wgpu::naga::valid::ShaderStages::COMPUTE)
                    .subgroup_operations(wgpu::naga::valid::SubgroupOperationSet::BASIC)
                    .validate(&module)
                    .unwrap();
            }
        }
    }
}
