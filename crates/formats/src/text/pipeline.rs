//! Processes text blocks in parallel, while later blocks are read and earlier results are consumed.

use std::io::Read;

use memchr::memchr_iter;
use rayon::prelude::*;
use wattsplit_signal::Result;

use super::cells::BlockReader;

/// Whether a chunk is the file's last, and if so whether the last line has a newline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChunkEnd {
    NotLast,
    Terminated,
    Unterminated,
}

/// A block of lines and its position in the file.
pub struct TextChunk {
    pub text: Vec<u8>,
    pub lines: usize,
    pub lines_before: usize,
    pub ending: ChunkEnd,
}

/// A source of chunks that reads one block ahead, to identify the last chunk.
pub struct TextChunks<R> {
    blocks: BlockReader<R>,
    lookahead: Option<Vec<u8>>,
    lines: usize,
    /// The result of the last read. Chunks before an error are still processed.
    result: Result<()>,
}

impl<R: Read + Send> TextChunks<R> {
    /// Yields `first`, which follows `lines_before` lines, and then the rest of `blocks`.
    pub fn new(first: Vec<u8>, lines_before: usize, blocks: BlockReader<R>) -> Self {
        Self {
            blocks,
            lookahead: Some(first),
            lines: lines_before,
            result: Ok(()),
        }
    }

    fn next(&mut self, mut free_buffer: Vec<u8>) -> Option<TextChunk> {
        let text = self.lookahead.take()?;
        let lines_before = self.lines;
        let lines = memchr_iter(b'\n', &text).count();
        self.lines += lines;
        self.result = self.blocks.next(&mut free_buffer);
        let ending = match (
            self.result.is_ok() && free_buffer.is_empty(),
            self.blocks.is_unterminated,
        ) {
            (false, _) => ChunkEnd::NotLast,
            (true, false) => ChunkEnd::Terminated,
            (true, true) => ChunkEnd::Unterminated,
        };
        self.lookahead = (self.result.is_ok() && !free_buffer.is_empty()).then_some(free_buffer);
        Some(TextChunk {
            text,
            lines,
            lines_before,
            ending,
        })
    }

    /// Applies `map` to the chunks in parallel, and passes the results to `take` in order.
    pub fn map_each<T: Send>(
        mut self,
        map: impl Fn(&TextChunk) -> T + Sync,
        mut take: impl FnMut(T, &TextChunk) -> Result<()> + Send,
    ) -> Result<()> {
        let batch_size = 2 * rayon::current_num_threads().min(8);
        let mut batch = Vec::from_iter(self.next(Vec::new()));
        let mut mapped = Vec::<(T, TextChunk)>::new();
        while !batch.is_empty() || !mapped.is_empty() {
            let emit_and_read = || {
                let mut free_buffers = Vec::new();
                for (result, chunk) in mapped {
                    take(result, &chunk)?;
                    free_buffers.push(chunk.text);
                }
                Result::Ok(
                    (0..batch_size)
                        .map_while(|_| self.next(free_buffers.pop().unwrap_or_default()))
                        .collect(),
                )
            };
            let next;
            (next, mapped) = rayon::join(emit_and_read, || {
                batch
                    .into_par_iter()
                    .map(|chunk| (map(&chunk), chunk))
                    .collect()
            });
            batch = next?;
        }
        self.result
            .map_err(|error| error.at(format!("line {}", self.lines + 1)))
    }
}
