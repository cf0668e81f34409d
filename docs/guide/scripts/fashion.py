"""Softmax weights as images. The data: apt-get install dataset-fashion-mnist."""

import gzip
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import lineal

DATA_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
NAMES = ["T-shirt", "trouser", "pullover", "dress", "coat"]
NAMES += ["sandal", "shirt", "sneaker", "bag", "ankle boot"]


def read(name, header, size):
    with gzip.open(DATA_DIRECTORY / name) as file:
        return np.frombuffer(file.read(header + size), np.uint8, offset=header)


X = read("train-images-idx3-ubyte.gz", 16, 6000 * 784).reshape(-1, 784) / 255
y = np.array(NAMES)[read("train-labels-idx1-ubyte.gz", 8, 6000)]
model = lineal.LinearClassifier(alpha=0.1, standardize=False).fit(X, y)  # pixels share a unit

figure, ax = plt.subplots(figsize=(9, 3.7), layout="constrained")
lineal.plots.weight_images(model, (28, 28), ax=ax)
plt.show()
