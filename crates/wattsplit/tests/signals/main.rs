//! `simulate`, `image`, the CNN and `report`, run as a user runs them.

mod cnn;
mod image;
mod report;
mod simulate;
#[path = "../support/mod.rs"]
mod support;

use support::{Folder, column};
