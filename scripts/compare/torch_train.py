"""One rank of a PyTorch run that follows Lockstep's defaults, without augmentation.

Its "imagenet" is noise in memory, already at 224 px.
"""

import argparse
import gzip
import json
import math
import os
import sys
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.functional import cross_entropy
from torch.utils.data import DistributedSampler
from torch_models import ARCHITECTURES, make_model

MEAN = {"mnist": [0.1307], "cifar10": [0.4914, 0.4822, 0.4465], "imagenet": [0.485, 0.456, 0.406]}
STD = {"mnist": [0.3081], "cifar10": [0.2023, 0.1994, 0.2010], "imagenet": [0.229, 0.224, 0.225]}
LR = {"mnist": 0.05, "cifar10": 0.1, "imagenet": 0.1}
WEIGHT_DECAY = {"mnist": 0.0, "cifar10": 5e-4, "imagenet": 1e-4}
EPOCHS = {"mnist": 5, "cifar10": 100, "imagenet": 90}
AUTOCAST = {"fp32": None, "tf32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


def read_below(root: Path, pattern: str) -> bytes:
    path = next((path for path in sorted(root.rglob(pattern)) if path.is_file()), None)
    if path is None:
        sys.exit(f"there is no {pattern} below {root}")
    content = path.read_bytes()
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def read_cifar(root: Path, files: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
    content = bytearray().join(read_below(root, name) for name in files)
    records = torch.frombuffer(content, dtype=torch.uint8).view(-1, 3073)
    return records[:, 1:].view(-1, 3, 32, 32), records[:, 0].long()


def load_training_set(dataset: str, root: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """The pictures as uint8 N,C,H,W, and the labels."""
    if dataset == "imagenet":
        return torch.randint(256, (256, 3, 224, 224), dtype=torch.uint8), torch.arange(256)
    if dataset == "mnist":
        pixels = np.frombuffer(read_below(root, "train-images?idx3-ubyte*"), np.uint8, offset=16)
        labels = np.frombuffer(read_below(root, "train-labels?idx1-ubyte*"), np.uint8, offset=8)
        return torch.tensor(pixels).view(-1, 1, 28, 28), torch.tensor(labels).long()
    return read_cifar(root, [f"data_batch_{number}.bin" for number in range(1, 6)])


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=list(AUTOCAST), default="fp32")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--dataset", choices=list(LR), required=True)
    parser.add_argument("--arch", choices=ARCHITECTURES, required=True)
    parser.add_argument("--global-batch-size", type=int, required=True)
    parser.add_argument("--max-steps", type=int, required=True, help="the first epoch is repeated")
    parser.add_argument("--print-freq", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--init-from", type=Path)
    parser.add_argument("--channels-last", action="store_true")
    add_device_flags(parser)
    parser.add_argument("--optimizer", choices=["sgd", "adamw"], default="sgd")
    parser.add_argument("--lr", type=float)
    parser.add_argument("--compile", nargs="?", const="default", metavar="MODE")
    parser.add_argument("--compress", choices=["none", "powersgd"], default="none")
    parser.add_argument("--save-dir", type=Path, required=True)
    args = parser.parse_args()
    if args.precision == "tf32" and args.device == "cpu":
        parser.error("--precision tf32 needs --device cuda")
    if args.compress != "none" and int(os.environ["WORLD_SIZE"]) == 1:
        parser.error("--compress needs more than one rank")
    return args


def choose_device(args: argparse.Namespace, rank: int) -> torch.device:
    if args.device == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = args.precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    torch.cuda.set_device(rank % torch.cuda.device_count())
    return torch.device("cuda")


def wrap(model: torch.nn.Module, compress: str) -> torch.nn.Module:
    ddp = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    if compress == "powersgd":
        # With error feedback, PyTorch allows no start before the third step.
        state = powerSGD_hook.PowerSGDState(
            None, matrix_approximation_rank=4, start_powerSGD_iter=2
        )
        ddp.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return ddp


def make_optimizer(model: torch.nn.Module, args: argparse.Namespace) -> torch.optim.Optimizer:
    is_sgd = args.optimizer == "sgd"
    usual_lr = LR[args.dataset] if is_sgd else 1e-3
    rule = partial(torch.optim.SGD, momentum=0.9) if is_sgd else torch.optim.AdamW
    return rule(
        model.parameters(),
        usual_lr if args.lr is None else args.lr,
        weight_decay=WEIGHT_DECAY[args.dataset],
        fused=args.device == "cuda" or None,
    )


def main() -> None:
    args = parse_arguments()
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    layout = torch.channels_last if args.channels_last else torch.contiguous_format
    device = choose_device(args, rank)
    pictures, labels = (part.to(device) for part in load_training_set(args.dataset, args.data))
    mean, std = (torch.tensor(of[args.dataset], device=device).view(-1, 1, 1) for of in (MEAN, STD))

    model = make_model(args.arch, pictures.shape[1], args.seed, args.dataset == "imagenet")
    model.to(device, memory_format=layout)
    if args.init_from:
        model.load_state_dict(load_file(args.init_from), strict=True)
    forward = model
    if ranks > 1:
        dist.init_process_group("gloo")
        forward = wrap(model, args.compress)
    if args.compile:
        forward = torch.compile(forward, mode=args.compile)

    sampler = DistributedSampler(labels, ranks, rank, seed=args.seed * 1_000_003 % 2**32)
    batches = torch.tensor(list(sampler), device=device).split(args.global_batch_size // ranks)
    optimizer = make_optimizer(model, args)
    all_steps = EPOCHS[args.dataset] * len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: (1 + math.cos(math.pi * step / all_steps)) / 2
    )

    narrow_type = AUTOCAST[args.precision]
    scaler = torch.amp.GradScaler(device.type, enabled=args.precision == "fp16")

    records = []
    start = time.perf_counter()
    for step, indices in enumerate(islice(cycle(batches), args.max_steps), start=1):
        images = ((pictures[indices] / 255 - mean) / std).contiguous(memory_format=layout)
        optimizer.zero_grad()
        with torch.autocast(device.type, narrow_type, enabled=narrow_type is not None):
            loss = cross_entropy(forward(images), labels[indices])
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
        if step % args.print_freq == 0:
            loss.item()  # Waits for a GPU.
            speed = args.print_freq * args.global_batch_size / (time.perf_counter() - start)
            records.append({"kind": "step", "step": step, "images_per_second": speed})
            print(f"step {step}/{args.max_steps}  {speed:.1f} images/s", flush=True)
            start = time.perf_counter()

    if rank == 0:
        args.save_dir.mkdir(parents=True)
        weights = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
        save_file(weights, args.save_dir / "model.safetensors")
        lines = "".join(json.dumps(record) + "\n" for record in records)
        (args.save_dir / "metrics.jsonl").write_text(lines)
    if ranks > 1:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
