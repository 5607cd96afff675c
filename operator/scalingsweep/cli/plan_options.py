"""The options that `plan` and `fit` share."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from scalingsweep.laws.plans import AnyPlan, with_cost
from scalingsweep.tables.numbers import parse_number

H100_FLOPS = 989e12  # dense bf16
USUAL_MFU = 0.4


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
    float | None, number_option("The most passes over the corpus. Left out: the sweep's, or 4.", 0.01, 1e4)
]
InferenceTokens = Annotated[float | None, number_option("The tokens that the model will serve.", 0)]
Gpus = Annotated[int | None, typer.Option(min=1, max=10**9, help="GPUs to train on.  [default: 1]")]
GpuFlops = Annotated[
    float | None, number_option("One GPU's peak FLOP/s.  [default: 989e12, an H100 in bf16]")
]
Mfu = Annotated[float | None, number_option("The share of that peak sustained.  [default: 0.4]", 1e-6, 1)]
GpuHourPrice = Annotated[float | None, number_option("The price of one GPU for an hour.", 0, 1e9)]


@dataclass(frozen=True)
class Cluster:
    gpus: int
    gpu_flops: float
    mfu: float
    gpu_hour_price: float | None

    @classmethod
    def from_options(
        cls, gpus: int | None, gpu_flops: float | None, mfu: float | None, price: float | None
    ) -> "Cluster | None":
        if (gpus, gpu_flops, mfu, price) == (None,) * 4:
            return None
        return cls(gpus or 1, gpu_flops or H100_FLOPS, mfu or USUAL_MFU, price)

    def cost(self, plan: AnyPlan) -> AnyPlan:
        return with_cost(plan, **vars(self))

    def __str__(self) -> str:
        return f"Hours are for {self.gpus:,} x {self.gpu_flops / 1e12:g} TFLOP/s at {100 * self.mfu:g}% MFU."
