"""Cycles of real appliances (AKU-RLI, Afyon Kocatepe University) in every layout, against NumPy."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.signal
import soundfile

DATA = Path(os.environ["WATTSPLIT_DATA"])
RATE, CYCLES_A_ROW, FULL_SCALE = 12_500, 5, np.array([400.0, 50.0])
EVERY_ROW = "--start 2020-01-01T00:00:00Z --period 100ms"


@pytest.fixture(scope="module")
def cycles():
    """[record, (volts, amperes), 250], each turned to start near its rising zero crossing."""
    given = np.load(DATA / "waveforms/aku_rli_cycles.npy").astype(float)
    turns = np.angle(np.fft.rfft(given[:, 0])[:, 1] * 1j) / (2 * np.pi)
    return np.array([np.roll(cycle, round(250 * turn), 1) for cycle, turn in zip(given, turns, strict=True)])


@pytest.fixture
def samples(cycles):
    return np.tile(cycles, CYCLES_A_ROW).transpose(0, 2, 1).reshape(-1, 2)


def assert_rows_are_of(cycles):
    rows = np.genfromtxt("rows.csv", delimiter=",", names=True, deletechars="")
    volts, amperes = np.sqrt((cycles**2).mean(2)).T
    voltage, current = (np.fft.rfft(cycles) * np.sqrt(2) / 250).transpose(1, 0, 2)
    apparent = volts * amperes
    for name, right, size in [
        ("mains.p", cycles.prod(1).mean(1), apparent),
        ("mains.q", (voltage[:, 1] * current[:, 1].conj()).imag, apparent),
        ("mains.s", apparent, apparent),
        ("mains.v", volts, volts),
        *[(f"extra.h{n}", abs(current[:, n]), amperes) for n in (1, 3, 5, 15)],
    ]:
        assert (abs(rows[name] - right) < 0.02 * size).all(), name


@pytest.mark.parametrize(
    "name, subtype",
    [("a.wav", "FLOAT"), ("a.wav", "DOUBLE"), ("a.wav", "PCM_16"), ("a.wav", "PCM_32"), ("a.flac", "PCM_24")],
)
def test_audio_gives_each_recordings_power_and_harmonics(wattsplit, cycles, samples, name, subtype):
    soundfile.write(name, samples / FULL_SCALE, RATE, subtype)
    assert wattsplit(f"convert {name} --scale 400,50 {EVERY_ROW} -o rows.csv") == ""
    assert_rows_are_of(cycles)


def test_uk_dale_needs_no_flags(wattsplit, cycles, samples):
    Path("house_1/2015/wk04").mkdir(parents=True)
    volts, amperes = FULL_SCALE / 2**31
    calibration = f"[Calibration]\nvolts_per_adc_step = {volts}\namps_per_adc_step = {amperes}\n"
    Path("house_1/calibration.cfg").write_text(calibration)
    soundfile.write("house_1/2015/wk04/vi-1421784000_000000.flac", samples / FULL_SCALE, RATE, "PCM_24")
    wattsplit("convert house_1 --period 100ms -o rows.csv")
    assert Path("rows.csv").read_text().splitlines()[1].startswith("2015-01-20T20:00:00")
    assert_rows_are_of(cycles)


def test_plaid(wattsplit, cycles, samples):
    np.savetxt("1.csv", samples[:, ::-1], "%.4f", ",")
    wattsplit(f"convert 1.csv --sample-rate {RATE} {EVERY_ROW} -o rows.csv")
    assert_rows_are_of(cycles)


def test_redd(wattsplit, cycles):
    Path("house_3").mkdir()
    heads = np.c_[1_303_000_000 + np.arange(len(cycles)), np.full(len(cycles), 60)]
    volts, amperes = scipy.signal.resample(cycles, 275, axis=2).transpose(1, 0, 2)
    for name, signal in [("voltage", volts), ("current_1", 0.3 * amperes), ("current_2", -0.7 * amperes)]:
        np.savetxt(f"house_3/{name}.dat", np.c_[heads, signal], "%.6f")
    wattsplit("convert house_3 -o rows.csv")
    assert_rows_are_of(cycles)


@pytest.mark.parametrize("name, compressed", [("redd3HF.mat", True), ("renamed.mat", False)])
def test_the_authors_mat_file(wattsplit, cycles, name, compressed):
    data = np.pad(cycles.transpose(0, 2, 1), [(0, 0), (1, 0), (0, 0)])
    data[:, 0, 0] = 1_303_000_002 + 3 * np.arange(len(cycles))
    scipy.io.savemat(name, {"data": data}, do_compression=compressed)
    wattsplit(f"convert {name} -o rows.csv")
    assert_rows_are_of(cycles)
    Path(name).write_bytes(Path(name).read_bytes()[:9000])
    assert name in wattsplit(f"convert {name} -o rows.csv", status=2)


def test_frames_are_the_cycles_without_aliasing(wattsplit, cycles, samples):
    soundfile.write("a.wav", samples, RATE, "FLOAT")
    wattsplit(f"image a.wav --method pq {EVERY_ROW} -o pq.npy")
    spectra = np.fft.rfft(cycles)[..., :28]
    spectra *= np.exp(-1j * np.arange(28) * np.angle(spectra[:, :1, 1:2] * 1j))
    volts, amperes = (np.fft.irfft(spectra, 55) * 55 / 250).transpose(1, 0, 2)
    right = amperes[:, :, None] * volts[:, None]
    assert (abs(np.load("pq.npy") - right).max((1, 2)) < 0.03 * abs(right).max((1, 2))).all()


@pytest.mark.parametrize("dtype, order", [("<f4", "C"), ("<f4", "F"), (">f4", "C"), ("<f8", "F")])
def test_arrays_as_numpy_saves_them(wattsplit, cycles, dtype, order):
    frames = np.array(cycles[..., ::5].transpose(0, 2, 1), dtype, order=order)
    np.save("frames.npy", frames)
    wattsplit("image frames.npy --method pq,dfia,rec -o images.npy")
    volts, amperes = frames.transpose(2, 0, 1).astype(float)
    pq = amperes[:, :, None] * volts[:, None]
    dfia = np.fft.fftshift(abs(np.fft.fft2(pq)), (1, 2)) / 50**2
    right = np.stack([pq, dfia, abs(amperes[:, :, None] - amperes[:, None])], 1)
    np.testing.assert_allclose(np.load("images.npy"), right, rtol=1e-4, atol=2e-3)


def test_a_real_homes_readings_give_finite_images(wattsplit):
    Path("home.csv.gz").symlink_to(DATA / "homes/uci/test.csv.gz")
    wattsplit("image home.csv.gz --step 50 --median 21 -o images.npy")
    images = np.load("images.npy")
    assert images.shape == (1028, 5, 30, 30) and np.isfinite(images).all() and images.std((0, 2, 3)).all()


def test_faulty_recordings_are_named(wattsplit, samples):
    scaled, convert = samples / FULL_SCALE, "convert a.flac --scale 400,50 -o rows.csv"
    for faulty, status, words in [
        (scaled[:, 0], 2, "mono"),
        (0 * scaled, 2, "silent"),
        (np.random.default_rng(0).uniform(-1, 1, (RATE, 2)), 2, "no mains frequency"),
        (np.clip(scaled * [1, 4], -1, 1), 0, "current is clipped"),
        (scaled * [1, -1], 0, "clamp is reversed"),
    ]:
        soundfile.write("a.flac", faulty, RATE, "PCM_24")
        assert words in wattsplit(convert, status)
    assert "--scale" in wattsplit("convert a.flac -o rows.csv", 2)
    Path("a.flac").write_bytes(Path("a.flac").read_bytes()[:300_000])
    assert "truncated or corrupt" in wattsplit(convert, 2)


@pytest.mark.parametrize("record", [0, 100, 200, 300])
def test_swapped_channels_in_volts_are_put_right(wattsplit, cycles, record):
    soundfile.write("a.wav", np.tile(cycles[record, ::-1], 50).T, RATE, "FLOAT")
    assert "swapped" in wattsplit("convert a.wav -o rows.csv")
    assert_rows_are_of(cycles[[record]])


@pytest.mark.parametrize("amperes, status", [(200, 2), (25, 0)])
def test_swapped_channels_are_named_by_their_size_or_steadiness(wattsplit, cycles, amperes, status):
    heaters = cycles[(abs(cycles[:, 1].std(1) - 8) < 3)]
    samples = np.tile(heaters[:, ::-1], 10).transpose(0, 2, 1).reshape(-1, 2)
    soundfile.write("a.wav", samples / [amperes, 400], RATE, "PCM_24")
    assert "swapped" in wattsplit(f"convert a.wav --scale 400,{amperes} {EVERY_ROW} -o rows.csv", status)
    assert wattsplit(f"convert a.wav --channels 2,1 --scale 400,{amperes} {EVERY_ROW} -o rows.csv", 0) == ""
