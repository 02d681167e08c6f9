"""Runs each sample as a user would, at a small size. Most compare their own results with a reference, and say so."""

import hashlib
import importlib
import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import common
import factor
import fft
import matmul
import sha256_search


@pytest.fixture
def run(backend, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command):
        name, *arguments = command.split()
        monkeypatch.setattr(sys, "argv", [name, "--backend", backend, *arguments])
        importlib.import_module(name).main()
        return capsys.readouterr().out

    return run


def number_after(label, output):
    return float(re.search(rf"{label} ([\d.]+)", output)[1])


RUNS = {
    "bitonic_sort --size 1024": "Checked: both orders equal NumPy's",
    "dot_product --size 50001": "Checked: it equals NumPy's to ten digits",
    "factor --size 1000036000099": "1000036000099 = 1000003 x 1000033",
    "fft --size 64": "Checked: the spectrum is close to NumPy's",
    "mandelbrot --size 150": "Checked: every pixel equals NumPy's",
    "matmul --size 37": "Checked: each product is close to NumPy's",
    "monte_carlo_pi --size 1000000": "Pi is about 3.139608",
    "ray_tracer --size 48 --samples 2": "Checked: those pixels match plain Python's",
    "sha256_search --size 5": f"{hashlib.sha256(b'paral').hexdigest()} is the digest of paral\n",
    "vector_add --size 1001": "Checked: both equal NumPy's",
}


@pytest.mark.parametrize("command", RUNS)
def test_sample(run, gpu, command):
    output = run(command)
    assert RUNS[command] in output
    assert f"Device: {gpu.device_name}" in output and " ms\n" in output and "Checked: " in output
    for name, width in re.findall(r"Wrote (\S+), (\d+)", output):
        pixels = np.asarray(Image.open(name))
        assert pixels.shape[1] == int(width) == int(command.split()[2]) and pixels.std() > 10


def test_every_sample_is_run_here_and_shown_in_the_readme():
    folder = Path(common.__file__).parent
    samples = {path.stem for path in folder.glob("*.py") if "def main(" in path.read_text()}
    assert samples == {command.split()[0] for command in RUNS} | {"denoise", "digits"}
    assert samples == set(re.findall(r"python samples/(\w+)\.py", (folder / "README.md").read_text()))


def test_denoising_gains_decibels(run):
    output = run("denoise --size 96")
    assert number_after("with noise,", output) > number_after("PSNR:", output) + 5
    assert Image.open("denoise.png").size == (192, 54)


def test_denoising_a_given_picture(run):
    Image.new("L", (20, 30), 128).save("grey.png")
    assert number_after("with noise,", run("denoise --image grey.png")) > 30
    with pytest.raises(SystemExit):
        run("denoise --image grey.png --output ./grey.png")
    assert Image.open("grey.png").size == (20, 30)


def test_pictures_that_cannot_be_used(run):
    Path("text.png").write_text("no picture")
    Image.new("I;16", (4, 4), 999).save("deep.png")
    for name, cause in {"text": "cannot identify", "deep": "more than 8 bits", "absent": "No such file"}.items():
        with pytest.raises(SystemExit, match=cause):
            run(f"denoise --image {name}.png")


def test_the_network_learns_real_digits(run):
    output = run("digits --size 1060 --epochs 3")
    assert number_after("212 held-out digits:", output) > 80
    assert "Checked: NumPy gets the same scores" in output


def test_the_network_learns_from_a_file(run):
    labels = np.arange(250) % 10
    table = np.column_stack([labels, 255 * (np.arange(784) % 10 == labels[:, None])])
    header = ",".join(["label", *(f"pixel{n}" for n in range(784))])
    for name, rows in {"stripes.csv": table, "few.csv": table[:4]}.items():
        np.savetxt(name, rows, "%d", ",", header=header, comments="")
    assert number_after("50 held-out digits:", run("digits --data stripes.csv --epochs 3")) == 100
    with pytest.raises(SystemExit, match="needs 5 digits, and it has 4"):
        run("digits --data few.csv")
    with pytest.raises(SystemExit, match=r"Cannot use absent.csv: .*No such file"):
        run("digits --data absent.csv")


def test_a_wrong_result_fails_the_sample(run, monkeypatch):
    monkeypatch.setattr("dot_product.dot", lambda gpu, a, b: a @ b)
    with pytest.raises(SystemExit, match="FAILED"):
        run("dot_product --size 10")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("vector_add --size 0", "0 is less than 1"),
        ("sha256_search --size 12", "12 is more than 11"),
        ("fft --size 100", "100 is not one of 2, 4, 8"),
        ("mandelbrot --output picture.txt", "not the name of a .png"),
        ("mandelbrot --output absent/picture.png", "there is no folder absent"),
        ("mandelbrot --backend abacus", "unknown back end 'abacus'"),
    ],
)
def test_bad_arguments(run, capsys, command, cause):
    with pytest.raises(SystemExit) as stop:
        run(command)
    assert cause in capsys.readouterr().err + str(stop.value)


def test_fft_of_random_values(gpu):
    square = np.random.default_rng(1).standard_normal((32, 64), np.float32).view(np.complex64)
    np.testing.assert_allclose(fft.fft2(gpu, square), np.fft.fft2(square), atol=1e-4)


@pytest.mark.parametrize("multiply", [matmul.multiply_lists, matmul.multiply_arrays, matmul.multiply_tiles])
def test_matrices_that_are_not_square(gpu, multiply):
    rng = np.random.default_rng(1)
    a, b = rng.integers(-9, 9, (19, 33)).astype(np.float32), rng.integers(-9, 9, (33, 5)).astype(np.float32)
    operands = (a.tolist(), b.tolist()) if multiply is matmul.multiply_lists else (a, b)
    np.testing.assert_array_equal(multiply(gpu, *operands), a @ b)


def test_factors_of_small_numbers(gpu):
    primes = [n for n in range(2, 2000) if all(n % d for d in range(2, n))]
    assert [n for n in range(2, 2000) if factor.is_prime(n)] == primes
    for number in [*range(2, 60), 43 * 43, 2**10 * 1999]:
        factors = factor.prime_factors(gpu, number)
        assert math.prod(factors) == number and set(factors) <= set(primes)


def test_sha256_of_each_length():
    for length in range(56):
        message = bytes(range(200, 200 + length))
        assert "".join(f"{word:08x}" for word in sha256_search.sha256(message)) == hashlib.sha256(message).hexdigest()
