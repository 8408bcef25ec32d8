"""Train a small ShiftResNet on Fashion-MNIST and export what `shiftloom generate` needs.

    apt-get install dataset-fashion-mnist && pip install ".[train]"
    python examples/train_fashion.py build/fashion

It writes model.onnx, calibration.npz (training images) and test.npz (test images).
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

MEAN, STD = 0.286, 0.353
BATCH = 128


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


def shift(channels: int) -> nn.Conv2d:
    """Move each channel by one of nine offsets: a frozen, one-hot depthwise convolution."""
    layer = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
    one_hot = torch.eye(9)[torch.arange(channels) % 9].reshape(channels, 1, 3, 3)
    layer.weight = nn.Parameter(one_hot, requires_grad=False)
    return layer


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.widen = conv(inputs, outputs)
        self.shift = shift(outputs)
        self.mix = conv(outputs, outputs, stride=stride)
        self.shortcut = conv(inputs, outputs, stride=stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(self.shift(self.widen(x).relu())).relu() + self.shortcut(x)


def shift_resnet() -> nn.Sequential:
    blocks = [Block(16, 16), Block(16, 32, 2), Block(32, 32), Block(32, 64, 2), Block(64, 64)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(conv(1, 16, 3), nn.ReLU(), *blocks, *head)


def read_split(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1)
    return pixels, np.frombuffer(labels, np.uint8, offset=8).astype(np.int64)


def normalize(images: np.ndarray) -> Tensor:
    return (torch.tensor(images).permute(0, 3, 1, 2) / 255 - MEAN) / STD


def train(model: nn.Module, images: Tensor, labels: Tensor, epochs: int) -> None:
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * steps)
    for epoch in range(epochs):
        total = 0.0
        for batch in torch.randperm(len(images))[: steps * BATCH].reshape(steps, BATCH):
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / steps:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a ShiftResNet on Fashion-MNIST.")
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    torch.manual_seed(0)
    train_images, train_labels = read_split(args.data, "train")
    test_images, test_labels = read_split(args.data, "t10k")
    model = shift_resnet()
    train(model, normalize(train_images), torch.tensor(train_labels), args.epochs)

    model.eval()
    with torch.no_grad():
        logits = torch.cat([model(part) for part in normalize(test_images).split(BATCH)])
    print(f"test accuracy: {(logits.argmax(1).numpy() == test_labels).mean():.2%}")

    args.output.mkdir(parents=True, exist_ok=True)
    example = (normalize(test_images[:1]).contiguous(),)
    torch.onnx.export(model, example, args.output / "model.onnx", dynamo=False)
    np.savez_compressed(args.output / "calibration.npz", images=train_images[:256])
    np.savez_compressed(
        args.output / "test.npz", images=test_images[:256], labels=test_labels[:256]
    )


if __name__ == "__main__":
    main()
