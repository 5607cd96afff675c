# The built-in trainer. Build from the repository's root: `make images`.
# PyPI's torch for Linux brings CUDA with it, so a node needs only NVIDIA's driver and device plugin.
# For another build of torch, such as cu126 or the small cpu:
#   --build-arg PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu --build-arg TORCH_BUILD=cpu
# The base must have Python's headers, as this one does.
ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src

# Triton compiles C at run time, and torch.compile C++.
# Without the verbs library and its drivers, NCCL silently takes TCP in place of InfiniBand or RoCE.
RUN apt-get update && apt-get install -y --no-install-recommends g++ gcc ibverbs-providers libc6-dev libibverbs1 \
    && rm -rf /var/lib/apt/lists

# The dependencies get a layer of their own, which a change of source leaves alone.
COPY pyproject.toml constraints.txt LICENSE ./
COPY operator/scalingsweep/__init__.py operator/scalingsweep/
# The build is asked for by name, or pip would take PyPI's where the other index lacks this version.
ARG PIP_EXTRA_INDEX_URL PIP_FIND_LINKS TORCH_BUILD
RUN touch README.md && python3 -m venv /opt/venv && pip install -c constraints.txt ".[torch,data]" \
    ${TORCH_BUILD:+"$(grep ^torch== constraints.txt)+$TORCH_BUILD"}

COPY operator operator
COPY trainer_image trainer_image
RUN pip install --no-deps --force-reinstall .

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility PYTHONUNBUFFERED=1 HOME=/tmp \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 65532:65532
WORKDIR /tmp
CMD ["python", "-m", "scalingsweep_trainer"]
