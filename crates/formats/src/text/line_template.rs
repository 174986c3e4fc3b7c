//! Line templates for the fast path through a long table, where the lines of a series differ only
//! in time and value.

use std::iter::once;

/// The literal text of a line around two variable cells.
#[derive(Clone, Copy)]
pub struct LineTemplate<'a> {
    before: &'a [u8],
    between: &'a [u8],
    after: &'a [u8],
}

impl<'a> LineTemplate<'a> {
    /// Creates the template around two `columns`, given in ascending order. Returns `None` if
    /// `line` has quotes.
    pub fn from_line(line: &'a [u8], separator: u8, columns: [usize; 2]) -> Option<Self> {
        let body = line
            .strip_suffix(b"\n")
            .filter(|body| !body.contains(&b'"'))?;
        let body = body.strip_suffix(b"\r").unwrap_or(body);
        let separators = body
            .iter()
            .enumerate()
            .filter(|(_, byte)| **byte == separator);
        let ends = separators.map(|(offset, _)| offset).chain([body.len()]);
        let mut cells = once(0).chain(ends.clone().map(|end| end + 1)).zip(ends);
        let first = cells.nth(columns[0])?;
        let second = cells.nth(columns[1] - columns[0] - 1)?;
        Some(Self {
            before: &line[..first.0],
            between: &line[first.1..second.0],
            after: &line[second.1..],
        })
    }

    /// Matches the first line of `text`, and returns the two cells and the remaining text. `first`
    /// and `second` each parse a prefix of their argument and return the value and the length.
    #[inline(always)]
    pub fn match_line<'t, A, B>(
        self,
        text: &'t [u8],
        first: impl FnOnce(&'t [u8]) -> Option<(A, usize)>,
        second: impl FnOnce(&'t [u8]) -> Option<(B, usize)>,
    ) -> Option<(A, B, &'t [u8])> {
        let text = skip_literal(text, self.before)?;
        let (first, length) = first(text)?;
        let text = skip_literal(&text[length..], self.between)?;
        let (second, length) = second(text)?;
        Some((first, second, skip_literal(&text[length..], self.after)?))
    }
}

/// Like `strip_prefix`, but avoids calling `memcmp` for a single byte.
#[inline(always)]
fn skip_literal<'t>(text: &'t [u8], known: &[u8]) -> Option<&'t [u8]> {
    match (text, known) {
        ([first, rest @ ..], [only]) => (first == only).then_some(rest),
        (_, []) => Some(text),
        _ => text.strip_prefix(known),
    }
}
