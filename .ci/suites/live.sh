#!/usr/bin/env bash
# The live service, against Mosquitto and Chromium, and its agreement with the Python package.
.ci/apt-install mosquitto chromium openssl
pip install --quiet jinja2 paho-mqtt playwright prometheus-client
# The version does not change with the source, so an earlier installation would be kept.
pip install --quiet --force-reinstall --no-deps .
pytest --quiet tests/live
