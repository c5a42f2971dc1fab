"""A ReLU network with a softmax output: its loss, its gradient and the Adam step."""

from itertools import pairwise

import numpy as np

from cvar_opt._data.types import Floats, Indices


class Network:
    """Layers of the given widths, as views of one flat vector so that Adam is a few operations."""

    def __init__(self, widths: list[int], rng: np.random.RandomState) -> None:
        self.shapes = list(pairwise(widths))
        self.parameters = np.zeros(sum((n_in + 1) * n_out for n_in, n_out in self.shapes))
        for weights, _ in self.layers(self.parameters):
            limit = np.sqrt(6 / sum(weights.shape))  # Glorot's initialisation
            weights[:] = rng.uniform(-limit, limit, weights.shape)

    def layers(self, flat: Floats) -> list[tuple[Floats, Floats]]:
        """View a flat vector as each layer's weights and biases."""
        views, start = [], 0
        for n_in, n_out in self.shapes:
            block = flat[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
            views.append((block[:-1], block[-1]))
            start += block.size
        return views

    def forward(self, X: Floats) -> tuple[list[Floats], Floats]:
        """Return the input of each layer, and the log probabilities."""
        *hidden, (last_weights, last_biases) = self.layers(self.parameters)
        inputs = [X]
        for weights, biases in hidden:
            inputs.append(np.maximum(inputs[-1] @ weights + biases, 0))
        logits = inputs[-1] @ last_weights + last_biases
        logits -= logits.max(axis=1, keepdims=True)
        return inputs, logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def gradient(self, X: Floats, y: Indices, costs: Floats) -> Floats:
        """Return the gradient of the sum of the two :func:`loss_terms`."""
        inputs, log_proba = self.forward(X)
        proba, row_costs = np.exp(log_proba), costs[y]
        # By logit k, -log p_y has the derivative p_k - [k = y], and p.c has p_k (c_k - p.c).
        delta = proba * (1 + row_costs - (proba * row_costs).sum(axis=1, keepdims=True))
        delta[np.arange(len(y)), y] -= 1
        delta /= len(y)

        gradient = np.empty_like(self.parameters)
        layers, slots = self.layers(self.parameters), self.layers(gradient)
        for depth in reversed(range(len(layers))):
            np.matmul(inputs[depth].T, delta, out=slots[depth][0])
            delta.sum(axis=0, out=slots[depth][1])
            if depth:
                delta = (delta @ layers[depth][0].T) * (inputs[depth] > 0)
        return gradient


def loss_terms(log_proba: Floats, y: Indices, costs: Floats) -> tuple[float, float]:
    """Return the mean cross-entropy and the mean expected cost."""
    cross_entropy = -log_proba[np.arange(len(y)), y].mean()
    return float(cross_entropy), float((np.exp(log_proba) * costs[y]).sum(axis=1).mean())


class Adam:
    """Kingma and Ba's optimiser, with their decay rates."""

    def __init__(self, size: int, learning_rate: float) -> None:
        self.learning_rate = learning_rate
        self.mean, self.square, self.count = np.zeros(size), np.zeros(size), 0

    def step(self, gradient: Floats) -> Floats:
        """Return what to subtract from the parameters."""
        self.count += 1
        # The tiny constant keeps the moments of dead units from decaying into subnormal numbers,
        # on which arithmetic is many times slower.
        gradient = gradient + 1e-100
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.001 * (gradient * gradient - self.square)
        rate = self.learning_rate * (1 - 0.999**self.count) ** 0.5 / (1 - 0.9**self.count)
        return rate * self.mean / (np.sqrt(self.square) + 1e-8)
