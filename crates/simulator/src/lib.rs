//! A seeded household simulator: six sub-metered appliances, unmetered loads and daily routines.
//!
//! ```
//! use wattsplit_simulator::{Household, simulate};
//!
//! let table = simulate(&Household { days: 2.0, seed: 7, ..Household::default() })?;
//! assert_eq!(table.len(), 2 * 1_440);
//! # Ok::<(), wattsplit_signal::Error>(())
//! ```

mod appliances;

mod household;
mod loads;
mod random;
mod recording;
mod schedule;

pub use household::{APPLIANCES, Household, simulate};
pub use recording::{Recording, SAMPLE_RATE};
