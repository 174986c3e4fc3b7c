//! Rust's side of the `python/*` benchmarks: `same_work TASK HOME MODEL CALLS` does the task that many
//! times for every line on standard input, and answers each with a line.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::path::PathBuf;

use wattsplit::formats::{ReadOptions, read};
use wattsplit::models::{Model, SplitOptions, TrainOptions, train};
use wattsplit::signal::score;
use wattsplit::{Error, Result};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [task, home, model, calls] = &arguments[..] else {
        return Err(Error::input(
            "wrong arguments",
            "give TASK HOME MODEL CALLS",
        ));
    };
    let (paths, calls) = (
        [PathBuf::from(home)],
        calls.parse::<usize>().map_err(Error::failure)?,
    );
    let (home, model) = (
        read(&paths, &ReadOptions::default())?.table,
        Model::load(model)?,
    );
    let (usual, training) = (
        SplitOptions::default(),
        TrainOptions {
            steps: Some(100),
            ..Default::default()
        },
    );
    let (estimate, mains) = (model.split(&home, &usual)?, &home.columns()[0].values);
    let work = || match task.as_str() {
        "read" => read(&paths, &ReadOptions::default()).map(drop),
        "train" => train(std::slice::from_ref(&home), &training, &mut |_| {
            ControlFlow::Continue(())
        })
        .map(drop),
        "split" => model.split(&home, &usual).map(drop),
        "score" => score(&estimate, &home).map(drop),
        "stream" => model.stream(&usual).map(|mut stream| {
            for (time, watts) in home.times().iter().zip(mains) {
                stream.push(*time, &[*watts], |_, row| _ = black_box(row));
            }
        }),
        _ => Err(Error::input(
            "there is no such task",
            "use read, train, split, score or stream",
        )),
    };
    for _ in std::io::stdin().lines() {
        (0..calls).try_for_each(|_| work())?;
        println!();
    }
    Ok(())
}
