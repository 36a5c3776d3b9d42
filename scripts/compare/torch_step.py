"""Times PyTorch's training step on noise, for scripts/gpu-check, which takes turns with it.

Each line of standard input is a number of seconds to train for. The reply is "answer: " and the
images per second. The first request also warms up, and compiles, before it starts the clock.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch.nn.functional import cross_entropy
from torch_models import ARCHITECTURES, make_model
from torch_train import AUTOCAST, add_device_flags, choose_device

SIDE = {"cifar10": 32, "imagenet": 224}
# cuDNN's trials and compilation come in the first, and the graphs are recorded by the third.
WARM_UP_STEPS = 5
LEAST_SAMPLES = 5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", choices=list(SIDE), required=True)
    parser.add_argument("--arch", choices=ARCHITECTURES, required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--compile", metavar="MODE")
    add_device_flags(parser)
    return parser.parse_args()


def make_step(args: argparse.Namespace, device: torch.device) -> Callable[[], None]:
    """Its one batch is ready on the device, so PyTorch pays for no input."""
    side = SIDE[args.dataset]
    images = torch.randn(args.batch_size, 3, side, side, device=device)
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(10, (args.batch_size,), device=device)
    model = make_model(args.arch, 3, 0, for_imagenet=args.dataset == "imagenet")
    model.to(device, memory_format=torch.channels_last)
    sgd = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4, fused=True)
    scaler = torch.amp.GradScaler(device.type, enabled=args.precision == "fp16")
    narrow_type = AUTOCAST[args.precision]

    def eager_loss() -> torch.Tensor:
        return cross_entropy(model(images), labels)

    loss_of_batch = torch.compile(eager_loss, mode=args.compile) if args.compile else eager_loss

    def step() -> None:
        if args.compile:
            torch.compiler.cudagraph_mark_step_begin()
        sgd.zero_grad()
        with torch.autocast(device.type, narrow_type, enabled=narrow_type is not None):
            loss = loss_of_batch()
        scaler.scale(loss).backward()
        scaler.step(sgd)
        scaler.update()

    return step


def time_steps(step: Callable[[], None], count: int, device: torch.device) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def seconds_per_step(step: Callable[[], None], seconds: float, device: torch.device) -> float:
    """By the rule of `lockstep bench`: the median of some twenty samples of several steps."""
    count = 1
    while time_steps(step, count, device) < seconds / 40:
        count *= 2
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < LEAST_SAMPLES or time.perf_counter() < end:
        samples.append(time_steps(step, count, device) / count)
    return statistics.median(samples)


def warm_up(step: Callable[[], None], is_compiled: bool, device: torch.device) -> None:
    try:
        time_steps(step, WARM_UP_STEPS, device)
    except torch._dynamo.exc.TorchDynamoException as error:
        print(error, file=sys.stderr)
        cause = getattr(error, "inner_exception", error)
        first_line = str(cause).strip().partition("\n")[0]
        sys.exit(f"torch.compile failed: {type(cause).__name__}: {first_line}")
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    if is_compiled and device.type == "cuda" and skips:
        sys.exit("torch.compile did without CUDA graphs")


def main() -> None:
    args = parse_arguments()
    device = choose_device(args, 0)
    step = make_step(args, device)
    print(f"PyTorch {torch.__version__}", flush=True)
    for number, request in enumerate(sys.stdin):
        if number == 0:
            warm_up(step, args.compile is not None, device)
        speed = args.batch_size / seconds_per_step(step, float(request), device)
        print(f"\nanswer: {speed}", flush=True)


if __name__ == "__main__":
    main()
