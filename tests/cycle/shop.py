"""A made-up shop whose file grows by a month at a time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.harness import Project, run_cli

COLUMNS = {
    "order": {"role": "id"},
    "day": {"role": "time", "type": "datetime"},
    "price": {},
    "aisle": {"type": "category"},
    "sales": {"role": "target"},
}
CANDIDATES = [{"name": "line", "model": "ridge"}]
RIVALS = {"compare": [{"name": "live", "frozen": "previous"}], "bootstrap": {"resamples": 200}}
GATED = RIVALS | {"require": ["mae < 1.1 * compare.live.mae"]}


def month(number, noise=1.0, price=0.0, each_day=8):
    """From 0, which is January 2024."""
    start = pd.Period("2024-01") + number
    days = pd.date_range(start.start_time, periods=start.days_in_month).repeat(each_day)
    generator, n = np.random.default_rng(number), len(days)
    prices, aisles = generator.normal(10 + price, 2, n).round(3), generator.choice(["food", "toys"], n)
    sales = 60 - 2 * prices + 5 * (aisles == "toys") + noise * generator.normal(size=n)
    values = [10_000 * number + np.arange(n), days.strftime("%Y-%m-%d"), prices, aisles, sales.round(3)]
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))


@dataclass
class Shop(Project):
    @classmethod
    def opened(cls, root, months=4, **sections):
        root.mkdir(exist_ok=True)
        shop, data = cls(root), {"path": "rows.csv", "test_last": "1mo"}
        shop.append(*map(month, range(months)))
        return shop.write(
            **{"columns": COLUMNS, "data": data, "candidates": CANDIDATES, "test": RIVALS} | sections
        )

    @property
    def file(self):
        return self.root / "rows.csv"

    def append(self, *frames):
        pd.concat(frames).to_csv(self.file, mode="a", header=not self.file.exists(), index=False)

    def save(self, frame, name="new.csv"):
        frame.to_csv(self.root / name, index=False)
        return self.root / name

    def monitor(self, data=None, model=None):
        model, data = model or self.protocol, data or self.file
        return run_cli("monitor", model, data, "--runs", self.root / "runs", "--json")
