"""The simulators' keywords for each model's three sizes."""

SIZES = {
    "pibble": {
        "small": {"samples": 40, "taxa": 15},
        "medium": {"samples": 120, "taxa": 30},
        "large": {"samples": 400, "taxa": 80},
    },
    "orthus": {
        "small": {"samples": 40, "taxa": 10, "features": 5},
        "medium": {"samples": 100, "taxa": 25, "features": 15},
        "large": {"samples": 250, "taxa": 80, "features": 100},
    },
    "micore": {
        "small": {"samples": 60, "taxa": 8},
        "medium": {"samples": 150, "taxa": 20},
        "large": {"samples": 400, "taxa": 50},
    },
    "mediation": {
        "small": {"samples": 40, "taxa": 15},
        "medium": {"samples": 120, "taxa": 40},
        "large": {"samples": 500, "taxa": 120},
    },
    "bnr": {
        "small": {"samples": 60, "nodes": 12, "present": 5},
        "medium": {"samples": 200, "nodes": 25},
        "large": {"samples": 400, "nodes": 50, "present": 12},
    },
    "rgm": {
        "small": {"environments": 3, "samples": 60, "taxa": 12},
        "medium": {"environments": 5, "samples": 200, "taxa": 30},
        "large": {"environments": 8, "samples": 300, "taxa": 45, "sparsity_sd": 0.5},
    },
}
