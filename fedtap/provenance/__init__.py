"""What a result depends on, for run ids, the data cache and the analysis. Loads no torch or Ray."""

from fedtap.provenance.settings import result_settings, short_name

__all__ = ["result_settings", "short_name"]
