"""Marking a folder of results as a BIDS derivative."""

from pathlib import Path

from striate.protocols.files import software_versions, write_json


def describe_dataset(folder: Path, name: str) -> None:
    generator = {"Name": "striate", "Version": software_versions()["striate"]}
    description = {"Name": name, "BIDSVersion": "1.11.0", "DatasetType": "derivative"}
    write_json(folder / "dataset_description.json", description | {"GeneratedBy": [generator]})
