"""Times grouped and depthwise convolutions, forward and backward, in turns with PyTorch.

PyTorch has a tuned malloc, and counts with the better of its two layouts. A figure is the fastest
call of all rounds. One thread is timed by its CPU time, and several by the clock on the wall.
"""

import argparse
import os
import subprocess
import sys
import time
from typing import NamedTuple

import torch
from processes import APPS
from speed_work import TUNED_MALLOC

BENCHMARK = APPS.parent / "tests" / "ops" / "conv_benchmark"
LAYOUTS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}
BOTH_GRADIENTS = [True, True, False]
CALLS = 4
"""In each turn. The first warms up."""


class Layer(NamedTuple):
    size: int
    channels: int
    filters: int
    groups: int
    kernel: int
    stride: int

    def __str__(self) -> str:
        return (
            f"{self.kernel}x{self.kernel} s{self.stride}, {self.channels}-{self.filters} "
            f"in {self.groups} groups, {self.size} px"
        )


LAYERS = [
    ("MobileNetV2", Layer(112, 96, 96, 96, 3, 2)),
    ("MobileNetV2", Layer(56, 144, 144, 144, 3, 1)),
    ("MobileNetV2", Layer(7, 960, 960, 960, 3, 1)),
    ("EfficientNet-B0", Layer(28, 240, 240, 240, 5, 1)),
    ("ConvNeXt-T", Layer(14, 384, 384, 384, 7, 1)),
    ("Channel multiplier 2", Layer(28, 64, 128, 64, 3, 1)),
    ("ResNeXt-50", Layer(56, 128, 128, 32, 3, 1)),
    ("ResNeXt-50", Layer(28, 256, 256, 32, 3, 1)),
    ("ResNeXt-50", Layer(28, 512, 512, 32, 3, 2)),
    ("ResNeXt-50", Layer(7, 1024, 1024, 32, 3, 1)),
    ("RegNetX-1.6GF", Layer(14, 408, 408, 17, 3, 1)),
    ("AlexNet", Layer(13, 384, 256, 2, 3, 1)),
    ("ShuffleNet", Layer(28, 240, 60, 3, 1, 1)),
]


def lockstep_seconds(layer: Layer, batch: int, threads: int) -> float:
    command = [str(word) for word in (BENCHMARK, CALLS, batch, *layer)]
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    return float(subprocess.check_output(command, env=environment))


def pytorch_seconds(layer: Layer, batch: int, layout: str) -> float:
    size, channels, filters, groups, kernel, stride = layer
    images, weight = (
        torch.empty(shape, memory_format=LAYOUTS[layout]).uniform_()
        for shape in ((batch, channels, size, size), (filters, channels // groups, kernel, kernel))
    )
    options = ([stride] * 2, [kernel // 2] * 2, [1, 1], False, [0, 0], groups)
    grad = torch.ops.aten.convolution(images, weight, None, *options)
    now = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    seconds = []
    for _ in range(CALLS):
        start = now()
        torch.ops.aten.convolution(images, weight, None, *options)
        torch.ops.aten.convolution_backward(grad, images, weight, None, *options, BOTH_GRADIENTS)
        seconds.append(now() - start)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if min(args.threads, args.batch_size, args.rounds) < 1:
        parser.error("--threads, --batch-size and --rounds must be at least 1")
    if not TUNED_MALLOC.items() <= os.environ.items():  # The C library reads it only at the start.
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, **TUNED_MALLOC})
    torch.set_num_threads(args.threads)

    print(f"PyTorch {torch.__version__}, batch {args.batch_size}, threads: {args.threads}\n")
    print("| Network | Layer | Lockstep, ms | PyTorch, ms | Its layout | Ratio |")
    print("|---|---|--:|--:|---|--:|")
    for network, layer in LAYERS:
        our_turns, their_turns = [], []
        for _ in range(args.rounds):
            our_turns.append(lockstep_seconds(layer, args.batch_size, args.threads))
            their_turns += [(pytorch_seconds(layer, args.batch_size, x), x) for x in LAYOUTS]
        ours, (theirs, layout) = min(our_turns), min(their_turns)
        print(
            f"| {network} | {layer} | {1000 * ours:.1f} | {1000 * theirs:.1f} | {layout} "
            f"| {theirs / ours:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
