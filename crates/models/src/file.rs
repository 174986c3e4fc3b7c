//! Reading and writing the model file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use wattsplit_files::write_atomically;
use wattsplit_signal::{Error, Result};
use wattsplit_sshmm::Sshmm;

use crate::archive::{Archive, ArchiveError, ArchiveWriter};
use crate::metadata::{Card, MetadataError};
use crate::model::{Model, ModelImplementation, NetworkSpec};

const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 30;
const SSHMM_TENSOR_NAME: &str = "sshmm";

#[derive(Serialize, Deserialize)]
struct Document {
    format: u32,
    card: Card,
    #[serde(rename = "neural")]
    network_spec: Option<NetworkSpec>,
}

/// The part of [`Document`] that is common to all format versions.
#[derive(Deserialize)]
struct VersionHeader {
    format: u32,
}

#[derive(Debug, thiserror::Error)]
enum ModelFileError {
    #[error("the model has format {0}, and this version reads format {FORMAT_VERSION}")]
    UnsupportedVersion(u32),
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error(transparent)]
    Metadata(#[from] MetadataError),
    #[error("neural.encoder does not match card.inputs or the network's input shape")]
    EncoderMismatch,
    #[error("neural.decoder does not match the card or the network's output width")]
    DecoderMismatch,
    #[error("tensor {SSHMM_TENSOR_NAME} is corrupt")]
    CorruptSshmm(#[source] Error),
    #[error("an SSHMM must have one load per entry of card.appliances, and card.lookahead 0")]
    SshmmMismatch,
}

impl Model {
    /// Reads a model file. The file contains only data, and nothing is executed.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_file(path).map_err(|cause| Error::reading(path.display(), cause))?;
        Self::from_bytes(&bytes).map_err(|error| error.at(path.display()))
    }

    /// Writes the model file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path, |file| file.write_all(&self.to_bytes()))
    }

    /// Returns the contents of the model file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut archive = ArchiveWriter::default();
        match self.implementation() {
            ModelImplementation::Network { spec, parameters } => {
                for tensor in spec.network.tensors() {
                    let shape = [tensor.row_count, tensor.column_count];
                    archive.add_floats(tensor.name(), &shape, &tensor.read_values(parameters));
                }
            }
            ModelImplementation::Sshmm(sshmm) => {
                archive.add_bytes(SSHMM_TENSOR_NAME, sshmm.to_bytes())
            }
        }
        archive.into_bytes(&Document {
            format: FORMAT_VERSION,
            card: self.card().clone(),
            network_spec: self.network().map(|(spec, _)| spec.clone()),
        })
    }

    /// Parses and validates the contents of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        parse_model(bytes).map_err(|error| match error {
            ModelFileError::UnsupportedVersion(_) => Error::input(error, "upgrade wattsplit"),
            _ => Error::input(
                format!("this is not a usable model: {error}"),
                "give a complete file that `wattsplit train` wrote",
            ),
        })
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_FILE_BYTES {
        return Err(io::Error::other("a model file cannot be over 1 GB"));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse_model(bytes: &[u8]) -> std::result::Result<Model, ModelFileError> {
    let archive = Archive::from_bytes(bytes)?;
    let VersionHeader { format } = archive.parse_document()?;
    if format != FORMAT_VERSION {
        return Err(ModelFileError::UnsupportedVersion(format));
    }
    let Document {
        card, network_spec, ..
    } = archive.parse_document()?;
    card.validate()?;
    match network_spec {
        Some(spec) => read_network(&archive, card, spec),
        None => read_sshmm(&archive, card),
    }
}

fn read_network(
    archive: &Archive,
    card: Card,
    spec: NetworkSpec,
) -> std::result::Result<Model, ModelFileError> {
    let NetworkSpec {
        encoder,
        network,
        decoder,
    } = &spec;
    if !encoder.is_valid(card.inputs.len()) || encoder.shape() != network.shapes()[0] {
        return Err(ModelFileError::EncoderMismatch);
    }
    let output_width = card.appliances.len() * decoder.head.outputs_per_appliance();
    if !decoder.is_valid(&card) || output_width != network.output_shape().channel_count {
        return Err(ModelFileError::DecoderMismatch);
    }
    let mut parameters = vec![0.0; network.storage_len()];
    for tensor in network.tensors() {
        let values =
            archive.read_floats(&tensor.name(), &[tensor.row_count, tensor.column_count])?;
        tensor.write_values(&mut parameters, values);
    }
    Ok(Model::from_network(card, spec, parameters))
}

fn read_sshmm(archive: &Archive, card: Card) -> std::result::Result<Model, ModelFileError> {
    let bytes = archive.read_bytes(SSHMM_TENSOR_NAME)?;
    let sshmm = Sshmm::from_bytes(bytes).map_err(ModelFileError::CorruptSshmm)?;
    if sshmm.load_count() != card.appliances.len() || card.lookahead != 0 {
        return Err(ModelFileError::SshmmMismatch);
    }
    Ok(Model::from_sshmm(card, sshmm))
}
