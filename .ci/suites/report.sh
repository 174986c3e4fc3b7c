#!/usr/bin/env bash
# The report page, in Chromium.
.ci/apt-install chromium
pip install --quiet playwright tzdata
pytest --quiet tests/report
