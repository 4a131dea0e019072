"""Hidden Markov models and the Kalman smoother."""

import numpy as np
import pandas as pd

import sepset as ss
from benchmarks.harness import agree, peer, show, timed

SYMBOLS, COLUMNS = 20, ["a", "b", "c", "d"]
WORKLOADS = [
    # Sequences, steps, states, and whether the emissions are Gaussian.
    (1000, 1000, 8, False),
    (1000, 1000, 64, False),
    (1000, 1000, 8, True),
    (1, 1_000_000, 8, False),
    (100_000, 10, 8, False),
    (1000, 1000, 2, False),
    (100, 200, 500, False),
    (1, 1000, 8, False),
]


class Workload:
    def __init__(self, count, steps, states, gaussian):
        random = np.random.default_rng(0)
        self.title = f"{count:,} x {steps:,}, {states} states{', Gaussian' * gaussian}"
        self.gaussian, self.shape = gaussian, (count, steps)
        self.start = random.dirichlet(np.ones(states))
        self.moves = (random.dirichlet(np.ones(states), states) + np.eye(states)) / 2
        self.table = random.dirichlet(np.ones(SYMBOLS), states)
        self.means, self.variances = random.normal(size=(states, 4)) * 2, np.ones((states, 4))
        self.frame = pd.DataFrame(
            ss.sample(self.model(), steps, seed=0, sequences=count).drop("x").to_dict()
        )
        self.array = self.frame[COLUMNS if gaussian else ["y"]].to_numpy()
        self.lengths = [steps] * count

    def model(self):
        """A new one each time, so that nothing is remembered."""
        normal = ss.MultivariateGaussian(COLUMNS, self.means, self.variances, form="diagonal")
        emission = {"y": normal if self.gaussian else self.table}
        return ss.hmm(len(self.start), emission, start=self.start, transitions=self.moves)

    def hmmlearn(self, hmm, iterations=1):
        options = {
            "n_iter": iterations,
            "tol": -np.inf,
            "init_params": "",
            "implementation": "scaling",
        }
        if self.gaussian:
            model = hmm.GaussianHMM(len(self.start), min_covar=0, covars_prior=0, **options)
            model.means_, model.covars_ = self.means, self.variances
        else:
            model = hmm.CategoricalHMM(len(self.start), n_features=SYMBOLS, **options)
            model.emissionprob_ = self.table
        model.startprob_, model.transmat_ = self.start, self.moves
        return model

    def dynamax(self, library):
        """The seconds of one jitted E-step in float32, and its log-likelihood."""
        import jax

        shared = {"initial_probs": self.start, "transition_matrix": self.moves}
        if self.gaussian:
            model = library.DiagonalGaussianHMM(len(self.start), 4)
            shared |= {"emission_means": self.means, "emission_scale_diags": self.variances}
        else:
            model = library.CategoricalHMM(len(self.start), 1, SYMBOLS)
            shared |= {"emission_probs": self.table[:, None]}
        values, _ = model.initialize(
            jax.random.key(0), **{k: jax.numpy.asarray(v) for k, v in shared.items()}
        )
        data = jax.numpy.asarray(self.array.reshape(*self.shape, -1))
        size = min(25 if self.shape[1] > 10 else 1000, self.shape[0])
        step = jax.jit(
            lambda v, d: jax.lax.map(lambda one: model.e_step(v, one), d, batch_size=size)
        )
        seconds, (_, logs) = timed(lambda _: jax.block_until_ready(step(values, data)), 2)
        return seconds, float(np.asarray(logs, float).sum())


def baum_welch():
    """A whole fit of 10 steps from a pandas frame, which makes 11 passes, divided by 10."""
    hmm, dynamax = peer("hmmlearn.hmm"), peer("dynamax.hidden_markov_model")
    for job in (Workload(*each) for each in WORKLOADS):
        options = {"sequence": "sequence", "time": "time", "prior": 0, "tol": 0, "max_iter": 10}
        ours, fitted = timed(lambda _, j=job, o=options: ss.fit(j.model(), j.frame, **o), 3)
        peers = {}
        if hmm:
            seconds, model = timed(
                lambda _, j=job: j.hmmlearn(hmm, 2).fit(j.array, j.lengths), 1, False
            )
            agree(np.divide(model.monitor_.history, fitted.report.trace[:2]), 1, 1e-8)
            peers["hmmlearn"] = seconds / 2
        if dynamax:
            peers["dynamax"], total = job.dynamax(dynamax)
            agree(total / fitted.report.trace[0], 1, 1e-2)
        show(f"{job.title}: an iteration", ours / 10, **peers)


def _pomegranate(library, job):
    """The seconds for the best paths of a Gaussian workload, in float32, and those paths."""
    import torch
    from pomegranate.distributions import Normal

    def tensor(array):
        return torch.tensor(array, dtype=torch.float32)

    parts = zip(job.means, job.variances, strict=True)
    normals = [Normal(tensor(m), tensor(v), covariance_type="diag") for m, v in parts]
    model = library.DenseHMM(
        normals, tensor(job.moves), tensor(job.start), torch.ones(len(normals)) / len(normals)
    )
    data = tensor(job.array.reshape(*job.shape, -1))
    seconds, states = timed(lambda _: model.viterbi(data), 3)
    return seconds, states.numpy().ravel()


def viterbi():
    hmm, pomegranate = peer("hmmlearn.hmm"), peer("pomegranate.hmm")
    for job in (Workload(*each) for each in WORKLOADS):
        keys, models = {"sequence": "sequence", "time": "time"}, [job.model() for _ in range(6)]
        ours, path = timed(lambda i, j=job, m=models, k=keys: ss.decode(m[i], j.frame, **k), 5)
        peers = {}
        if hmm:
            model = job.hmmlearn(hmm)
            peers["hmmlearn"], (score, states) = timed(
                lambda _, j=job, m=model: m.decode(j.array, j.lengths),
                1 if ours > 0.1 else 3,
                ours < 0.1,
            )
            agree(path["log_score"][:: job.shape[1]].sum() / score, 1, 1e-9)
            agree((path["x"] == states).mean(), 1, 0.01)  # Paths may tie.
        if pomegranate and job.gaussian:
            peers["pomegranate"], states = _pomegranate(pomegranate, job)
            agree((path["x"] == states).mean(), 1, 0.01)
        show(job.title, ours, **peers)


def smoothing():
    hmm = peer("hmmlearn.hmm")
    for job in (Workload(*WORKLOADS[index]) for index in (0, 3, 7)):
        model = job.model()
        ours, found = timed(
            lambda _, j=job, m=model: ss.smooth(m, j.frame, "x", sequence="sequence"), 5
        )
        peers = {}
        if hmm:
            theirs = job.hmmlearn(hmm)
            peers["hmmlearn"], table = timed(
                lambda _, j=job, m=theirs: m.predict_proba(j.array, j.lengths), 3
            )
            agree(found["x=0"], table[:, 0], 1e-9)
        show(job.title, ours, **peers)


def kalman():
    smoother = peer("statsmodels.tsa.statespace.kalman_smoother")
    random = np.random.default_rng(0)
    for steps, size, shown, blanks in [
        (100_000, 1, 1, 0), (100_000, 4, 2, 0), (100_000, 4, 2, 0.2), (10_000, 20, 10, 0),
        (10_000, 20, 10, 0.2), (1000, 4, 2, 0),
    ]:  # fmt: skip
        matrices = {
            "transition": 0.9 * np.linalg.qr(random.normal(size=(size, size)))[0],
            "transition_noise": np.eye(size) + 0.3,
            "emission": random.normal(size=(shown, size)),
            "emission_noise": np.eye(shown) + 0.2,
            "start_mean": np.zeros(size),
            "start_covariance": np.eye(size),
        }
        models = [ss.linear_system(size, shown, **matrices) for _ in range(4)]
        hidden, outputs = list(models[0].variables[:size]), [f"y{i}" for i in range(shown)]
        array = ss.sample(models[0], steps, seed=0).select(outputs).to_numpy().copy(order="C")
        array[random.random(array.shape) < blanks] = np.nan
        frame = pd.DataFrame(array, columns=outputs)
        ours, found = timed(lambda i, m=models, f=frame, h=hidden: ss.smooth(m[i], f, h), 3)
        peers = {}
        if smoother:
            peers["statsmodels"], theirs = timed(
                lambda _, a=array, m=matrices: _smoothed(smoother, a, m), 3
            )
            agree(found[hidden].to_numpy(), theirs.smoothed_state.T, 1e-6)
            agree(found["x0 sd"] ** 2, theirs.smoothed_state_cov[0, 0], 1e-6)
        show(f"{steps:,} steps, {size} hidden, {shown} shown, {blanks:.0%} blank", ours, **peers)


def _smoothed(library, array, matrices):
    size = len(matrices["start_mean"])
    model = library.KalmanSmoother(array.shape[1], size, size)
    model.bind(array)
    model["design"], model["obs_cov"] = matrices["emission"], matrices["emission_noise"]
    model["transition"], model["state_cov"] = matrices["transition"], matrices["transition_noise"]
    model["selection"] = np.eye(size)
    model.initialize_known(matrices["start_mean"], matrices["start_covariance"])
    return model.smooth(smoother_output=library.SMOOTHER_STATE | library.SMOOTHER_STATE_COV)
