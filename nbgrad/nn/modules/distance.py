"""Distances as modules."""

from __future__ import annotations

from .. import functional as F
from ._factory import layer

CosineSimilarity = layer(__name__, "CosineSimilarity", F.cosine_similarity)
PairwiseDistance = layer(__name__, "PairwiseDistance", F.pairwise_distance)
