//! A row-major tensor. Floats, integers and booleans are all stored as `f64`.

#[derive(Clone)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Tensor {
    pub fn from_fn(shape: Vec<usize>, compute_value: impl Fn(&[usize]) -> f64) -> Self {
        let mut index = vec![0; shape.len()];
        let mut values = Vec::new();
        for _ in 0..shape.iter().product() {
            values.push(compute_value(&index));
            for axis in (0..shape.len()).rev() {
                index[axis] = (index[axis] + 1) % shape[axis];
                if index[axis] > 0 {
                    break;
                }
            }
        }
        Self { shape, values }
    }

    /// Returns the value at `index`, with NumPy's broadcasting: leading axes and axes of size 1 are
    /// ignored.
    pub fn get(&self, index: &[usize]) -> f64 {
        let mut offset = 0;
        for (&size, &position) in self
            .shape
            .iter()
            .zip(&index[index.len() - self.shape.len()..])
        {
            assert!(
                size == 1 || position < size,
                "index {index:?} is outside shape {:?}",
                self.shape
            );
            offset = offset * size + position % size;
        }
        self.values[offset]
    }

    /// Returns the value at `index` with its component on `axis` replaced by `position`.
    pub fn get_along(&self, index: &[usize], axis: usize, position: usize) -> f64 {
        self.get(&[&index[..axis], &[position], &index[axis + 1..]].concat())
    }

    /// Returns the shape with the size of `axis` replaced.
    pub fn resize_axis(&self, axis: usize, size: usize) -> Vec<usize> {
        [&self.shape[..axis], &[size], &self.shape[axis + 1..]].concat()
    }
}

/// Applies `operation` element by element to the broadcast `inputs`.
pub fn map_elements<const N: usize>(
    inputs: &[&Tensor],
    operation: impl Fn([f64; N]) -> f64,
) -> Tensor {
    assert_eq!(inputs.len(), N, "wrong number of inputs");
    let inputs: [&Tensor; N] = std::array::from_fn(|index| inputs[index]);
    let mut shape = vec![1; inputs.iter().map(|input| input.shape.len()).max().unwrap()];
    for input in inputs {
        for (size, &input_size) in shape.iter_mut().rev().zip(input.shape.iter().rev()) {
            assert!(
                *size == 1 || input_size == 1 || *size == input_size,
                "cannot broadcast {:?}",
                input.shape
            );
            *size = if input_size == 1 { *size } else { input_size };
        }
    }
    Tensor::from_fn(shape, |index| {
        operation(inputs.map(|input| input.get(index)))
    })
}
