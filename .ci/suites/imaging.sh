#!/usr/bin/env bash
# Waveforms and images of real appliances, in files that other libraries wrote, and the CNN on them.
pip install --quiet scipy soundfile
pytest --quiet tests/imaging
