//! Size limits far above any real model, which bound the memory that a model file can request.

pub const MAX_LAYERS: usize = 1_024;
/// The maximum number of (node, delay) pairs that one layer reads.
pub const MAX_TAPS: usize = 256;
pub const MAX_IMAGE_SIDE: usize = 256;
pub const MAX_ROW_ELEMENTS: usize = 1 << 22;
pub const MAX_PARAMETERS: usize = 1 << 27;
/// The maximum number of activations that a stream buffers, including delayed rows.
pub const MAX_BUFFERED_ELEMENTS: usize = 1 << 26;

/// The pixels per Fourier transform in the CPU's convolutions. The transformed weights grow with
/// this length, and count towards [`MAX_PARAMETERS`].
pub const FFT_TILE_LEN: usize = 24;
