#!/usr/bin/env bash
# The models on a real home, and their memory on years of simulated data.
.ci/apt-install time
pip install --quiet pandas
pytest --quiet tests/models
