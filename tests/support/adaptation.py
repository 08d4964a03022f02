"""Changing a simulated flight's light, and counting what is found in it."""

import json

import numpy as np


def relit(flight, level=0.4, tilt=0.3, lines=slice(None)):
    """The flight's counts, with these lines in a light of another level and colour."""
    light, counts = (
        level * np.linspace(1 + tilt, 1 - tilt, flight.dark.shape[1]),
        flight.counts.copy(),
    )
    counts[lines] = (flight.dark + (counts[lines] - flight.dark) * light).round()
    return counts


def found_and_false(flight, flagged, lines=slice(None)):
    """The share of the targets in these lines that are flagged, and of the other pixels."""
    truth = np.zeros(flagged.shape, bool)
    truth[tuple(flight.targets[flight.targets[:, 0] < len(truth)].T)] = True
    truth, flagged = truth[lines], flagged[lines]
    return flagged[truth].mean(), flagged[~truth.any(-1)].mean()


def records(folder):
    return list(map(json.loads, (folder / "adaptation.jsonl").read_text().splitlines()))
