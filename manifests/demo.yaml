# What `make demo` runs: under five minutes on two cores, on the built-in corpus.
apiVersion: scalingsweep.dev/v1alpha1
kind: ScalingSweep
metadata:
  name: demo
spec:
  budgets: [2e10, 6e10, 2e11, 6e11]
  forecast:
    flops: [1e13]
    verify: 2e12
  trainer:
    gpusPerRun: 0
