"""The expected response of new networks, for each posterior draw."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import sparse

from biomezoo.data.errors import InputError, listing
from biomezoo.data.graphs.networks import Networks, NetworksLike, as_networks, restricted_networks
from biomezoo.data.options import TableLike
from biomezoo.data.tables.align import rows_for
from biomezoo.data.tables.checked import as_metadata, source_of
from biomezoo.data.taxa.counts import as_counts
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.models.bnr.dataset import NetworkDataset
from biomezoo.models.bnr.definition import BNRModel


def expected_responses(
    fit: Fit[BNRModel],
    networks: NetworksLike | None,
    counts: TableLike | None,
    metadata: TableLike | None,
    generator: np.random.Generator,
) -> tuple[pd.Index, Float[np.ndarray, "sample chain draw"]]:
    """The samples' ids, and the draws."""
    dataset = fit.model.dataset
    new = _new_networks(dataset, networks, counts)
    if metadata is not None:
        design = dataset.design.at(rows_for(new.samples, as_metadata(metadata)))
    elif new is dataset.networks:
        design = dataset.design.matrix
    elif dataset.design.covariates.shape[1]:
        raise InputError(f"The fit uses {listing(dataset.design.covariates)}: give their metadata.")
    else:
        design = dataset.design.at(new.samples)

    # Both sets of networks on one list of columns, the fit's own first.
    old, size = dataset.networks, len(dataset.networks.nodes)
    old_codes = old.pairs @ [size, 1]
    new_codes = np.sort(old.nodes.get_indexer(new.nodes)[new.pairs], axis=1) @ [size, 1]
    used = pd.Index(old_codes[fit.model.columns])
    codes = used.append(pd.Index(np.union1d(old_codes, new_codes)).difference(used))
    before, after = (_on(codes, *x) for x in ((old_codes, old.weights), (new_codes, new.weights)))

    flat = {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in fit.draws.items()}
    effects = np.hstack([flat["edge_effects"], flat["main_effects"]])
    expected = design.to_numpy() @ flat["covariate_effects"].T + after[:, : len(used)] @ effects.T

    # The covariates' effects already hold whatever the unused columns did in the fitted samples.
    fitted_design = dataset.design.matrix.to_numpy()
    absorbed = np.linalg.pinv(fitted_design) @ before[:, len(used) :]
    novel = after[:, len(used) :].toarray() - design.to_numpy() @ absorbed
    largest = max(abs(before).max(), abs(after).max())
    for column in np.flatnonzero(np.abs(novel).max(axis=0) > 1e-9 * largest):
        ends = old.nodes[list(divmod(codes[len(used) + column], size))]
        expected += np.outer(novel[:, column], _effect_from_prior(fit.model, flat, ends, generator))
    return new.samples.index, expected.reshape(-1, *fit.draws["noise_sd"].shape)


def _new_networks(
    dataset: NetworkDataset, networks: NetworksLike | None, counts: TableLike | None
) -> Networks:
    nodes = dataset.networks.nodes
    if counts is None:
        new = dataset.networks if networks is None else as_networks(networks)
        if len(unknown := new.nodes.difference(nodes)):
            raise InputError(
                f"{source_of(new.samples)}: the fit has no node {listing(unknown)}. Remove their "
                "edges."
            )
        return new
    if networks is not None or dataset.meta_network is None:
        raise InputError("counts= takes the place of networks, for a fit made from counts.")
    table = as_counts(counts)
    table = table if table.columns.isin(nodes).any() else table.T
    if len(absent := nodes.difference(table.columns)):
        raise InputError(f"{source_of(table)}: has no counts for {listing(absent)}. Add them.")
    return restricted_networks(table[nodes], dataset.meta_network)


def _on(codes: pd.Index, own_codes: np.ndarray, weights: sparse.csc_array) -> sparse.csc_array:
    nonzeros = weights.tocoo()
    places = nonzeros.row, codes.get_indexer(own_codes)[nonzeros.col]
    return sparse.csc_array((nonzeros.data, places), shape=(weights.shape[0], len(codes)))


def _effect_from_prior(
    model: BNRModel, draws: Draws, ends: pd.Index, generator: np.random.Generator
) -> np.ndarray:
    """The effect of a weight that never varied: what its nodes imply, and the edges' spread."""
    count, is_value = len(draws["noise_sd"]), ends[0] == ends[1]
    if is_value and not (model.main_effects == "tied" and model.coords["valued_node"]):
        return _free_main_effect(draws["main_effects"], ends[0], generator)
    first, second = pd.Index(model.coords["node"]).get_indexer(ends)
    effect = generator.laplace(0, draws["edge_spread"], count)
    if min(first, second) >= 0:
        latents = draws["latents"]
        effect += np.sum(latents[:, first] * latents[:, second] * draws["signs"], axis=1)
    unit = model.units.node_values if is_value else model.units.edges
    return effect * model.units.response / unit


def _free_main_effect(mains: np.ndarray, node: str, generator: np.random.Generator) -> np.ndarray:
    """Another node's main effect in the same draw, which has the same prior, with either sign."""
    if not mains.shape[1]:
        raise InputError(
            f"Node {node!r} has a value in the new networks, but no node's value varied in the "
            "fit, so its effect is unknown. Remove the values."
        )
    borrowed = mains[np.arange(len(mains)), generator.integers(mains.shape[1], size=len(mains))]
    return borrowed * generator.choice([-1, 1], len(mains))
