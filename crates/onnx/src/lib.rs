//! Exports neural models as ONNX graphs that map raw readings to estimates.
//!
//! The encoder, the layers and the decoder are each translated once. The two [`Form`]s differ only
//! in the access to earlier rows.

mod decoder;
mod encoder;
mod graph;
mod history;
mod network;
mod proto;

use graph::{Graph, TensorRef};
use history::{BatchHistory, HistoryAccess, StepHistory};
use prost::Message;
use serde_json::json;
use wattsplit_models::{Card, Encoder, Model, NetworkSpec};
use wattsplit_signal::{Error, Result, SECOND};

/// The IR version and operator set of ONNX 1.12.
const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;

/// The calling convention of an exported graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// The input is any number of consecutive rows.
    #[default]
    Batch,
    /// The input is one row and a `state`: zeros at first, then the previous call's `next_state`.
    Step,
}

/// Returns the contents of an `.onnx` file that computes the f32 estimates of `model`.
pub fn export(model: &Model, form: Form) -> Result<Vec<u8>> {
    let card = model.card();
    let Some((spec, parameters)) = model.network() else {
        let cause = format!(
            "{} is not a neural network, so it has no ONNX form",
            card.kind
        );
        return Err(Error::input(
            cause,
            "export a wattnet, wavenilm or cnn model",
        ));
    };
    if form == Form::Step && matches!(spec.encoder, Encoder::Images(_)) {
        let cause = format!("the {} has no state, so it has no one-step form", card.kind);
        return Err(Error::input(
            cause,
            "export the batch form, and give it one image at a time",
        ));
    }
    let graph = Graph::default();
    build_graph(&graph, card, spec, parameters, form);
    let file = proto::Model {
        ir_version: IR_VERSION,
        producer_name: "wattsplit".to_owned(),
        producer_version: env!("CARGO_PKG_VERSION").to_owned(),
        graph: graph.into_proto(&card.kind),
        opset_import: proto::OperatorSet {
            domain: String::new(),
            version: OPSET,
        },
        metadata_props: collect_metadata(model, &spec.encoder),
    };
    Ok(file.encode_to_vec())
}

fn build_graph(graph: &Graph, card: &Card, spec: &NetworkSpec, parameters: &[f32], form: Form) {
    let rows = (form == Form::Step).then_some(1);
    let shape = spec.encoder.shape();
    let images = matches!(spec.encoder, Encoder::Images(_)).then(|| {
        // As in `wattsplit image`, a single channel has no channel axis.
        let channels = (shape.channel_count > 1).then_some(Some(shape.channel_count));
        let sizes: Vec<_> = [rows]
            .into_iter()
            .chain(channels)
            .chain([Some(shape.side); 2])
            .collect();
        graph.declare_input("images", &sizes).reshape(&[
            -1,
            shape.channel_count as i64,
            shape.side as i64,
            shape.side as i64,
        ])
    });
    let mains = (images.is_none() || spec.decoder.head.uses_reference())
        .then(|| graph.declare_input("mains", &[rows, Some(card.inputs.len())]));
    let clock = spec
        .encoder
        .uses_clock()
        .then(|| graph.declare_input("clock", &[rows]));
    let inputs = Inputs {
        images,
        mains,
        clock,
    };
    let add_estimate =
        |estimate| graph.declare_output("estimate", &[rows, Some(card.appliances.len())], estimate);
    match (form, card.lookahead) {
        (Form::Step, _) => {
            let mut step = StepHistory::new(graph);
            add_estimate(inputs.add_model(card, spec, parameters, &mut step));
            step.finish();
        }
        (Form::Batch, 0) => add_estimate(inputs.add_model(
            card,
            spec,
            parameters,
            &mut BatchHistory::new(inputs.encoder_input(), 0),
        )),
        (Form::Batch, lookahead) => {
            let mut batch = BatchHistory::new(inputs.encoder_input(), lookahead);
            let padded = Inputs {
                images: images.map(|images| batch.pad_rows(images)),
                mains: mains.map(|mains| batch.pad_rows(mains)),
                clock: clock.map(|clock| batch.pad_clock(clock, period_seconds(card) as f32)),
            };
            add_estimate(padded.add_model(card, spec, parameters, &mut batch).slice(
                0,
                lookahead as i64,
                i64::MAX,
            ));
        }
    }
}

#[derive(Clone, Copy)]
struct Inputs<'g> {
    images: Option<TensorRef<'g>>,
    mains: Option<TensorRef<'g>>,
    clock: Option<TensorRef<'g>>,
}

impl<'g> Inputs<'g> {
    /// Returns the tensor that the encoder reads.
    fn encoder_input(self) -> TensorRef<'g> {
        self.images
            .or(self.mains)
            .expect("a graph reads images or readings")
    }

    /// Returns the estimates, delayed by `card.lookahead` rows.
    fn add_model(
        self,
        card: &Card,
        spec: &NetworkSpec,
        parameters: &[f32],
        history: &mut dyn HistoryAccess<'g>,
    ) -> TensorRef<'g> {
        let features =
            encoder::add_encoder(&spec.encoder, self.encoder_input(), self.clock, history);
        let output = match spec.network.fold_first_layer(parameters) {
            Some((network, parameters)) => {
                network::add_network(&network, &parameters, features, history)
            }
            None => network::add_network(&spec.network, parameters, features, history),
        };
        decoder::add_decoder(card, &spec.decoder, output, self.mains, history)
    }
}

fn period_seconds(card: &Card) -> f64 {
    card.period.micros() as f64 / SECOND as f64
}

/// Returns the JSON-encoded properties that a caller needs to prepare the graph's inputs.
fn collect_metadata(model: &Model, encoder: &Encoder) -> Vec<proto::Property> {
    let card = model.card();
    let mut entries = vec![
        ("inputs", json!(card.inputs)),
        (
            "appliances",
            json!(card.appliance_names().collect::<Vec<_>>()),
        ),
        ("period_seconds", json!(period_seconds(card))),
        (
            "max_gap_seconds",
            json!(card.max_gap as f64 / SECOND as f64),
        ),
        ("lookahead_rows", json!(card.lookahead)),
        ("history_rows", json!(model.history_row_count())),
        ("timezone", json!(card.timezone)),
    ];
    if let Encoder::Images(images) = encoder {
        entries.push((
            "images",
            json!({ "specs": images.specs, "scales": images.scales }),
        ));
    }
    entries
        .into_iter()
        .map(|(key, value)| proto::Property {
            key: key.to_owned(),
            value: value.to_string(),
        })
        .collect()
}
