"""Memory beside PyTorch's, for causal attention over 12 heads of 2,048 tokens, in both passes.

    python benchmarks/memory.py

Each figure is how far a fresh process grows past its inputs, once its code has been loaded.
measure.py gives the peak of each training step's whole process.
"""

import importlib
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor


def attend(engine):
    fw = importlib.import_module(engine)

    def run(q, k, v):
        fw.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).sum().backward()

    def inputs(tokens):
        return [fw.full((1, 12, tokens, 64), 0.1, requires_grad=True) for _ in range(3)]

    run(*inputs(256))
    tensors, before = inputs(2048), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    run(*tensors)
    grown, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, time.perf_counter()
    run(*tensors)
    return grown / 1024, time.perf_counter() - start


if __name__ == "__main__":
    for engine in ("torch", "tinygrad_nn"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            megabytes, seconds = pool.submit(attend, engine).result()
        print(f"{engine:12} {megabytes:5.0f} MB {seconds * 1e3:6.0f} ms")
