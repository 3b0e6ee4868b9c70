"""Solve finite Markov decision processes, with a proven error bound."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each public name with its module, imported on first use so that `import mdpcli` stays quick.
_HOMES = {
    "MdpError": "diagnostics",
    "PrecisionError": "diagnostics",
    "SpecError": "diagnostics",
    "UsageError": "diagnostics",
    "Model": "model",
    "load": "api.loading",
    "load_policy": "api.loading",
    "validate": "api.checking",
    "test": "api.checking",
    "schema": "api.checking",
    "from_pairs": "api.exchange",
    "from_matrices": "api.exchange",
    "from_gymnasium": "api.exchange",
    "save": "api.exchange",
    "solve": "api.solving",
    "evaluate": "api.solving",
    "rollout": "api.sampling",
    "show": "api.insight",
    "explain": "api.insight",
    "score": "api.insight",
    "compare": "api.insight",
    "analyze": "api.insight",
    "sweep": "api.sweeping",
    "examples": "api.examples",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mdpcli' has no attribute {name!r}")
    return getattr(import_module(f"mdpcli.{_HOMES[name]}"), name)
