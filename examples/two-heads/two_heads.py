"""Trains the network of src/main.rs in PyTorch, and writes its data, its first weights and ten steps' losses."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn


class Appraiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        conv = nn.Conv2d(3, 4, 3, bias=False)
        self.tower = nn.Sequential(conv, nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
        self.shop = nn.Embedding(5, 3)
        self.mix = nn.Linear(4 * 3 * 3 + 3, 16)
        self.frequency = nn.Parameter(torch.ones(16))
        self.price = nn.Linear(16, 1)
        self.kind = nn.Linear(16, 3)

    def forward(self, photo: torch.Tensor, shop: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        mixed = self.mix(torch.cat([self.tower(photo), self.shop(shop)], 1))
        features = mixed + torch.sin(self.frequency * mixed) ** 2
        return self.kind(features), self.price(features)


def main() -> None:
    torch.manual_seed(0)
    model = Appraiser()
    data = {
        "photo": torch.randn(12, 3, 8, 8),
        "shop": torch.randint(5, (12,)),
        "kind": torch.randint(3, (12,)),
        "price": torch.randn(12, 1),
    }
    start = {f"model.{key}": value.clone() for key, value in model.state_dict().items()}
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    losses = []
    for _ in range(10):
        kind, price = model(data["photo"], data["shop"])
        loss = nn.functional.cross_entropy(kind, data["kind"]) + 0.5 * nn.functional.mse_loss(price, data["price"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    tensors = {key: value.float() for key, value in data.items()} | start | {"losses": torch.stack(losses)}
    save_file(tensors, Path(__file__).with_name("pytorch.safetensors"))


if __name__ == "__main__":
    main()
