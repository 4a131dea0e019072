"""Probabilistic graphical models: build one, learn it from real data, ask it questions."""

from sepset.core.bins import Bins
from sepset.core.diagnostics import Diagnostics
from sepset.core.errors import (
    DataError,
    Error,
    FormatError,
    ImpossibleEvidence,
    ModelError,
    NoExactMethod,
    TooLarge,
)
from sepset.core.factor import Factor
from sepset.core.numeric import NumericDistribution
from sepset.core.results import Assignment, Distribution, Marginals
from sepset.core.states import BLANK
from sepset.data.tables import read_table
from sepset.formats import read, write
from sepset.formats.uai_evidence import read_evidence, read_query, write_evidence, write_query
from sepset.formats.uai_results import read_result, write_result
from sepset.graphs.comparison import compare
from sepset.graphs.equivalence import cpdag, i_equivalent
from sepset.graphs.exchange import from_networkx, to_networkx
from sepset.graphs.graph import Graph
from sepset.graphs.i_maps import is_i_map, minimal_i_map
from sepset.graphs.independencies import independencies
from sepset.graphs.records import Independence
from sepset.graphs.separation import markov_blanket, separated
from sepset.graphs.triangulation import moral_graph, triangulate
from sepset.inference.approximate.chooser import Approximate
from sepset.inference.assignments import k_best, max_marginals
from sepset.inference.beliefs import Beliefs
from sepset.inference.conversion import to_bayesian, to_markov
from sepset.inference.evidence import Likelihood, Marginal
from sepset.inference.information import entropy, kl_divergence, mutual_information
from sepset.inference.methods import Exact
from sepset.inference.optimisation.methods import (
    AlphaExpansion,
    Annealing,
    BranchAndBound,
    DualDecomposition,
    GraphCut,
    LocalSearch,
    Matching,
)
from sepset.inference.propagation.belief_propagation import BeliefPropagation
from sepset.inference.propagation.bounds import MiniBuckets
from sepset.inference.propagation.mean_field import MeanField
from sepset.inference.rows import decode, impute, log_likelihood, predict
from sepset.inference.samples import sample
from sepset.inference.sampling.annealing import AnnealedImportance
from sepset.inference.sampling.gibbs import Gibbs
from sepset.inference.sampling.importance import ImportanceSampling
from sepset.inference.sampling.metropolis import MetropolisHastings
from sepset.inference.sampling.weighting import LikelihoodWeighting, Rejection
from sepset.inference.temporal.factored import Factored
from sepset.inference.temporal.markov_chains import is_regular, stationary
from sepset.inference.temporal.particles import Particles
from sepset.inference.temporal.verbs import filter, forecast, sample_paths, smooth
from sepset.learning.parameters.fit import fit
from sepset.learning.parameters.steps import em_steps
from sepset.learning.parameters.update import update
from sepset.learning.selection.dirichlet_process import dirichlet_mixture
from sepset.learning.selection.splits import split
from sepset.learning.selection.state_counts import choose_states
from sepset.learning.selection.tuning import learning_curve, tune, validation_curve
from sepset.learning.selection.validation import validate
from sepset.learning.structure.bootstrap import bootstrap
from sepset.learning.structure.learn import learn
from sepset.learning.structure.methods import PC, TAN, HillClimb, OrderSearch
from sepset.learning.structure.scoring import score
from sepset.models.builders import (
    ising_grid,
    matching_network,
    metric_grid,
    pairwise_network,
    potts_grid,
)
from sepset.models.cpds.contexts import Rules, Tree
from sepset.models.cpds.custom import Custom
from sepset.models.cpds.deterministic import Deterministic, Multiplexer
from sepset.models.cpds.gaussian import Gaussian, MultivariateGaussian
from sepset.models.cpds.mixture import Mixture
from sepset.models.cpds.noise import Noise
from sepset.models.cpds.noisy import NoisyAnd, NoisyMax, NoisyOr
from sepset.models.cpds.poisson import Poisson
from sepset.models.cpds.protocol import CPD
from sepset.models.cpds.softmax import Logistic, Softmax
from sepset.models.dynamic import DynamicNetwork
from sepset.models.markov import MarkovNetwork
from sepset.models.network import BayesianNetwork
from sepset.models.sequence_builders import hmm, linear_system, markov_chain
from sepset.models.table import Table
from sepset.models.training import BDe, Conjugate, Report
from sepset.plans import Plan, plan
from sepset.questions import log_evidence, log_partition, marginals, most_likely, query
from sepset.tracker import Tracker

__version__ = "0.1.0"

__all__ = [
    "BLANK",
    "CPD",
    "PC",
    "TAN",
    "AlphaExpansion",
    "AnnealedImportance",
    "Annealing",
    "Approximate",
    "Assignment",
    "BDe",
    "BayesianNetwork",
    "BeliefPropagation",
    "Beliefs",
    "Bins",
    "BranchAndBound",
    "Conjugate",
    "Custom",
    "DataError",
    "Deterministic",
    "Diagnostics",
    "Distribution",
    "DualDecomposition",
    "DynamicNetwork",
    "Error",
    "Exact",
    "Factor",
    "Factored",
    "FormatError",
    "Gaussian",
    "Gibbs",
    "Graph",
    "GraphCut",
    "HillClimb",
    "ImportanceSampling",
    "ImpossibleEvidence",
    "Independence",
    "Likelihood",
    "LikelihoodWeighting",
    "LocalSearch",
    "Logistic",
    "Marginal",
    "Marginals",
    "MarkovNetwork",
    "Matching",
    "MeanField",
    "MetropolisHastings",
    "MiniBuckets",
    "Mixture",
    "ModelError",
    "Multiplexer",
    "MultivariateGaussian",
    "NoExactMethod",
    "Noise",
    "NoisyAnd",
    "NoisyMax",
    "NoisyOr",
    "NumericDistribution",
    "OrderSearch",
    "Particles",
    "Plan",
    "Poisson",
    "Rejection",
    "Report",
    "Rules",
    "Softmax",
    "Table",
    "TooLarge",
    "Tracker",
    "Tree",
    "bootstrap",
    "choose_states",
    "compare",
    "cpdag",
    "decode",
    "dirichlet_mixture",
    "em_steps",
    "entropy",
    "filter",
    "fit",
    "forecast",
    "from_networkx",
    "hmm",
    "i_equivalent",
    "impute",
    "independencies",
    "is_i_map",
    "is_regular",
    "ising_grid",
    "k_best",
    "kl_divergence",
    "learn",
    "learning_curve",
    "linear_system",
    "log_evidence",
    "log_likelihood",
    "log_partition",
    "marginals",
    "markov_blanket",
    "markov_chain",
    "matching_network",
    "max_marginals",
    "metric_grid",
    "minimal_i_map",
    "moral_graph",
    "most_likely",
    "mutual_information",
    "pairwise_network",
    "plan",
    "potts_grid",
    "predict",
    "query",
    "read",
    "read_evidence",
    "read_query",
    "read_result",
    "read_table",
    "sample",
    "sample_paths",
    "score",
    "separated",
    "smooth",
    "split",
    "stationary",
    "to_bayesian",
    "to_markov",
    "to_networkx",
    "triangulate",
    "tune",
    "update",
    "validate",
    "validation_curve",
    "write",
    "write_evidence",
    "write_query",
    "write_result",
]
