"""A small classifier and its data, which the blocks of the docs may take for granted."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

torch.manual_seed(0)
Path("photos").mkdir(exist_ok=True)
y, pixels = torch.arange(300) % 3, []
for index, label in enumerate(y):
    picture = Image.new("RGB", (32, 32))
    pen, colour = ImageDraw.Draw(picture), tuple(torch.randint(96, 256, [3]).tolist())
    box = torch.randint(0, 10, [2]).tolist() + torch.randint(22, 32, [2]).tolist()
    draw = pen.rectangle if label == 2 else pen.ellipse
    draw(box, fill=colour if label == 0 else None, outline=colour, width=2)
    picture.save(f"photos/{index}.png")
    pixels.append(np.array(picture))
Path("labels.csv").write_text("".join(f"{i}.png,{label}\n" for i, label in enumerate(y)))
x = (torch.tensor(np.stack(pixels)).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
batches = list(x.split(30))

model = nn.Sequential(
    *(nn.Conv2d(3, 16, 3, stride=2), nn.BatchNorm2d(16), nn.ReLU()),
    *(nn.Conv2d(16, 32, 3, stride=2), nn.GroupNorm(4, 32), nn.ReLU()),
    *(nn.Conv2d(32, 32, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 3)),
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
for batch, labels in 6 * list(zip(batches, y.split(30), strict=True)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(batch), labels).backward()
    optimizer.step()

torch.export.save(torch.export.export(model.eval(), (x[:1],)), "net.pt2")
