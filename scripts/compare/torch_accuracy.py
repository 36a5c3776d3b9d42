"""Trains on CIFAR-10 by train_cifar's recipe, and prints the share of correct test answers."""

import argparse
import math
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import cross_entropy, pad
from torch_models import make_model
from torch_train import (
    AUTOCAST,
    MEAN,
    STD,
    WEIGHT_DECAY,
    add_device_flags,
    choose_device,
    load_training_set,
    read_cifar,
)

SIDE = 32
PADDING = 4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--arch", choices=["lenet", "resnet18"], required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--warmup-epochs", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    add_device_flags(parser)
    return parser.parse_args()


def crop_and_flip(pictures: torch.Tensor) -> torch.Tensor:
    count, device = len(pictures), pictures.device
    corners = torch.randint(2 * PADDING + 1, (2, count, 1), device=device)
    rows, columns = corners + torch.arange(SIDE, device=device)
    columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    padded = pad(pictures, [PADDING] * 4).permute(0, 2, 3, 1)
    each = torch.arange(count, device=device).view(-1, 1, 1)
    return padded[each, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


class Classifier:
    def __init__(self, args: argparse.Namespace, device: torch.device) -> None:
        self.model: nn.Module = make_model(args.arch, 3, seed=0)
        self.model.to(device, memory_format=torch.channels_last)
        self._narrow_type = AUTOCAST[args.precision]
        self._mean, self._std = (
            torch.tensor(of["cifar10"], device=device).view(-1, 1, 1) for of in (MEAN, STD)
        )

    def logits(self, pictures: torch.Tensor) -> torch.Tensor:
        images = (pictures / 255 - self._mean) / self._std
        is_narrow = self._narrow_type is not None
        with torch.autocast(pictures.device.type, self._narrow_type, enabled=is_narrow):
            return self.model(images.contiguous(memory_format=torch.channels_last)).float()


def train(classifier: Classifier, args: argparse.Namespace, device: torch.device) -> None:
    pictures, labels = (part.to(device) for part in load_training_set("cifar10", args.data))
    steps = math.ceil(len(labels) / args.batch_size)

    def factor(step: int) -> float:
        warmth = min((step + 1) / max(args.warmup_epochs * steps, 1), 1)
        return warmth * (1 + math.cos(math.pi * step / (args.epochs * steps))) / 2

    parameters = classifier.model.parameters()
    sgd = torch.optim.SGD(parameters, args.lr, momentum=0.9, weight_decay=WEIGHT_DECAY["cifar10"])
    schedule = torch.optim.lr_scheduler.LambdaLR(sgd, factor)
    scaler = torch.amp.GradScaler(device.type, enabled=args.precision == "fp16")
    for _ in range(args.epochs):
        augmented = crop_and_flip(pictures)
        for batch in torch.randperm(len(labels), device=device).split(args.batch_size):
            sgd.zero_grad()
            loss = cross_entropy(classifier.logits(augmented[batch]), labels[batch])
            scaler.scale(loss).backward()
            scaler.step(sgd)
            scaler.update()
            schedule.step()


def main() -> None:
    args = parse_arguments()
    device = choose_device(args, 0)
    classifier = Classifier(args, device)
    train(classifier, args, device)

    pictures, labels = (part.to(device) for part in read_cifar(args.data, ["test_batch.bin"]))
    classifier.model.eval()
    with torch.no_grad():
        logits = torch.cat([classifier.logits(batch) for batch in pictures.split(500)])
    print(f"PyTorch {torch.__version__}")
    print(f"top-1: {float((logits.argmax(1) == labels).double().mean())}")


if __name__ == "__main__":
    main()
