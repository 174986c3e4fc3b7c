//! The fields of `onnx.proto` that the interpreter reads, declared independently of the exporter's.

use prost::Message;

#[derive(Message)]
pub struct Model {
    #[prost(message, required, tag = "7")]
    pub graph: Graph,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Initializer>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfo>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, tag = "2")]
    pub output: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    attribute: Vec<Attribute>,
}

impl Node {
    /// Returns the values of an integer attribute, or of a list of integers.
    pub fn get_attribute(&self, name: &str) -> Option<Vec<usize>> {
        let attribute = self
            .attribute
            .iter()
            .find(|attribute| attribute.name == name)?;
        Some(
            attribute
                .int
                .iter()
                .chain(&attribute.ints)
                .map(|value| usize::try_from(*value).unwrap())
                .collect(),
        )
    }
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, optional, tag = "3")]
    int: Option<i64>,
    #[prost(int64, repeated, tag = "8")]
    ints: Vec<i64>,
}

#[derive(Message)]
pub struct Initializer {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes, tag = "9")]
    pub raw_data: Vec<u8>,
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    value_type: ValueType,
}

impl ValueInfo {
    /// Returns the declared shape, with 0 for a symbolic dimension.
    pub fn get_shape(&self) -> Vec<usize> {
        self.value_type
            .tensor
            .shape
            .dim
            .iter()
            .map(|dimension| dimension.value as usize)
            .collect()
    }
}

#[derive(Message)]
struct ValueType {
    #[prost(message, required, tag = "1")]
    tensor: TensorType,
}

#[derive(Message)]
struct TensorType {
    #[prost(message, required, tag = "2")]
    shape: Shape,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dim: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, tag = "1")]
    value: i64,
}
