#!/usr/bin/env bash
# The Python package: both ways to install it, its types, and its tests, those on Spark included.
if ! java -version 2>&1 | grep --quiet --extended-regexp 'version "(17|21)'; then
    .ci/apt-install openjdk-17-jre-headless
    export JAVA_HOME="$(echo /usr/lib/jvm/java-17-openjdk-*)"
fi
checkout="$PWD"
scratch="$(mktemp --directory)"
trap 'rm -rf "$scratch"' EXIT

# Installs $1 in a new virtual environment, and trains and splits there with NumPy alone.
try_install() {
    python -m venv --clear "$scratch/venv"
    (
        cd "$scratch"
        venv/bin/pip install --quiet --no-cache-dir "$1"
        venv/bin/wattsplit simulate --days 3 -o home.csv
        venv/bin/python "$checkout/tests/python/first_use.py"
    )
}

pip wheel --quiet --no-deps --wheel-dir "$scratch" .
wheel="$(echo "$scratch"/wattsplit-*-abi3-*.whl)"
try_install "$wheel"

# The clone reuses a copy of what is compiled, dated after its own files so that cargo takes it as fresh.
mkdir --parents "$scratch/target/release"
cp --archive target/release/{.fingerprint,build,deps} "$scratch/target/release"
find "$scratch/target" -type f -exec touch --date="@$(($(date +%s) + 3600))" {} +
CARGO_TARGET_DIR="$scratch/target" try_install "git+file://$checkout"

pip uninstall --quiet --yes wattsplit
pip install --quiet "$wheel[arrow,pandas,polars,sklearn,spark]" matplotlib pandas-stubs pyts
mypy
(cd "$scratch" && python -m mypy.stubtest wattsplit._native --mypy-config-file "$checkout/pyproject.toml")
pytest --quiet tests/python
