//! A PNG figure of one frame's signals and images, laid out like the paper's first figure.

use std::io::{self, Write};

use embedded_graphics::mono_font::ascii::{FONT_8X13, FONT_9X18_BOLD};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Polyline, PrimitiveStyle, Rectangle};
use embedded_graphics::text::Alignment::{Left, Right};
use wattsplit_imaging::{FrameKind, ImageSpec, Imager, Method};
use wattsplit_signal::format_time;

use super::canvas::Canvas;
use super::frames::Frames;

const PANEL_SIZE: i32 = 275;
const MARGIN: i32 = 28;
/// The height of a row of panels, including titles and colour scales.
const ROW_HEIGHT: i32 = PANEL_SIZE + 84;
const TEXT_COLOUR: Rgb888 = Rgb888::new(30, 34, 40);
const SECONDARY_TEXT_COLOUR: Rgb888 = Rgb888::new(100, 108, 118);
const BORDER_COLOUR: Rgb888 = Rgb888::new(208, 213, 220);
const SIGNAL_COLOURS: [Rgb888; 2] = [Rgb888::new(200, 80, 20), Rgb888::new(30, 100, 190)];

/// Writes a PNG of frame `index`: the signals in the first column, then each channel of `imager`.
///
/// # Panics
/// If `index` is out of range, or `imager` does not match `frames`.
pub fn write_sheet(
    output: &mut dyn Write,
    frames: &Frames,
    index: usize,
    imager: &Imager,
) -> io::Result<()> {
    let [x, y] = frames.frame(index);
    let mut planes = vec![0.0; imager.image_len()];
    imager.compute_image(x, y, &mut planes, &mut imager.create_scratch());

    let row_count = if y.is_empty() && imager.channel_count() <= 3 {
        1
    } else {
        2
    };
    let column_count = imager.channel_count().div_ceil(row_count);
    let panel_origin = |column: usize, row: usize| {
        Point::new(
            MARGIN + column as i32 * (PANEL_SIZE + MARGIN),
            3 * MARGIN + row as i32 * ROW_HEIGHT,
        )
    };
    let end = panel_origin(column_count + 1, row_count);
    let mut canvas = Canvas::new(Size::new(end.x as u32, (end.y - MARGIN) as u32));
    let timestamp_suffix = frames.times.get(index).map_or(String::new(), |timestamp| {
        format!(", {}", format_time(*timestamp))
    });
    let heading = format!(
        "Frame {index} of {}, {} samples{timestamp_suffix}",
        frames.len(),
        frames.width
    );
    canvas.draw_text(
        &heading,
        Point::new(MARGIN, MARGIN + 4),
        &FONT_8X13,
        SECONDARY_TEXT_COLOUR,
        Left,
    );

    let names = match frames.kind {
        FrameKind::Waveform => ["Current (A)", "Voltage (V)"],
        FrameKind::LowFrequency => ["Active power (W)", "Reactive power (var)"],
    };
    for (row, signal) in [x, y]
        .into_iter()
        .enumerate()
        .filter(|(_, signal)| !signal.is_empty())
    {
        draw_signal(
            &mut canvas,
            panel_origin(0, row),
            names[row],
            signal,
            SIGNAL_COLOURS[row],
        );
    }
    let channels = imager
        .specs()
        .iter()
        .flat_map(|spec| (0..spec.channel_count()).map(move |channel| (spec, channel)));
    for (panel_index, (plane, (spec, channel))) in
        planes.chunks(frames.width.pow(2)).zip(channels).enumerate()
    {
        draw_image(
            &mut canvas,
            panel_origin(1 + panel_index % column_count, panel_index / column_count),
            spec,
            channel,
            plane,
        );
    }
    canvas.write_png(output)
}

fn find_range(values: &[f32]) -> (f32, f32) {
    values
        .iter()
        .fold((f32::MAX, f32::MIN), |(low, high), value| {
            (low.min(*value), high.max(*value))
        })
}

/// Formats `value` with about three significant digits.
fn format_number(value: f32) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        ..0.001 | 1e7.. => format!("{value:.1e}"),
        magnitude => format!(
            "{value:.*}",
            (2.0 - magnitude.log10().floor()).clamp(0.0, 4.0) as usize
        ),
    }
}

fn draw_signal(canvas: &mut Canvas, origin: Point, title: &str, signal: &[f32], colour: Rgb888) {
    let (low, high) = find_range(signal);
    let bottom = low.min(0.0);
    let top = high.max(0.0);
    let height = |value: f32| {
        (PANEL_SIZE as f32 * (0.95 - 0.9 * (value - bottom) / (top - bottom).max(1e-30))) as i32
    };
    let point = |(index, value): (usize, &f32)| {
        Point::new(
            index as i32 * (PANEL_SIZE - 1) / (signal.len() as i32 - 1),
            height(*value),
        )
    };
    let points: Vec<Point> = signal
        .iter()
        .enumerate()
        .map(|sample| origin + point(sample))
        .collect();
    let border_style = PrimitiveStyle::with_stroke(BORDER_COLOUR, 1);
    canvas.draw_shape(
        Rectangle::new(origin, Size::new_equal(PANEL_SIZE as u32)).into_styled(border_style),
    );
    canvas.draw_shape(
        Rectangle::new(
            origin + Point::new(0, height(0.0)),
            Size::new(PANEL_SIZE as u32, 1),
        )
        .into_styled(border_style),
    );
    canvas.draw_shape(Polyline::new(&points).into_styled(PrimitiveStyle::with_stroke(colour, 2)));
    canvas.draw_text(
        title,
        origin - Point::new(0, 9),
        &FONT_9X18_BOLD,
        TEXT_COLOUR,
        Left,
    );
    let span = format!("from {} to {}", format_number(low), format_number(high));
    canvas.draw_text(
        &span,
        origin + Point::new(0, PANEL_SIZE + 17),
        &FONT_8X13,
        SECONDARY_TEXT_COLOUR,
        Left,
    );
}

fn draw_image(canvas: &mut Canvas, origin: Point, spec: &ImageSpec, channel: usize, plane: &[f32]) {
    let title = match spec.method {
        Method::Vi => "V-I trajectory",
        Method::Pq => "power plane",
        Method::Dfia if channel == 1 => "phase",
        Method::Dfia => "double Fourier, log",
        Method::Rec => "recurrence plot",
        Method::Gaf => "Gramian angular field",
        Method::Mtf => "Markov transition field",
    };
    // On a linear scale, the fundamental would hide every other harmonic.
    let is_logarithmic = spec.method == Method::Dfia && channel == 0;
    let (mut low, high) = find_range(plane);
    if is_logarithmic {
        low = low.max(1e-5 * high);
    }
    let to_colour = |fraction: f32| {
        let colour = colorous::VIRIDIS.eval_continuous(if fraction > 0.0 {
            fraction.min(1.0).into()
        } else {
            0.0
        });
        Rgb888::new(colour.r, colour.g, colour.b)
    };
    let normalise = |value: f32| match is_logarithmic {
        true => (value / low).ln() / (high / low).ln(),
        false => (value - low) / (high - low),
    };
    let cell = |pixel: i32| pixel as usize * spec.width / PANEL_SIZE as usize;
    for position in Rectangle::new(Point::zero(), Size::new_equal(PANEL_SIZE as u32)).points() {
        canvas.draw_shape(Pixel(
            origin + position,
            to_colour(normalise(
                plane[cell(position.y) * spec.width + cell(position.x)],
            )),
        ));
    }
    for position in Rectangle::new(
        Point::new(0, PANEL_SIZE + 6),
        Size::new(PANEL_SIZE as u32, 8),
    )
    .points()
    {
        canvas.draw_shape(Pixel(
            origin + position,
            to_colour(position.x as f32 / (PANEL_SIZE - 1) as f32),
        ));
    }
    canvas.draw_text(
        &format!("{}: {title}", spec.method),
        origin - Point::new(0, 9),
        &FONT_9X18_BOLD,
        TEXT_COLOUR,
        Left,
    );
    canvas.draw_text(
        &format_number(low),
        origin + Point::new(0, PANEL_SIZE + 29),
        &FONT_8X13,
        SECONDARY_TEXT_COLOUR,
        Left,
    );
    canvas.draw_text(
        &format_number(high),
        origin + Point::new(PANEL_SIZE, PANEL_SIZE + 29),
        &FONT_8X13,
        SECONDARY_TEXT_COLOUR,
        Right,
    );
}
