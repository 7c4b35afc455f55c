"""This module lists hipBLASLt's epilogues by name, as the fields of a problem."""

from typing import NamedTuple

from sweep.core.fields import DERIVATIVES
from sweep.readers.fields import Fields


class Epilogue(NamedTuple):
    """An Epilogue is what hipBLASLt does to a product before it stores it."""

    activation: str = "none"
    has_bias: bool = False
    has_e: bool = False
    bias_gradient: str = "none"

    def fields(self, bias_type: str | None, e_type: str) -> Fields:
        """Returns the fields. Each type counts only if the epilogue has that operand."""
        return {
            "activation": self.activation,
            "bias_type": bias_type if self.has_bias else None,
            "e_type": e_type if self.has_e else None,
            "bias_gradient": self.bias_gradient,
        }


# Each name follows HIPBLASLT_EPILOGUE_.
EPILOGUES = {
    "DEFAULT": Epilogue(),
    "BIAS": Epilogue(has_bias=True),
    **{
        f"{activation.upper()}{aux}{bias}{ending}": Epilogue(activation, bool(bias), bool(aux))
        for activation, auxes, ending in [
            ("relu", ("", "_AUX"), ""),
            ("gelu", ("", "_AUX"), ""),
            ("swish", ("",), "_EXT"),
            ("clamp", ("", "_AUX"), "_EXT"),
        ]
        for aux in auxes
        for bias in ("", "_BIAS")
    },
    "SIGMOID": Epilogue("sigmoid"),
    **{each.upper(): Epilogue(each, has_e=True) for each in DERIVATIVES},
    **{f"{each.upper()}_BGRAD": Epilogue(each, True, True, "d") for each in DERIVATIVES},
    **{f"BGRAD{each.upper()}": Epilogue(has_bias=True, bias_gradient=each) for each in "ab"},
}
