"""Finds this process's GPU or CPU, and what it can do."""

import os
import re
import shutil
import sysconfig
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from scalingsweep.api.base import UserError

# Dense bf16 FLOP/s by the makers' data sheets. The first entry whose words are all in the name counts.
_PEAK_FLOPS = {
    "MIG": None,
    "GB200": 2500e12,
    "B200": 2250e12,
    "GH200": 989e12,
    "H200 NVL": 835e12,
    "H200": 989e12,
    "H100 NVL": 835e12,
    "H100 PCIe": 756e12,
    "H100": 989e12,
    "A100": 312e12,
    "L40S": 362e12,
    "L4": 121e12,
    "RTX 4090": 165e12,
}
# From torch and the CUDA runtime: a driver that is too old for this build, and a GPU that is.
_UNSUPPORTED = re.compile(r"driver .*(too old|insufficient)|unsupported .*driver|no kernel image", re.I)


def require_gpus(count: int) -> None:
    if count and torch.cuda.device_count() < count:
        cause = "check the node's driver and runtime" if torch.version.cuda else "this torch has no CUDA"
        raise UserError(
            f"the run asks for {count} GPU(s) and finds {torch.cuda.device_count()}: {cause}, "
            "or set trainer.gpusPerRun to 0 for the CPU"
        )


def claim_device(gpus: int, local_rank: int) -> torch.device:
    if threads := os.environ.get("OMP_NUM_THREADS"):
        torch.set_num_threads(int(threads))
    if gpus:
        return _claim_gpu(torch.device("cuda", local_rank))
    torch.set_flush_denormal(True)  # sharp attention makes denormal numbers, on which CPUs crawl
    # Once glibc has freed a block this large it keeps smaller ones, so no step faults its pages in afresh.
    torch.empty(31 << 20, dtype=torch.uint8)
    return torch.device("cpu")


def _claim_gpu(device: torch.device) -> torch.device:
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_device(device)
            torch.ones(1, device=device).item()
    except RuntimeError as error:
        if not _UNSUPPORTED.search(str(error)):
            raise
        first_sentence = re.split(r"\.\s|\n", str(error))[0]
        raise UserError(
            f"the node's driver or GPU is too old for this torch, a CUDA {torch.version.cuda} build: update "
            f"the driver, or use a CUDA 12 build such as the image tagged -cu12 ({first_sentence})"
        ) from None
    return device


def can_compile() -> bool:
    """Triton builds each kernel's launcher with the machine's C compiler, against Python's headers."""
    disabled = "1" in (os.environ.get("TORCH_COMPILE_DISABLE"), os.environ.get("TORCHDYNAMO_DISABLE"))
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return bool(not disabled and compiler and headers and find_spec("triton"))


def peak_flops(device_name: str) -> float | None:
    words = set(device_name.replace("-", " ").split())
    return next((peak for model, peak in _PEAK_FLOPS.items() if words >= set(model.split())), None)
