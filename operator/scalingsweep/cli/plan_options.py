"""The options that `plan` and `fit` share."""

from typing import Annotated, Any

import typer

from scalingsweep.api.defaults import DEFAULT_MAX_EPOCHS
from scalingsweep.laws.costs import DEFAULT_GPU_FLOPS, DEFAULT_MFU, GpuPool
from scalingsweep.tables.numbers import parse_number


def number_option(summary: str, lowest: float = 1, highest: float = 1e24) -> Any:
    def parse(text: str | float) -> float:
        value = parse_number(str(text).strip())
        if value is None:
            raise typer.BadParameter(f"{text!r} is not a number such as 124M, 1.5B or 1e21")
        if not lowest <= value <= highest:
            raise typer.BadParameter(f"{text} is not between {lowest:g} and {highest:g}")
        return value

    return typer.Option(parser=parse, metavar="NUMBER", help=summary)


UniqueTokens = Annotated[float | None, number_option("The tokens in your corpus.")]
MaxEpochs = Annotated[float, number_option("The most passes over the corpus.", 0.01, 1e4)]
SweepsMaxEpochs = Annotated[
    float | None,
    number_option(
        f"The most passes over the corpus. Left out: the sweep's, or {DEFAULT_MAX_EPOCHS}.", 0.01, 1e4
    ),
]
InferenceTokens = Annotated[float | None, number_option("The tokens that the model will serve.", 0)]
Gpus = Annotated[int | None, typer.Option(min=1, max=10**9, help="GPUs to train on.  [default: 1]")]
GpuFlops = Annotated[
    float | None,
    number_option(f"One GPU's peak FLOP/s.  [default: {DEFAULT_GPU_FLOPS / 1e12:g}e12, an H100 in bf16]"),
]
Mfu = Annotated[
    float | None, number_option(f"The share of that peak sustained.  [default: {DEFAULT_MFU}]", 1e-6, 1)
]
GpuHourPrice = Annotated[float | None, number_option("The price of one GPU for an hour.", 0, 1e9)]


def gpu_pool(
    gpus: int | None, gpu_flops: float | None, mfu: float | None, price: float | None
) -> GpuPool | None:
    """None if no option asks for hours."""
    if all(option is None for option in (gpus, gpu_flops, mfu, price)):
        return None
    return GpuPool(gpus or 1, gpu_flops or DEFAULT_GPU_FLOPS, mfu or DEFAULT_MFU, price)
