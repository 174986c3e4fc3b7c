//! Layout and SVG rendering of a chart. Lengths are in pixels.

use askama::Template;

use crate::statistics::Statistics;

const WIDTH: f64 = 520.0;
const PLOT_HEIGHT: f64 = 230.0;
const LEGEND_LINE_HEIGHT: f64 = 20.0;
const AVERAGE_CHARACTER_WIDTH: f64 = 7.0;
const MAX_TITLE_CHARACTERS: usize = 60;
const MAX_LABEL_CHARACTERS: usize = 34;
/// A line with more points has no markers.
const MAX_MARKER_COUNT: usize = 16;
/// Distinguishable on both a white and a dark grey background.
const COLOURS: [&str; 8] = [
    "#3b82d6", "#e8830c", "#1fa37a", "#d9485f", "#9467d6", "#8c8c8c", "#c4a300", "#d96bb8",
];

pub struct DataPoint {
    pub x: f64,
    pub value: Statistics,
}

pub struct Series {
    pub name: String,
    pub points: Vec<DataPoint>,
}

/// A line chart or, without an `x_label`, a dot plot of the first point of each series.
pub struct Chart {
    pub title: String,
    x_label: Option<String>,
    value_label: String,
    series: Vec<Series>,
}

#[derive(Default, Template)]
#[template(path = "figure.svg")]
struct Canvas {
    title: String,
    height: f64,
    grid_path: String,
    labels: Vec<Label>,
    shapes: Vec<SeriesShape>,
}

struct Label {
    x: f64,
    y: f64,
    anchor: &'static str,
    text: String,
}

/// The SVG geometry of one series or legend entry.
#[derive(Default)]
struct SeriesShape {
    colour: &'static str,
    is_dashed: bool,
    line_path: String,
    /// The area within one standard deviation of the mean.
    band_path: String,
    markers: Vec<[f64; 2]>,
}

impl SeriesShape {
    fn from_series_index(index: usize) -> Self {
        Self {
            colour: COLOURS[index % COLOURS.len()],
            is_dashed: index >= COLOURS.len(),
            ..Self::default()
        }
    }
}

/// A linear scale from values to pixels, with ticks at round numbers.
struct Axis {
    ticks: Vec<f64>,
    decimals: usize,
    /// The pixel coordinate of the first tick.
    start: f64,
    /// The pixel coordinate of the last tick.
    end: f64,
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>, start: f64, end: f64) -> Self {
        let (min, max) = values.fold((f64::MAX, f64::MIN), |(min, max), value| {
            (min.min(value), max.max(value))
        });
        let min_step = if max - min > 1e-9 * max.abs() {
            (max - min) / 6.0
        } else {
            min.abs().max(1.0) / 10.0
        };
        let magnitude = 10f64.powf(min_step.log10().floor());
        let factor = [1.0, 2.0, 5.0]
            .into_iter()
            .find(|factor| factor * magnitude >= min_step)
            .unwrap_or(10.0);
        let step = magnitude * factor;
        let first_multiple = (min / step).floor();
        let interval_count = ((max / step).ceil() - first_multiple).max(1.0) as usize;
        // Adding 0.0 turns -0.0 into 0.0.
        let ticks = (0..=interval_count)
            .map(|index| (first_multiple + index as f64) * step + 0.0)
            .collect();
        Self {
            ticks,
            decimals: (-step.log10().floor()).max(0.0) as usize,
            start,
            end,
        }
    }

    /// Returns the coordinate of `value`, rounded to 0.1 pixels.
    fn to_pixel(&self, value: f64) -> f64 {
        let fraction = (value - self.ticks[0]) / (self.ticks[self.ticks.len() - 1] - self.ticks[0]);
        (10.0 * (self.start + fraction * (self.end - self.start))).round() / 10.0
    }

    /// Returns the pixel coordinate and the text of each tick.
    fn format_ticks(&self) -> impl Iterator<Item = (f64, String)> {
        self.ticks
            .iter()
            .map(|tick| (self.to_pixel(*tick), format!("{tick:.*}", self.decimals)))
    }
}

/// Removes control characters, and truncates `text` to `max_characters` including an ellipsis.
fn truncate_text(text: &str, max_characters: usize) -> String {
    let characters = text.chars().filter(|character| !character.is_control());
    if characters.clone().count() > max_characters {
        characters.take(max_characters - 1).chain(['…']).collect()
    } else {
        characters.collect()
    }
}

fn estimate_label_width(text: &str) -> f64 {
    AVERAGE_CHARACTER_WIDTH * truncate_text(text, MAX_LABEL_CHARACTERS).chars().count() as f64
}

/// Formats a polyline through `points` as SVG path data.
fn format_path(points: impl IntoIterator<Item = [f64; 2]>) -> String {
    points
        .into_iter()
        .enumerate()
        .map(|(index, [x, y])| format!("{}{x} {y}", if index == 0 { 'M' } else { 'L' }))
        .collect()
}

impl Canvas {
    fn add_label(&mut self, x: f64, y: f64, anchor: &'static str, text: &str) {
        let text = truncate_text(text, MAX_LABEL_CHARACTERS);
        self.labels.push(Label { x, y, anchor, text });
    }

    /// Adds `axis` below a plot that spans `top` to `bottom`, and sets the canvas height to fit.
    fn add_horizontal_axis(&mut self, axis: &Axis, label: &str, top: f64, bottom: f64) {
        for (x, text) in axis.format_ticks() {
            self.grid_path += &format_path([[x, top], [x, bottom]]);
            self.add_label(x, bottom + 17.0, "middle", &text);
        }
        self.add_label(
            axis.start.midpoint(axis.end),
            bottom + 37.0,
            "middle",
            label,
        );
        self.height = bottom + 46.0;
    }

    fn add_vertical_axis(&mut self, axis: &Axis, left: f64, right: f64) {
        for (y, text) in axis.format_ticks() {
            self.grid_path += &format_path([[left, y], [right, y]]);
            self.add_label(left - 8.0, y + 4.0, "end", &text);
        }
    }
}

impl Chart {
    /// Returns `None` if `series` has no points.
    pub fn new(
        title: String,
        x_label: Option<&str>,
        value_label: &str,
        mut series: Vec<Series>,
    ) -> Option<Self> {
        for Series { points, .. } in &mut series {
            points.sort_by(|left, right| left.x.total_cmp(&right.x));
        }
        let has_points = series.iter().any(|series| !series.points.is_empty());
        has_points.then(|| Self {
            title,
            x_label: x_label.map(str::to_owned),
            value_label: value_label.to_owned(),
            series,
        })
    }

    pub fn render_svg(&self) -> String {
        let mut canvas = Canvas {
            title: truncate_text(&self.title, MAX_TITLE_CHARACTERS),
            ..Canvas::default()
        };
        match &self.x_label {
            Some(x_label) => self.render_line_chart(x_label, &mut canvas),
            None => self.render_dot_plot(&mut canvas),
        }
        canvas.to_string()
    }

    fn iter_points(&self) -> impl Iterator<Item = &DataPoint> {
        self.series.iter().flat_map(|series| &series.points)
    }

    /// The indices count empty series too, so that a model has one colour in all charts.
    fn enumerate_visible_series(&self) -> impl Iterator<Item = (usize, &Series)> {
        self.series
            .iter()
            .enumerate()
            .filter(|(_, series)| !series.points.is_empty())
    }

    fn create_value_axis(&self, start: f64, end: f64) -> Axis {
        Axis::new(
            self.iter_points()
                .flat_map(|point| point.value.to_interval()),
            start,
            end,
        )
    }

    fn render_dot_plot(&self, canvas: &mut Canvas) {
        let label_width = self
            .series
            .iter()
            .map(|series| estimate_label_width(&series.name))
            .fold(0.0, f64::max);
        let axis = self.create_value_axis(24.0 + label_width, WIDTH - 20.0);
        let top = 36.0;
        let mut bottom = top;
        for series in &self.series {
            let value = series.points[0].value;
            let y = bottom + 13.0;
            canvas.add_label(axis.start - 12.0, y + 4.0, "end", &series.name);
            canvas.shapes.push(SeriesShape {
                line_path: format_path(value.to_interval().map(|bound| [axis.to_pixel(bound), y])),
                markers: vec![[axis.to_pixel(value.mean), y]],
                ..SeriesShape::from_series_index(0)
            });
            bottom += 26.0;
        }
        canvas.add_horizontal_axis(&axis, &self.value_label, top, bottom);
    }

    /// Returns the y coordinate of the legend's last line.
    fn render_legend(&self, canvas: &mut Canvas) -> f64 {
        let mut x = 10.0;
        let mut y = 42.0;
        for (index, series) in self.enumerate_visible_series() {
            let entry_width = 40.0 + estimate_label_width(&series.name);
            if x + entry_width > WIDTH {
                x = 10.0;
                y += LEGEND_LINE_HEIGHT;
            }
            canvas.shapes.push(SeriesShape {
                line_path: format_path([[x, y - 4.0], [x + 18.0, y - 4.0]]),
                ..SeriesShape::from_series_index(index)
            });
            canvas.add_label(x + 23.0, y, "start", &series.name);
            x += entry_width;
        }
        y
    }

    fn render_line_chart(&self, x_label: &str, canvas: &mut Canvas) {
        let legend_bottom = self.render_legend(canvas);
        canvas.add_label(10.0, legend_bottom + 24.0, "start", &self.value_label);
        let top = legend_bottom + 38.0;
        let bottom = top + PLOT_HEIGHT;
        let x_axis = Axis::new(self.iter_points().map(|point| point.x), 52.0, WIDTH - 22.0);
        let y_axis = self.create_value_axis(bottom, top);
        canvas.add_vertical_axis(&y_axis, x_axis.start, x_axis.end);
        canvas.add_horizontal_axis(&x_axis, x_label, top, bottom);

        for (index, series) in self.enumerate_visible_series() {
            let project_points = |get_y: fn(Statistics) -> f64| -> Vec<[f64; 2]> {
                series
                    .points
                    .iter()
                    .map(|point| {
                        [
                            x_axis.to_pixel(point.x),
                            y_axis.to_pixel(get_y(point.value)),
                        ]
                    })
                    .collect()
            };
            let means = project_points(|value| value.mean);
            let lower_edge = project_points(|value| value.to_interval()[0]);
            let upper_edge = project_points(|value| value.to_interval()[1]);
            canvas.shapes.push(SeriesShape {
                line_path: format_path(means.iter().copied()),
                band_path: format_path(lower_edge.into_iter().chain(upper_edge.into_iter().rev())),
                markers: if means.len() <= MAX_MARKER_COUNT {
                    means
                } else {
                    Vec::new()
                },
                ..SeriesShape::from_series_index(index)
            });
        }
    }
}
