"""What `study.evaluate` found on a labelled file: as sentences, tables, JSON and a page."""
