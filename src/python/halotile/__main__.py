"""`python -m halotile` is the command."""

import os
import sys

os.execv(os.path.join(os.path.dirname(__file__), "halotile"), ["halotile", *sys.argv[1:]])
