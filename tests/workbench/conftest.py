import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table(project):
    """A study without candidates, of 200 rows in which y is 3x² + z + noise."""
    x, z, noise = np.random.default_rng(0).normal(size=(3, 200))
    pd.DataFrame({"y": 3 * x**2 + z + noise, "x": x, "z": z}).to_csv(project.root / "rows.csv", index=False)
    columns = {"y": {"role": "target"}, "x": {}, "z": {}}
    return project.write(columns=columns, data={"source": "file", "path": "rows.csv"})
