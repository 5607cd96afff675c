"""What the trainer's image must hold for GPUs, as far as that shows without one."""

import pytest

from tests.cluster.kube import manifest
from tests.sweeps import LAW_TRAINER

# Triton and torch.compile build modules against Python's headers, and NCCL opens the two libraries.
CHECKS = r"""
set -e
headers=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
echo '#include <Python.h>' | gcc -x c -shared -fPIC -I "$headers" -o /tmp/c.so -
echo '#include <Python.h>' | g++ -x c++ -shared -fPIC -I "$headers" -o /tmp/cpp.so -
python -c 'import ctypes; [ctypes.CDLL(name) for name in ("libibverbs.so.1", "libmlx5.so.1", "/tmp/c.so")]'
test -s /etc/libibverbs.d/mlx5.driver
exec "$@"
"""


@pytest.mark.usefixtures("installed")
def test_a_run_can_compile_and_can_load_the_rdma_libraries(namespace):
    trainer = {"command": ["sh", "-c", CHECKS, "sh", *LAW_TRAINER], "maxRetries": 0}
    namespace.apply(manifest(budgets=[1e18], sizesPerBudget=1, trainer=trainer))
    assert namespace.ended()["progress"] == "1/1"
