# A sweep that picks its own runs, for `scalingsweep run` on one GPU. It uses the built-in corpus.
apiVersion: scalingsweep.dev/v1alpha1
kind: ScalingSweep
metadata:
  name: one-gpu
spec:
  totalFlops: 3e14
  model:
    contextLength: 256
  storage:
    ephemeral: true
  forecast:
    verify: 1.5e15
  trainer:
    gpusPerRun: 1
