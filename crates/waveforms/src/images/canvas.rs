//! An in-memory RGB image.

use std::convert::Infallible;
use std::io::{self, Write};

use embedded_graphics::mono_font::{MonoFont, MonoTextStyle};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::text::{Alignment, Text};

pub struct Canvas {
    size: Size,
    pixels: Vec<[u8; 3]>,
}

impl Canvas {
    /// Creates a white canvas.
    pub fn new(size: Size) -> Self {
        Self {
            size,
            pixels: vec![[255; 3]; (size.width * size.height) as usize],
        }
    }

    pub fn draw_shape(&mut self, shape: impl Drawable<Color = Rgb888>) {
        let Ok(_) = shape.draw(self);
    }

    /// Draws `text` with the baseline at `position`.
    pub fn draw_text(
        &mut self,
        text: &str,
        position: Point,
        font: &MonoFont,
        colour: Rgb888,
        alignment: Alignment,
    ) {
        self.draw_shape(Text::with_alignment(
            text,
            position,
            MonoTextStyle::new(font, colour),
            alignment,
        ));
    }

    pub fn write_png(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut encoder = png::Encoder::new(output, self.size.width, self.size.height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        Ok(writer.finish()?)
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.size
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(position, colour) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            self.pixels[(position.y * self.size.width as i32 + position.x) as usize] =
                [colour.r(), colour.g(), colour.b()];
        }
        Ok(())
    }
}
