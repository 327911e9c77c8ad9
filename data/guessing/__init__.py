"""Guesses how a table is written and what each column holds, with a reason for each guess."""
