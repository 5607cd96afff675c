"""A trainer that keeps the contract and answers from a known law. Environment variables make it misbehave."""

import json
import os
import signal
import socket
import sys
import time


def law(params, tokens):
    return 1.7 + 400 / params**0.34 + 2000 / tokens**0.36


def main():
    run = json.loads(os.environ["SCALINGSWEEP_RUN"])
    fault = (
        os.environ.get("FAULT") if run["params"] >= float(os.environ.get("FAULT_FROM_PARAMS", 0)) else None
    )
    result = {
        "params": run["params"],
        "tokens": run["tokens"],
        "loss": float("nan") if fault == "nan" else law(run["params"], run["tokens"]),
        "sample": f"{socket.gethostname()} {os.getpid()} {os.environ.get('TEST_GPUS', '')}",
    }

    if points := int(os.environ.get("CURVE_POINTS", 0)):
        result["curve"] = [{"tokens": point, "loss": 3.123456} for point in range(points)]

    def finish(*_):
        with open(os.environ["SCALINGSWEEP_RESULT"], "w") as file:  # noqa: PTH123
            file.write({"garbage": "loss=3", "silent": ""}.get(fault, json.dumps(result)))
        sys.exit(0)

    def give_up(*_):
        # The worst that a trainer can do on SIGTERM: report half-trained work as done.
        result["loss"] = 9.0
        finish()

    signal.signal(signal.SIGTERM, give_up)
    time.sleep(3600 if fault == "hang" else float(os.environ.get("SECONDS_A_RUN", 0)))
    if fault == "crash":
        print("step 1\nstep 2", file=sys.stderr)  # a log orders lines only within one stream
        sys.exit("ValueError: the tokenizer is [missing]")
    if fault == "oom":
        sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
    finish()


if __name__ == "__main__":
    main()
