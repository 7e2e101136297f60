"""A back end for torch.compile.

    model = torch.compile(model, backend="fusegraph")

PyTorch finds it by that name, so import this module only for its report.
"""

from ._backend import backend
from ._report import Fallback, Report, report

__all__ = ["Fallback", "Report", "backend", "report"]
