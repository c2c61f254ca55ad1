"""The centralised reference, which shows what federation costs."""

from fedtap.methods.base import Method


class Central(Method):
    """One encoder, with a decoder and a head per task, trained on the pooled data."""

    needs = "one stage"
    pooled = True
