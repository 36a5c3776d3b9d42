"""One rank of an epoch of fine-tuning ResNet18 under PyTorch's DDP, by train_imagenet's recipe."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import datasets, models, transforms


def picture_set(folder: Path, steps: list[Callable[..., object]]) -> datasets.ImageFolder:
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return datasets.ImageFolder(
        folder, transforms.Compose([*steps, transforms.ToTensor(), normalize])
    )


def validation_set(data: Path, size: int) -> datasets.ImageFolder:
    steps = [transforms.Resize(round(size * 256 / 224)), transforms.CenterCrop(size)]
    return picture_set(data / "val", steps)


def load_model(arch: str, weights: dict[str, torch.Tensor]) -> nn.Module:
    model: nn.Module = models.get_model(arch, num_classes=len(weights["fc.bias"]))
    model.load_state_dict(weights, strict=True)
    return model


def count_correct(model: nn.Module, pictures: datasets.ImageFolder) -> int:
    model.eval()
    with torch.no_grad():
        batches = DataLoader(pictures, batch_size=32)
        return sum(int((model(images).argmax(1) == labels).sum()) for images, labels in batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    for flag in ("--init-from", "--save-dir"):
        parser.add_argument(flag, type=Path, required=True)
    for flag in ("--image-size", "--batch-size", "--seed"):
        parser.add_argument(flag, type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    args = parser.parse_args()

    distributed.init_process_group("gloo")
    torch.manual_seed(args.seed * 1000 + distributed.get_rank())
    steps = [transforms.RandomResizedCrop(args.image_size), transforms.RandomHorizontalFlip()]
    pictures = picture_set(args.data / "train", steps)
    sampler: DistributedSampler[int] = DistributedSampler(pictures, seed=args.seed)
    model = load_model("resnet18", load_file(args.init_from))
    model.fc = nn.Linear(512, len(pictures.classes))
    replica = nn.parallel.DistributedDataParallel(model)
    sgd = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9, weight_decay=1e-4)
    for images, labels in DataLoader(pictures, args.batch_size, sampler=sampler):
        sgd.zero_grad()
        nn.functional.cross_entropy(replica(images), labels).backward()
        sgd.step()

    if distributed.get_rank() == 0:
        args.save_dir.mkdir(parents=True)
        save_file(model.state_dict(), args.save_dir / "model.safetensors")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
