"""Runs trials under Ray Tune, on this machine or on a cluster. Start reading at tuner.py."""
