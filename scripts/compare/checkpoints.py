"""Compares `lockstep predict` with PyTorch on checkpoints that two ranks of PyTorch's DDP saved.

The checkpoints have the keys and the wrappers of those that PyTorch's ImageNet example saves.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import torch
from pretrained import predict
from processes import run_ranks
from torch import distributed, nn
from torch_fine_tune import validation_set
from torchvision import models, transforms

RANKS = 2
PICTURES = 8
MOST_ERROR = 1e-4
"""As a share of the largest logit."""


def build(arch: str) -> nn.Module:
    """In one process, the example wraps only AlexNet's convolutions."""
    model: nn.Module = models.get_model(arch)
    if arch == "alexnet":
        model.features = nn.DataParallel(model.get_submodule("features"))
    return model


def train_one_rank(arch: str, folder: Path) -> None:
    distributed.init_process_group("gloo")
    torch.manual_seed(distributed.get_rank())
    model = nn.parallel.DistributedDataParallel(build(arch))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=30)
    for _ in range(3):
        labels = torch.randint(1000, (4,))
        logits = model(torch.randn(4, 3, 64, 64))
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
    scheduler.step()
    if distributed.get_rank() == 0:
        checkpoint = {
            "epoch": 1,
            "arch": arch,
            "state_dict": model.state_dict(),
            "best_acc1": (logits.argmax(1) == labels).float().mean() * 100,
            "optimizer": optimizer.state_dict(),
            "scheduler": scheduler.state_dict(),
        }
        torch.save(checkpoint, folder / "checkpoint.pth.tar")
    distributed.destroy_process_group()


def compare(arch: str, folder: Path) -> bool:
    run_ranks([sys.executable, __file__, f"--train={arch}"], RANKS, folder)
    file = folder / "checkpoint.pth.tar"
    model = build(arch).eval()
    nn.ModuleDict({"module": model}).load_state_dict(torch.load(file)["state_dict"])
    pictures = validation_set(folder, 224)
    with torch.no_grad():
        theirs = model(torch.stack([picture for picture, _ in pictures]))
    ours = predict(str(file), [path for path, _ in pictures.samples])
    error, largest = float((ours - theirs).abs().max()), float(theirs.abs().max())
    print(f"{arch}: logits of up to {largest:.2g} are within {error:.1e} of PyTorch's")
    return error <= MOST_ERROR * largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", help=argparse.SUPPRESS)
    parser.add_argument("--save-dir", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.train:
        train_one_rank(args.train, args.save_dir)
        return

    print(f"PyTorch {torch.__version__}")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name:
        pictures = Path(name, "val", "noise")
        pictures.mkdir(parents=True)
        # A square of 256 is not resized, so both engines see the same tensor.
        for number in range(PICTURES):
            transforms.ToPILImage()(torch.rand(3, 256, 256)).save(pictures / f"{number}.png")
        passed = [compare(arch, Path(name)) for arch in ("resnet18", "alexnet")]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
