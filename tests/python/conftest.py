import pytest
import wattsplit
from command_line import output


@pytest.fixture(scope="session")
def cli():
    return output


@pytest.fixture(scope="session")
def home():
    return wattsplit.simulate(4, seed=1)


@pytest.fixture(scope="session")
def home_file(home, tmp_path_factory):
    path = tmp_path_factory.mktemp("home") / "home.parquet"
    home.write(path)
    return path


@pytest.fixture(scope="session")
def model(home):
    return wattsplit.train(home, inputs=["p", "q"], appliances=["fridge", "heat_pump"], steps=20, quiet=True)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "home.safetensors"
    model.save(path)
    return path
