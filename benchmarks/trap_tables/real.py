"""The real files, as they were found, and the target of each."""

from pathlib import Path

TARGETS = {
    "AirQualityUCI.csv": "CO(GT)",
    "AirQualityUCI.xlsx": "CO(GT)",
    "AmesHousing.csv": "SalePrice",
    "avocado.csv.gz": "AveragePrice",
    "beijing_pm25.csv.gz": "pm",
    "bigmart.csv": "Item_Outlet_Sales",
    "cardekho.csv": "selling_price",
    "datacar.csv.gz": "claimcst0",
    "deliveries.csv": "time_to_delivery",
    "flights.xlsx": "Price",
    "guns.csv": "violent",
    "hour.csv": "cnt",
    "kc_house_data.csv": "price",
    "m4_hourly.csv.gz": "value",
    "nist/Longley.dat": "y",
    "nist/Norris.dat": "y",
    "parkinsons_updrs.data": "total_UPDRS",
    "quikr.csv": "Price",
    "rossmann.csv.gz": "sales",
    "scms.csv.gz": "Freight Cost (USD)",
    "seattle_energy.csv.gz": "SiteEnergyUse(kBtu)",
    "taxis.csv": "minutes(dropoff - pickup)",
    "winequality-white.csv": "quality",
    "yield_df.csv.gz": "yield",
}


def real_files(folder: Path) -> dict[Path, str]:
    numeric = dict.fromkeys(sorted((folder / "accuracy").glob("*.csv.gz")), "y")
    return {folder / name: target for name, target in TARGETS.items()} | numeric
