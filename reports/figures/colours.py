"""Every colour of the charts, and its twin on a dark page."""

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PURPLE = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, VERMILION = "#56b4e9", "#d55e00"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION)
INK, MUTED, GREY, FAINT, RULE = "#1b2430", "#5b6675", "#a6afba", "#d5dae0", "#e6e9ed"
PAPER, VEIL = "#ffffff", "rgba(255,255,255,0.85)"
SHADES = ("#f6f9fc", "#c4dcf0", "#5ba3d9")  # light enough for dark text, in print too

DARK = {
    BLUE: "#3d94e0",
    SKY: "#8fd0f2",
    INK: "#e3e8ee",
    MUTED: "#9ca7b5",
    GREY: "#6b7684",
    FAINT: "#3d4652",
    RULE: "#2d3540",
    PAPER: "#14181e",
    VEIL: "rgba(20,24,30,0.85)",
    **dict(zip(SHADES, ("#18202a", "#1d4262", "#1f6cad"), strict=True)),
}
