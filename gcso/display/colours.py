"""The colours of every figure."""

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000", "#999999"]
BAR, GREY, LIGHT_GREY = "#9fd0ee", "#5c6570", "#c5cbd2"
