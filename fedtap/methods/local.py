"""Local training: the baseline that shows what federation adds."""

from fedtap.methods.base import Method


class Local(Method):
    """Every client trains alone, and nothing is exchanged."""
