import numpy as np
import pandas as pd

import deliverycli


def test_parts_with_equal_encodings_load_and_share_one(project):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(generator.random((400, 3)), columns=["a", "b", "y"])
    rows["y"] = 2 * rows.a + 2 * (rows.b > 0.5) + generator.normal(0, 0.05, 400)
    rows.to_csv(project.root / "rows.csv", index=False)
    parts = [
        {"name": "line", "model": "ridge"},
        {"name": "steps", "model": "forest", "max_depth": 2, "features_per_split": 2},
    ]
    project.write(
        columns={"a": {}, "b": {}, "y": {"role": "target"}},
        data={"path": "rows.csv"},
        candidates=[*parts, {"name": "both", "model": "blend", "of": ["line", "steps"]}],
    )
    assert project.freeze()["selection"]["selected"] == "both"
    first, second = deliverycli.load(project.folder / "freeze").model.model.parts
    assert first.encoding is second.encoding
