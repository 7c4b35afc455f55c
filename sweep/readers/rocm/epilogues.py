"""This module lists hipBLASLt's epilogues by name, as the fields of a problem."""

from typing import NamedTuple

from sweep.readers.fields import Fields


class Epilogue(NamedTuple):
    """An Epilogue is what hipBLASLt does to a product before it stores it."""

    activation: str = "none"
    has_bias: bool = False
    writes_e: bool = False
    extras: tuple[str, ...] = ()

    def fields(self, bias_type: str | None, e_type: str) -> Fields:
        """Returns the fields. Each type counts only if the epilogue has that operand."""
        return {
            "activation": self.activation,
            "bias_type": bias_type if self.has_bias else None,
            "e_type": e_type if self.writes_e else None,
            "extras": self.extras,
        }


_BACKWARD = ("gradient", "use_e")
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
    "DGELU": Epilogue("gelu", extras=_BACKWARD),
    "DGELU_BGRAD": Epilogue("gelu", has_bias=True, extras=_BACKWARD),
    "BGRADA": Epilogue(has_bias=True, extras=("bias_source=a", "gradient")),
    "BGRADB": Epilogue(has_bias=True, extras=("bias_source=b", "gradient")),
}
