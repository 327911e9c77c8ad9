"""Running trials under Ray Tune. No other package imports Ray."""
