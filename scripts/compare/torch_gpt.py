"""One rank of examples/char_gpt with its defaults, in PyTorch and fed from memory."""

import argparse
import json
import os
import time
from itertools import cycle, islice
from pathlib import Path

import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from torch.utils.data import DistributedSampler

CONTEXT, WIDTH, DEPTH, HEADS = 64, 64, 4, 4


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, bias=False)
        self.norm2 = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # MultiheadAttention's own forward() would lose time on copies.
        packed = functional.linear(self.norm1(x), self.attention.in_proj_weight)
        query, key, value = (
            part.transpose(1, 2) for part in packed.unflatten(2, (3, HEADS, -1)).unbind(2)
        )
        found = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention.out_proj(found.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class Gpt(nn.Module):  # type: ignore[misc]
    """From windows of text to their loss, so that torch.compile can fuse that too."""

    def __init__(self) -> None:
        super().__init__()
        self.bytes = nn.Embedding(256, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, 256)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        x = self.bytes(windows[:, :-1]) + self.positions.weight
        logits = self.head(self.norm(self.blocks(x)))
        return functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def training_windows(path: Path) -> torch.Tensor:
    text = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8).long()
    cut = len(text) - len(text) // 10
    return text[:cut].unfold(0, CONTEXT + 1, min(max(cut // 20_000, 1), CONTEXT))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--global-batch-size", type=int, required=True)
    parser.add_argument("--max-steps", type=int, required=True, help="the first epoch is repeated")
    parser.add_argument("--print-freq", type=int, default=1)
    parser.add_argument("--init-from", type=Path)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--save-dir", type=Path, required=True)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    windows = training_windows(args.text)
    order = torch.tensor(list(DistributedSampler(windows, ranks, rank)))
    batches = order.split(args.global_batch_size // ranks)

    forward = model = Gpt()
    if args.init_from:
        model.load_state_dict(load_file(args.init_from))
    if ranks > 1:
        dist.init_process_group("gloo")
        forward = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    if args.compile:
        forward = torch.compile(forward)
    adamw = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.1, fused=True)

    records = []
    start = time.perf_counter()
    for step, indices in enumerate(islice(cycle(batches), args.max_steps), start=1):
        adamw.zero_grad()
        forward(windows[indices]).backward()
        adamw.step()
        if step % args.print_freq == 0:
            speed = args.print_freq * args.global_batch_size / (time.perf_counter() - start)
            records.append({"kind": "step", "step": step, "images_per_second": speed})
            start = time.perf_counter()

    if rank == 0:
        args.save_dir.mkdir(parents=True)
        save_file(model.state_dict(), args.save_dir / "model.safetensors")
        lines = "".join(json.dumps(record) + "\n" for record in records)
        (args.save_dir / "metrics.jsonl").write_text(lines)
    if ranks > 1:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
