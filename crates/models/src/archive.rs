//! The container of model files and checkpoints: safetensors with one JSON document as metadata.

use std::collections::HashMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The document is stored under a single key, because the order of several is not reproducible.
const METADATA_KEY: &str = "wattsplit";

/// An error in the contents of an archive.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    /// The safetensors header or layout is invalid.
    #[error("the file is truncated, corrupt or not in safetensors format ({0})")]
    Container(#[from] SafeTensorError),
    /// The header has no JSON document.
    #[error("the file has no `{METADATA_KEY}` metadata, so another program wrote it")]
    MissingDocument,
    /// The JSON document does not match the requested type.
    #[error("the metadata is corrupt ({0})")]
    Document(#[from] serde_json::Error),
    /// The named tensor is absent.
    #[error("tensor {0} is missing")]
    MissingTensor(String),
    /// A tensor has an unexpected element type or shape.
    #[error("tensor {name} must be f32 with shape {expected_shape:?}")]
    TensorLayout {
        /// The tensor's name.
        name: String,
        /// The shape that the metadata requires.
        expected_shape: Vec<usize>,
    },
    /// The named tensor contains NaN or an infinity.
    #[error("tensor {0} has a value that is not finite")]
    NonFiniteTensor(String),
}

struct OwnedTensor {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// Builds an archive in memory.
#[derive(Default)]
pub struct ArchiveWriter {
    tensors: Vec<OwnedTensor>,
}

impl ArchiveWriter {
    /// Adds an f32 tensor. The product of `shape` must equal `values.len()`.
    pub fn add_floats(&mut self, name: impl Into<String>, shape: &[usize], values: &[f32]) {
        self.tensors.push(OwnedTensor {
            name: name.into(),
            dtype: Dtype::F32,
            shape: shape.to_vec(),
            bytes: values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect(),
        });
    }

    /// Adds a one-dimensional u8 tensor.
    pub fn add_bytes(&mut self, name: &str, bytes: Vec<u8>) {
        self.tensors.push(OwnedTensor {
            name: name.to_owned(),
            dtype: Dtype::U8,
            shape: vec![bytes.len()],
            bytes,
        });
    }

    /// Serialises the tensors, with `document` as metadata.
    pub fn into_bytes(self, document: &impl Serialize) -> Vec<u8> {
        let views = self.tensors.iter().map(|tensor| {
            let view = TensorView::new(tensor.dtype, tensor.shape.clone(), &tensor.bytes);
            (
                &tensor.name,
                view.expect("the shape matches the data length"),
            )
        });
        let json = serde_json::to_string(document).expect("the document serialises to JSON");
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), json)]);
        safetensors::serialize(views, Some(metadata)).expect("the tensor views are valid")
    }
}

/// A parsed archive that borrows the file's contents.
pub struct Archive<'a> {
    tensors: SafeTensors<'a>,
    document: String,
}

impl<'a> Archive<'a> {
    /// Parses the header of untrusted `bytes`.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, ArchiveError> {
        let (_, header) = SafeTensors::read_metadata(bytes)?;
        let document = header
            .metadata()
            .as_ref()
            .and_then(|metadata| metadata.get(METADATA_KEY))
            .ok_or(ArchiveError::MissingDocument)?
            .clone();
        Ok(Self {
            tensors: SafeTensors::deserialize(bytes)?,
            document,
        })
    }

    /// Deserialises the JSON document.
    pub fn parse_document<T: DeserializeOwned>(&self) -> Result<T, ArchiveError> {
        Ok(serde_json::from_str(&self.document)?)
    }

    /// Reads the f32 tensor `name`, which must have `shape` and only finite values.
    pub fn read_floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ArchiveError> {
        let tensor = self.find_tensor(name)?;
        if tensor.dtype() != Dtype::F32 || tensor.shape() != shape {
            return Err(ArchiveError::TensorLayout {
                name: name.to_owned(),
                expected_shape: shape.to_vec(),
            });
        }
        let (words, _) = tensor.data().as_chunks();
        let values: Vec<f32> = words.iter().copied().map(f32::from_le_bytes).collect();
        // Unlike `all`, a fold has no early exit and so vectorises.
        if !values
            .iter()
            .fold(true, |are_finite, value| are_finite & value.is_finite())
        {
            return Err(ArchiveError::NonFiniteTensor(name.to_owned()));
        }
        Ok(values)
    }

    /// Returns the raw data of the tensor `name`.
    pub fn read_bytes(&self, name: &str) -> Result<&'a [u8], ArchiveError> {
        Ok(self.find_tensor(name)?.data())
    }

    fn find_tensor(&self, name: &str) -> Result<TensorView<'a>, ArchiveError> {
        self.tensors
            .tensor(name)
            .map_err(|_| ArchiveError::MissingTensor(name.to_owned()))
    }
}
