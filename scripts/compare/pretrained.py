"""Compares pretrained ResNets in Lockstep and in torchvision: logits, fine-tuning and the way back.

DATA has train/CLASS and val/CLASS. The weights are timm's, from Hugging Face.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from processes import APPS, run_ranks
from safetensors.torch import load_file
from torch_fine_tune import count_correct, load_model, validation_set
from torchvision import datasets

RANKS = 2
MOST_LOGIT_ERROR = 1e-3
MOST_POINTS_BEHIND = 3


def link_subset(source: Path, target: Path, count: int) -> None:
    """Takes equally many pictures of each class."""
    folders = sorted(path for path in source.iterdir() if path.is_dir())
    for folder in folders:
        (target / folder.name).mkdir(parents=True)
        for picture in sorted(folder.iterdir())[: count // len(folders)]:
            (target / folder.name / picture.name).symlink_to(picture.resolve())


def predict(weights: str, pictures: list[str]) -> torch.Tensor:
    command = [str(APPS / "lockstep"), "predict", "--json", "--top=1000", weights, *pictures]
    lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
    rows = [sorted(json.loads(line)["top"], key=lambda guess: guess["label"]) for line in lines]
    return torch.tensor([[guess["logit"] for guess in row] for row in rows])


def compare_logits(arch: str, data: Path, scratch: Path) -> bool:
    """A square of 256 is not resized, so from such a PNG both engines see the same tensor."""
    weights = hf_hub_download(f"timm/{arch}.a1_in1k", "model.safetensors")
    model = load_model(arch, load_file(weights)).eval()
    pictures = validation_set(data, 224)
    files = [path for path, _ in pictures.samples[:: max(1, len(pictures) // 50)]]
    squares = [str(scratch / f"{number}.png") for number in range(len(files))]
    for file, square in zip(files, squares, strict=True):
        datasets.folder.default_loader(file).resize((256, 256)).save(square)

    def logits(paths: list[str]) -> torch.Tensor:
        with torch.no_grad():
            result: torch.Tensor = model(
                torch.stack([pictures.transform(pictures.loader(path)) for path in paths])
            )
        return result

    error = float((predict(weights, squares) - logits(squares)).abs().max())
    same = int((predict(weights, files).argmax(1) == logits(files).argmax(1)).sum())
    print(f"{arch}: logits within {error:.1e}; the same top-1 for {same} of {len(files)} files")
    return error <= MOST_LOGIT_ERROR and same == len(files)


def fine_tune(data: Path, size: int, seed: int, scratch: Path) -> tuple[float, bool]:
    """Lockstep's lead in points, and whether torchvision scores its weights as it does itself."""
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    flags = [str(data), f"--image-size={size}", "--batch-size=16", "--lr=0.01", f"--seed={seed}"]
    ours = [str(APPS / "train_imagenet"), "--device=cpu", "--pretrained", "--epochs=1", "-j1"]
    theirs = [
        sys.executable,
        str(Path(__file__).with_name("torch_fine_tune.py")),
        f"--init-from={weights}",
    ]
    correct = {}
    for name, command in (("Lockstep", ours), ("PyTorch", theirs)):
        run_ranks([*command, *flags], RANKS, scratch / name)
        model = load_model("resnet18", load_file(scratch / name / "model.safetensors"))
        correct[name] = count_correct(model, validation_set(data, size))

    own = json.loads((scratch / "Lockstep" / "summary.json").read_text())["validation"]
    for name, count in correct.items():
        print(f"fine-tuned by {name}, scored by torchvision: {count} of {own['samples']}")
    print(f"fine-tuned and scored by Lockstep: {own['correct_top1']} of {own['samples']}")
    lead = 100 * (correct["Lockstep"] - correct["PyTorch"]) / own["samples"]
    return lead, correct["Lockstep"] == own["correct_top1"]


def compare_fine_tuning(data: Path, size: int, seeds: int, scratch: Path) -> bool:
    """Rounding alone moves so short a run by two points, so it takes the mean of several."""
    runs = [fine_tune(data, size, seed, scratch / f"seed-{seed}") for seed in range(seeds)]
    lead = sum(points for points, _ in runs) / seeds
    print(f"mean of {seeds} seeds: Lockstep is {lead:+.1f} points from PyTorch")
    return lead >= -MOST_POINTS_BEHIND and all(is_same for _, is_same in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pictures", type=int, default=2000, help="to use of each split")
    parser.add_argument("--image-size", type=int, default=128)
    parser.add_argument("--seeds", type=int, choices=range(1, 101), default=3, metavar="N")
    args = parser.parse_args()

    print(f"PyTorch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for split in ("train", "val"):
            link_subset(args.data / split, scratch / "data" / split, args.pictures)
        passed = [
            compare_logits(arch, scratch / "data", scratch) for arch in ("resnet18", "resnet50")
        ]
        passed.append(compare_fine_tuning(scratch / "data", args.image_size, args.seeds, scratch))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
