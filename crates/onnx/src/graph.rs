//! Builds a graph from expressions, with common subexpression elimination.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Sub};

use crate::proto::{
    self, Attribute, FLOAT, INT64, Node, Tensor, ValueInfo, int_attribute, ints_attribute,
    to_i64_vec,
};

#[derive(Default)]
pub struct Graph(RefCell<proto::Graph>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TensorName {
    Named(&'static str),
    Constant(usize),
    Node(usize),
}

impl TensorName {
    fn to_text(self) -> String {
        match self {
            Self::Named(name) => name.to_owned(),
            Self::Constant(index) => format!("c{index}"),
            Self::Node(index) => format!("v{index}"),
        }
    }
}

/// A tensor in a [`Graph`].
#[derive(Clone, Copy)]
pub struct TensorRef<'g> {
    pub graph: &'g Graph,
    pub name: TensorName,
}

impl Graph {
    /// Refers to an input or initialiser that is added later, by [`Self::declare_input`] or
    /// [`Self::define_indices`].
    pub fn get_named_tensor(&self, name: &'static str) -> TensorRef<'_> {
        TensorRef {
            graph: self,
            name: TensorName::Named(name),
        }
    }

    pub fn declare_input(&self, name: &'static str, sizes: &[Option<usize>]) -> TensorRef<'_> {
        self.0.borrow_mut().input.push(ValueInfo::new(name, sizes));
        self.get_named_tensor(name)
    }

    pub fn define_indices(&self, name: &str, indices: &[usize]) {
        let raw_data = to_i64_vec(indices)
            .into_iter()
            .flat_map(i64::to_le_bytes)
            .collect();
        let tensor = Tensor {
            dims: to_i64_vec(&[indices.len()]),
            data_type: INT64,
            name: name.to_owned(),
            raw_data,
        };
        self.0.borrow_mut().initializer.push(tensor);
    }

    pub fn declare_output(&self, name: &str, sizes: &[Option<usize>], tensor: TensorRef) {
        let mut graph = self.0.borrow_mut();
        graph.node.push(create_node(
            "Identity",
            vec![tensor.name.to_text()],
            &[],
            name.to_owned(),
        ));
        graph.output.push(ValueInfo::new(name, sizes));
    }

    pub fn into_proto(self, name: &str) -> proto::Graph {
        proto::Graph {
            name: name.to_owned(),
            ..self.0.into_inner()
        }
    }

    pub fn add_floats(
        &self,
        sizes: &[usize],
        values: impl IntoIterator<Item = f32>,
    ) -> TensorRef<'_> {
        self.add_constant(
            FLOAT,
            sizes,
            values.into_iter().flat_map(f32::to_le_bytes).collect(),
        )
    }

    pub fn add_vector(&self, values: impl IntoIterator<Item = f32>) -> TensorRef<'_> {
        let values: Vec<f32> = values.into_iter().collect();
        self.add_floats(&[values.len()], values)
    }

    pub fn add_integers(&self, values: &[i64]) -> TensorRef<'_> {
        self.add_constant(
            INT64,
            &[values.len()],
            values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect(),
        )
    }

    pub fn add_indices(&self, values: &[usize]) -> TensorRef<'_> {
        self.add_integers(&to_i64_vec(values))
    }

    fn add_constant(&self, data_type: i32, sizes: &[usize], raw_data: Vec<u8>) -> TensorRef<'_> {
        let existing = &mut self.0.borrow_mut().initializer;
        let dims = to_i64_vec(sizes);
        let is_same = |old: &Tensor| {
            old.data_type == data_type && old.dims == dims && old.raw_data == raw_data
        };
        let is_numbered =
            |index: &usize| existing[*index].name == TensorName::Constant(*index).to_text();
        let index = (0..existing.len())
            .filter(|index| is_same(&existing[*index]))
            .find(is_numbered)
            .unwrap_or(existing.len());
        if index == existing.len() {
            existing.push(Tensor {
                dims,
                data_type,
                name: TensorName::Constant(index).to_text(),
                raw_data,
            });
        }
        TensorRef {
            graph: self,
            name: TensorName::Constant(index),
        }
    }
}

fn create_node(op: &str, input: Vec<String>, attributes: &[Attribute], output: String) -> Node {
    let name = format!("{op}_{output}");
    Node {
        input,
        output,
        name,
        op_type: op.to_owned(),
        attribute: attributes.to_vec(),
    }
}

/// A tensor, or a number that is converted to a constant.
pub trait Operand<'g> {
    fn into_tensor(self, graph: &'g Graph) -> TensorRef<'g>;
}

impl<'g> Operand<'g> for TensorRef<'g> {
    fn into_tensor(self, _: &'g Graph) -> TensorRef<'g> {
        self
    }
}

impl<'g> Operand<'g> for f32 {
    fn into_tensor(self, graph: &'g Graph) -> TensorRef<'g> {
        graph.add_floats(&[], [self])
    }
}

impl<'g> Operand<'g> for usize {
    fn into_tensor(self, graph: &'g Graph) -> TensorRef<'g> {
        graph.add_constant(INT64, &[], (self as i64).to_le_bytes().into())
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident),*) => {$(
        impl<'g, T: Operand<'g>> $operator<T> for TensorRef<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.apply_binary(stringify!($operator), other)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl<'g> TensorRef<'g> {
    /// Applies the operator `op` to this tensor and `others`.
    pub fn apply(self, op: &str, others: &[Self], attributes: &[Attribute]) -> Self {
        let input: Vec<String> = [self]
            .iter()
            .chain(others)
            .map(|tensor| tensor.name.to_text())
            .collect();
        let existing = &mut self.graph.0.borrow_mut().node;
        let is_same =
            |old: &Node| old.op_type == op && old.input == input && old.attribute == attributes;
        let index = existing.iter().position(is_same).unwrap_or(existing.len());
        if index == existing.len() {
            existing.push(create_node(
                op,
                input,
                attributes,
                TensorName::Node(index).to_text(),
            ));
        }
        Self {
            name: TensorName::Node(index),
            ..self
        }
    }

    pub fn apply_unary(self, op: &str) -> Self {
        self.apply(op, &[], &[])
    }

    pub fn apply_binary(self, op: &str, other: impl Operand<'g>) -> Self {
        self.apply(op, &[other.into_tensor(self.graph)], &[])
    }

    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.apply(
            "Clip",
            &[low.into_tensor(self.graph), high.into_tensor(self.graph)],
            &[],
        )
    }

    /// Returns `if_true` where this tensor is true, and `if_false` elsewhere.
    pub fn select_where(self, if_true: Self, if_false: impl Operand<'g>) -> Self {
        self.apply("Where", &[if_true, if_false.into_tensor(self.graph)], &[])
    }

    pub fn cast(self, data_type: i32) -> Self {
        self.apply("Cast", &[], &[int_attribute("to", data_type.into())])
    }

    pub fn reshape(self, sizes: &[i64]) -> Self {
        self.apply_binary("Reshape", self.graph.add_integers(sizes))
    }

    pub fn transpose(self, order: &[usize]) -> Self {
        self.apply("Transpose", &[], &[ints_attribute("perm", order)])
    }

    pub fn gather(self, axis: i64, indices: impl Operand<'g>) -> Self {
        self.apply(
            "Gather",
            &[indices.into_tensor(self.graph)],
            &[int_attribute("axis", axis)],
        )
    }

    /// A negative bound counts from the end.
    pub fn slice(self, axis: i64, start: i64, end: i64) -> Self {
        self.apply(
            "Slice",
            &[start, end, axis].map(|value| self.graph.add_integers(&[value])),
            &[],
        )
    }

    /// Keeps the axis, with a size of one.
    pub fn sum(self, axis: i64) -> Self {
        self.apply_binary("ReduceSum", self.graph.add_integers(&[axis]))
    }

    /// Applies `ReduceMax`, `ReduceMin` or `ReduceMean`, keeping `axis` with a size of one.
    pub fn reduce(self, op: &str, axis: usize) -> Self {
        self.apply(op, &[], &[ints_attribute("axes", &[axis])])
    }
}

/// Concatenates one or more `tensors` along `axis`.
pub fn concat<'g>(axis: i64, tensors: impl IntoIterator<Item = TensorRef<'g>>) -> TensorRef<'g> {
    match tensors.into_iter().collect::<Vec<_>>()[..] {
        [first, ref rest @ ..] if !rest.is_empty() => {
            first.apply("Concat", rest, &[int_attribute("axis", axis)])
        }
        ref tensors => tensors[0],
    }
}
