import numpy as np


class Model:
    def __init__(self, shrink=0.0):
        self.shrink = shrink

    def fit(self, x, y):
        self.centre, self.level = x.mean(axis=0), y.mean()
        x = x - self.centre
        self.slopes = np.linalg.solve(x.T @ x + self.shrink * np.eye(x.shape[1]), x.T @ y)
        return self

    def predict(self, x):
        return self.level + (x - self.centre) @ self.slopes
