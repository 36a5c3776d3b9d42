"""One rank of the training steps of `--recipe airbench94`, in PyTorch, for timing only.

It is fed noise from memory, and keeps the first step's learning rates.
"""

import argparse
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional


def group(inputs: int, width: int) -> list[nn.Module]:
    norms = [nn.BatchNorm2d(width, eps=1e-12, momentum=0.4) for _ in range(2)]
    for norm in norms:
        norm.weight.requires_grad = False
    first, second = (nn.Conv2d(size, width, 3, padding=1, bias=False) for size in (inputs, width))
    return [first, nn.MaxPool2d(2), norms[0], nn.GELU(), second, norms[1], nn.GELU()]


class Airbench(nn.Module):  # type: ignore[misc]
    """From pictures to their loss, so that torch.compile can fuse that too."""

    def __init__(self) -> None:
        super().__init__()
        whitening = nn.Conv2d(3, 24, 2)
        whitening.weight.requires_grad = False
        groups = [*group(24, 64), *group(64, 256), *group(256, 256)]
        self.body = nn.Sequential(whitening, nn.GELU(), *groups, nn.MaxPool2d(3), nn.Flatten())
        self.head = nn.Linear(256, 10, bias=False)

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        logits = self.head(self.body(images)) / 256
        return functional.cross_entropy(logits, labels, label_smoothing=0.2, reduction="sum")


def muon_step(weight: torch.Tensor, momentum: torch.Tensor) -> None:
    momentum.mul_(0.6).add_(weight.grad)
    x = weight.grad.add(momentum, alpha=0.6).flatten(1)
    x /= x.norm() + 1e-7
    for _ in range(3):
        a = x @ x.T
        x = 3.4445 * x + (-4.7750 * a + 2.0315 * a @ a) @ x
    weight.mul_(len(weight) ** 0.5 / weight.norm()).sub_(x.view(weight.shape), alpha=0.24)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--global-batch-size", type=int, required=True)
    parser.add_argument("--max-steps", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--save-dir", type=Path, required=True)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    layout = torch.channels_last if args.channels_last else torch.contiguous_format
    images = torch.randn(args.global_batch_size // ranks, 3, 32, 32).to(memory_format=layout)
    labels = torch.randint(10, (len(images),))

    forward = model = Airbench().to(memory_format=layout)
    if ranks > 1:
        dist.init_process_group("gloo")
        forward = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    if args.compile:
        forward = torch.compile(forward)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    filters = [(weight, torch.zeros_like(weight)) for weight in trained if weight.ndim == 4]
    groups = [
        {"params": [w for w in trained if w.ndim == ndim], "lr": lr, "weight_decay": 0.004 / lr}
        for ndim, lr in ((1, 0.053), (2, 0.67))
    ]
    sgd = torch.optim.SGD(groups, momentum=0.85, nesterov=True, fused=True)

    records = []
    for step in range(1, args.max_steps + 1):
        start = time.perf_counter()
        model.zero_grad()
        forward(images, labels).backward()
        sgd.step()
        with torch.no_grad():
            for weight, momentum in filters:
                muon_step(weight, momentum)
        speed = args.global_batch_size / (time.perf_counter() - start)
        records.append({"kind": "step", "step": step, "images_per_second": speed})

    if rank == 0:
        args.save_dir.mkdir(parents=True)
        lines = "".join(json.dumps(record) + "\n" for record in records)
        (args.save_dir / "metrics.jsonl").write_text(lines)
    if ranks > 1:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
