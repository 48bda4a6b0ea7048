"""Figures. Each function draws on the axes that it is given, or else on a new figure."""

from rnnpred.plot.confusion import confusions
from rnnpred.plot.figures import save, stacked
from rnnpred.plot.settings import curves, heat_map
from rnnpred.plot.speech import Outline, detection, signal_and_error, waveform

__all__ = [
    "Outline",
    "confusions",
    "curves",
    "detection",
    "heat_map",
    "save",
    "signal_and_error",
    "stacked",
    "waveform",
]
