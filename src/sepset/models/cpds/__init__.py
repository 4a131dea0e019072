"""The kinds of conditional distribution, one a file. `protocol.py` says what each must give."""
