"""What `ray submit` sends to the head. It takes the flags of `python -m study.run`."""

import os
import sys

# `ray submit` sets no RAY_ADDRESS, and a study without an address would start a Ray of its own.
command = [sys.executable, "-m", "study.run", "--address", "auto", *sys.argv[1:]]
os.execv(sys.executable, command)
