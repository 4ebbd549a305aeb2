"""The real files, as they were found, and the target of each."""

from pathlib import Path

TARGETS = {
    "AirQualityUCI.csv": "CO(GT)",
    "AirQualityUCI.xlsx": "CO(GT)",
    "AmesHousing.csv": "SalePrice",
    "bigmart.csv": "Item_Outlet_Sales",
    "cardekho.csv": "selling_price",
    "deliveries.csv": "time_to_delivery",
    "flights.xlsx": "Price",
    "guns.csv": "violent",
    "hour.csv": "cnt",
    "kc_house_data.csv": "price",
    "parkinsons_updrs.data": "total_UPDRS",
    "quikr.csv": "Price",
    "taxis.csv": "fare",
    "winequality-white.csv": "quality",
}


def real_files(folder: Path) -> dict[Path, str]:
    numeric = dict.fromkeys(sorted((folder / "accuracy").glob("*.csv.gz")), "y")
    return {folder / name: target for name, target in TARGETS.items()} | numeric
