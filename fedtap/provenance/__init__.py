"""What a result depends on, for run ids, the data cache and the analysis. Loads no torch or Ray."""

from fedtap.provenance.code import code_fingerprint
from fedtap.provenance.modules import digest
from fedtap.provenance.settings import result_settings, short_name

__all__ = ["code_fingerprint", "digest", "result_settings", "short_name"]
