//! One meter's estimate, waiting for its turn.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use wattsplit_formats::temporary_file_error;
use wattsplit_signal::{Column, Result, Table, Time};

/// The values that wait in memory. The rest waits in a temporary file.
const CELLS_IN_MEMORY: usize = 1 << 21;

#[derive(Default)]
pub struct Spool {
    first: Vec<Table>,
    cells: usize,
    /// The chunks in the file: their columns without rows, and how many rows they have.
    later: Vec<(Table, usize)>,
    file: Option<File>,
}

impl Spool {
    pub fn push(&mut self, chunk: Table) -> Result<()> {
        if chunk.is_empty() {
            return Ok(());
        }
        self.cells += chunk.len() * (2 + chunk.columns().len());
        if self.cells > CELLS_IN_MEMORY {
            return self.spill(&chunk).map_err(temporary_file_error);
        }
        self.first.push(chunk);
        Ok(())
    }

    fn spill(&mut self, chunk: &Table) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(
            Vec::from_iter(chunk.times().iter().map(|time| time.to_le_bytes())).as_flattened(),
        )?;
        for Column { values, .. } in chunk.columns() {
            file.write_all(
                Vec::from_iter(values.iter().map(|value| value.to_le_bytes())).as_flattened(),
            )?;
        }
        self.later.push((chunk.rows(0..0), chunk.len()));
        Ok(())
    }

    /// Gives back the chunks, in their order.
    pub fn drain(self, mut sink: impl FnMut(Table) -> Result<()>) -> Result<()> {
        self.first.into_iter().try_for_each(&mut sink)?;
        let Some(mut file) = self.file else {
            return Ok(());
        };
        file.rewind().map_err(temporary_file_error)?;
        for (empty, rows) in self.later {
            let (period, _, mut columns) = empty.into_parts();
            let times = read(&mut file, rows, Time::from_le_bytes)?;
            for column in &mut columns {
                column.values = read(&mut file, rows, f32::from_le_bytes)?;
            }
            sink(Table::new(period, times, columns)?)?;
        }
        Ok(())
    }
}

fn read<T, const N: usize>(
    file: &mut File,
    count: usize,
    value: impl Fn([u8; N]) -> T,
) -> Result<Vec<T>> {
    let mut bytes = vec![[0; N]; count];
    file.read_exact(bytes.as_flattened_mut())
        .map_err(temporary_file_error)?;
    Ok(bytes.into_iter().map(value).collect())
}

#[cfg(test)]
mod tests {
    use wattsplit_signal::Period;

    use super::*;

    #[test]
    fn chunks_come_back_from_memory_and_disk() {
        let rows = 0..CELLS_IN_MEMORY as i64 / 2;
        let column =
            |name, sign| Column::new(name, rows.clone().map(|row| (sign * row) as f32).collect());
        let times = rows
            .clone()
            .map(|row| row * Period::MINUTE.micros())
            .collect();
        let whole =
            Table::new(Period::MINUTE, times, vec![column("a", 1), column("b", -1)]).unwrap();
        let (mut spool, mut back) = (Spool::default(), whole.rows(0..0));
        for start in (0..whole.len()).step_by(200_000) {
            spool
                .push(whole.rows(start..whole.len().min(start + 200_000)))
                .unwrap();
        }
        assert_eq!((spool.first.len(), spool.later.len()), (2, 4));
        spool.drain(|chunk| back.append(&chunk)).unwrap();
        assert!(back == whole);
    }
}
