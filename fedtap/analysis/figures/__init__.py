"""Matplotlib figures at a paper's text width. None is registered with pyplot."""

from fedtap.analysis.figures.canvas import render
from fedtap.analysis.figures.prototypes import embedding, selection
from fedtap.analysis.figures.rounds import curves
from fedtap.analysis.figures.stages import stages
from fedtap.analysis.figures.sweeps import heat_map, history, importance, response

__all__ = [
    "curves",
    "embedding",
    "heat_map",
    "history",
    "importance",
    "render",
    "response",
    "selection",
    "stages",
]
