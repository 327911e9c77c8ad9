"""Results as text for other programs: spreadsheets, JSON, LaTeX and Markdown."""
