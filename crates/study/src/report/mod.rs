//! The human-readable report, in HTML and in Markdown.

mod chart;
mod document;
mod figures;
mod labels;
mod markdown;
mod tables;
mod text_table;

pub use document::Document;
pub use markdown::{render_markdown, render_markdown_overview};
