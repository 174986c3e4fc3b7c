"""The program that $WATTSPLIT names, or else the installed package's."""

import os
import subprocess
import sys

PROGRAM = [os.environ["WATTSPLIT"]] if "WATTSPLIT" in os.environ else [sys.executable, "-m", "wattsplit"]


def run(*arguments, status=0, **options):
    """Fails unless it exits with `status`, if that is given. `options` are those of `subprocess.run`."""
    done = subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, text=True, **options)
    assert status in (None, done.returncode), done.stderr
    return done


def output(*arguments, **options):
    return run(*arguments, **options).stdout


def said(line, status=0):
    """The notes and errors of a command line whose arguments have no spaces."""
    return run(*line.split(), status=status).stderr
