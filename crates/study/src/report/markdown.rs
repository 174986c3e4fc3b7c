//! Rendering of the report as Markdown.

use super::document::{Document, Section};
use super::text_table::TextTable;

const SPECIAL_CHARACTERS: &str = "\\`*[]<>|&#~$";
const MIN_COLUMN_WIDTH: usize = 3;

/// Renders all of `document`, with links to the SVG files in `figure_directory`.
pub fn render_markdown(document: &Document, figure_directory: &str) -> String {
    let mut blocks = render_header(document);
    for section in &document.sections {
        blocks.extend(render_section(section));
        blocks.extend(section.figures.iter().map(|figure| {
            format!(
                "![{}]({figure_directory}/{})",
                escape_text(&figure.title),
                figure.file_name
            )
        }));
    }
    blocks.join("\n\n") + "\n"
}

/// Renders the overview sections of `document`, without figures or a trailing newline.
pub fn render_markdown_overview(document: &Document) -> String {
    let mut blocks = render_header(document);
    blocks.extend(
        document
            .sections
            .iter()
            .filter(|section| section.is_in_overview)
            .flat_map(render_section),
    );
    blocks.join("\n\n")
}

fn render_header(document: &Document) -> Vec<String> {
    let mut blocks = vec![format!("# {}", escape_text(&document.title))];
    blocks.extend(
        document
            .paragraphs
            .iter()
            .map(|paragraph| escape_text(paragraph)),
    );
    blocks
}

/// Returns the blocks of the heading and the tables of `section`.
fn render_section(section: &Section) -> Vec<String> {
    let mut blocks = vec![format!("## {}", escape_text(&section.heading))];
    for table in &section.tables {
        if !table.caption.is_empty() {
            blocks.push(escape_text(&table.caption));
        }
        blocks.push(render_table(table));
    }
    blocks
}

/// Pads the cells, so that the columns also align in a terminal.
fn render_table(table: &TextTable) -> String {
    let rows: Vec<Vec<String>> = std::iter::once(&table.header)
        .chain(&table.rows)
        .map(|row| row.iter().map(|cell| escape_text(cell)).collect())
        .collect();
    let mut lines = vec![String::new(); rows.len()];
    let mut separator = String::new();
    for column_index in 0..table.header.len() {
        let width = rows
            .iter()
            .map(|row| row[column_index].chars().count())
            .fold(MIN_COLUMN_WIDTH, usize::max);
        let is_left_aligned = column_index == 0;
        for (line, row) in lines.iter_mut().zip(&rows) {
            let cell = &row[column_index];
            *line += &if is_left_aligned {
                format!("| {cell:<width$} ")
            } else {
                format!("| {cell:>width$} ")
            };
        }
        let alignment_marker = if is_left_aligned { "-" } else { ":" };
        separator += &format!("| {alignment_marker:->width$} ");
    }
    lines.insert(1, separator);
    lines.join("|\n") + "|"
}

/// Escapes `text` to render literally, and replaces control characters with spaces.
fn escape_text(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let is_alphanumeric = |index: usize| {
        characters
            .get(index)
            .is_some_and(|character| character.is_alphanumeric())
    };
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        // An underscore inside a word cannot start emphasis.
        let is_inside_word = index > 0 && is_alphanumeric(index - 1) && is_alphanumeric(index + 1);
        if SPECIAL_CHARACTERS.contains(character) || character == '_' && !is_inside_word {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() {
            ' '
        } else {
            character
        });
    }
    escaped
}
