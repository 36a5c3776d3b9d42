"""Lockstep's models in PyTorch, with the same tensor names."""

from collections import OrderedDict

import torch
from torch import nn

ARCHITECTURES = ["lenet", "resnet18", "resnet50", "vit_tiny"]


def lenet(channels: int) -> nn.Module:
    layers = OrderedDict(
        conv1=nn.Conv2d(channels, 6, 5, padding=2 if channels == 1 else 0),
        relu1=nn.ReLU(),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(6, 16, 5),
        relu2=nn.ReLU(),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        fc1=nn.Linear(400, 120),
        relu3=nn.ReLU(),
        fc2=nn.Linear(120, 84),
        relu4=nn.ReLU(),
        fc3=nn.Linear(84, 10),
    )
    return nn.Sequential(layers)


def resnet(arch: str, channels: int, for_imagenet: bool) -> nn.Module:
    import torchvision  # Takes seconds, which must not count towards LeNet's start.

    model = torchvision.models.get_model(arch, num_classes=1000 if for_imagenet else 10)
    if not for_imagenet:
        model.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        model.maxpool = nn.Identity()
    return model


def vit_tiny(channels: int, for_imagenet: bool) -> nn.Module:
    import timm

    small = {"img_size": 32, "patch_size": 4, "num_classes": 10}
    sizes = {} if for_imagenet else small
    return timm.create_model("vit_tiny_patch16_224", in_chans=channels, **sizes)


def make_model(arch: str, channels: int, seed: int, for_imagenet: bool = False) -> nn.Module:
    torch.manual_seed(seed)
    if arch == "vit_tiny":
        return vit_tiny(channels, for_imagenet)
    return lenet(channels) if arch == "lenet" else resnet(arch, channels, for_imagenet)
