"""Run in a new virtual environment that has only the package, beside a simulated home.csv."""

import importlib.util

import wattsplit

assert not any(map(importlib.util.find_spec, ["pandas", "polars", "pyarrow", "typing_extensions"]))
table = wattsplit.read("home.csv")
wattsplit.train(table, appliances=["heat_pump"], steps=50).save("home.safetensors")
model = wattsplit.load("home.safetensors")
accuracy = wattsplit.score(model.split(table), table)["accuracy"]
assert accuracy > 0.7, accuracy
stream = model.stream(precision="f32")
assert [len(stream.push(f"2024-03-04T12:0{minute}:00Z", p=434.0)) for minute in range(3)] == [0, 2, 1]
assert wattsplit.image(table["mains"][:60].reshape(2, 30), "gaf").shape == (2, 30, 30)
print(f"{wattsplit.__file__} trains and splits")
