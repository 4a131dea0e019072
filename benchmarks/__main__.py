"""Run the named benchmarks, or all of them."""

import sys
import warnings

from benchmarks import (
    accuracy,
    approximate,
    estimators,
    exact,
    footprint,
    inference,
    learning,
    numbers,
    sequences,
    structure,
    structured,
)
from benchmarks.harness import DATA

JOBS = {
    "counting": learning.counting,
    "em": learning.em_with_blanks,
    "latent": learning.latent_classes,
    "gaussian": numbers.fitting,
    "mixtures": numbers.mixtures,
    "conditioning": numbers.conditioning,
    "structured": structured.many_parents,
    "baum-welch": sequences.baum_welch,
    "viterbi": sequences.viterbi,
    "posteriors": sequences.smoothing,
    "kalman": sequences.kalman,
    "search": structure.searching,
    "trees": structure.trees_and_pc,
    "wide": structure.large,
    "scores": structure.scores,
    "real": structure.real_tables,
    "gaussian-bayes": estimators.gaussian_bayes,
    "categorical-bayes": estimators.categorical_bayes,
    "text-bayes": estimators.text_bayes,
    "predict": inference.predicting,
    "marginals": exact.all_marginals,
    "map": exact.most_likely,
    "large": exact.large_models,
    "uai": exact.competition,
    "propagation": approximate.propagation,
    "gibbs": approximate.gibbs,
    "weighting": approximate.weighting,
    "proofs": approximate.proofs,
    "uai-marginals": approximate.marginal_errors,
    "uai-best": approximate.best_states,
    "wide-grids": approximate.wide_grids,
    "ldpc": approximate.decoding,
    "sample": inference.sampling,
    "read": inference.reading,
    "startup": footprint.start_up,
    "memory": footprint.memory,
    "smoothing": accuracy.smoothing,
    "coverage": accuracy.coverage,
}

if not (DATA / "networks").is_dir():
    sys.exit("Set SEPSET_DATA to a folder with the bnlearn repository as networks/*.bif.gz.")
if set(sys.argv[1:]) - set(JOBS):
    sys.exit(f"The benchmarks are: {', '.join(JOBS)}")
warnings.simplefilter("ignore")
for name in sys.argv[1:] or JOBS:
    print(name)
    JOBS[name]()
