"""Gaussians whose mean is linear in the numeric parents, one for each state of the discrete ones.

For each configuration the values are a row for each of the variable's numbers, which is an
intercept and the slopes, and then the covariance. The statistics are a record of `core.moments`
over the numeric parents and the variable's own numbers.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, Floats, Ints
from sepset.core.errors import ModelError, listing
from sepset.core.graphs import names_in
from sepset.core.machine import require_memory
from sepset.core.moments import record_size
from sepset.core.pointers import addresses_of
from sepset.core.text import MOST_ROWS
from sepset.models.cpds import gaussian_algebra as algebra
from sepset.models.cpds import gaussian_rows as passes
from sepset.models.cpds.density import Density
from sepset.models.cpds.gaussian_algebra import INTERCEPT, SLOPES, VARIANCE, Shape
from sepset.models.cpds.protocol import Cases
from sepset.models.family import in_order

_UNLIKELY, _DIFFERING = 0.002, 0.1
_FORMS = ("full", "diagonal", "tied")


class Gaussian(Density):
    """Normal, with the mean `mean + sum(slope * parent)`.

    Each argument is one number, or a mapping from the discrete parents' states to numbers.

    variance, sd: give one. Zero makes the variable a function of its parents.
    slopes: by numeric parent.
    form: "tied" learns one variance for all states of the discrete parents.
    """

    kind = "gaussian"
    linear = True
    learned: ClassVar[tuple[str, ...]] = ("mean", "variance", "sd", "slopes")

    def __init__(
        self,
        mean: Any = None,
        variance: Any = None,
        slopes: Mapping[str, Any] | None = None,
        *,
        sd: Any = None,
        form: str | None = None,
    ) -> None:
        super().__init__(mean=mean, variance=variance, slopes=slopes, sd=sd, form=_checked(form))

    def read(self) -> None:
        inputs, given = self.family.numeric_parents, self._given
        self._measure(1)
        if not given.keys() & set(self.learned):
            return
        if ("variance" in given) == ("sd" in given):
            raise ModelError(f"Give {self.title} one of variance= and sd=, or no numbers at all.")
        slopes = given.get("slopes", {})
        if not isinstance(slopes, Mapping) or slopes.keys() != set(inputs):
            raise ModelError(
                f"In {self.title}, slopes= must map each numeric parent "
                f"({listing(inputs) or 'it has none'}) to its slope, not be {slopes!r:.80}."
            )
        name = "sd" if "sd" in given else "variance"
        spread = self.family.by_state(given[name], name)
        most = 1e150 if name == "sd" else 1e300
        if not 0 <= spread.min() <= spread.max() < most:
            raise ModelError(f"In {self.title}, the {name} must be from 0 to {most:g}.")
        columns = [self.family.by_state(given.get("mean", 0), "mean")]
        columns += [self.family.by_state(slopes[v], f"the slope on {v!r}") for v in inputs]
        self._set(np.column_stack([*columns, spread**2 if name == "sd" else spread]))

    def _measure(self, outputs: int) -> None:
        inputs, form = len(self.family.numeric_parents), self._given.get("form")
        self.diagonal = form == "diagonal" and not inputs
        self._shape = Shape(inputs, outputs, self.diagonal, form == "tied")
        count, covariance = self.configuration_count, outputs * (1 if self.diagonal else outputs)
        self.size = count * (outputs * (1 + inputs) + covariance)
        self.statistics_size = count * record_size(inputs + outputs, self.diagonal)
        require_memory(
            200.0 * self.statistics_size, f"The CPD of {self.name!r}", "Give it fewer parents."
        )

    def _split(self) -> tuple[Floats, Floats]:
        """By configuration, the (output, 1 + input) coefficients and the covariance."""
        inputs, outputs = self._shape[:2]
        parts, cut = self.parts, outputs * (1 + inputs)
        square = (outputs,) if self.diagonal else (outputs, outputs)
        return parts[:, :cut].reshape(-1, outputs, 1 + inputs), parts[:, cut:].reshape(-1, *square)

    def written(self) -> dict[str, Any]:
        mean, *slopes, variance = map(self.family.labelled, self.parts.T)
        by_parent = dict(zip(self.family.numeric_parents, slopes, strict=True))
        found = {"mean": mean, "variance": variance, "slopes": by_parent or None}
        return type(self)(**found, form=self._given.get("form"))._given

    def __getattr__(self, name: str) -> Any:
        if name == "sd" and self.has_values and self._shape.outputs == 1:
            return self.family.labelled(np.sqrt(self.parts[:, -1]))
        return super().__getattr__(name)

    def equations(self) -> Floats:
        """(configuration, output, column): each number's regression on all those before it."""
        if "equations" not in self._memo:
            inputs, outputs = self._shape[:2]
            width = SLOPES + inputs + (0 if self.diagonal else outputs - 1)
            found = np.zeros((self.configuration_count, outputs, width))
            work = np.empty((2, outputs * (not self.diagonal), outputs))
            self._memo["valid"] = algebra.to_equations(
                self._shape, np.array(self.parts), work, found
            )
            self._memo["equations"] = found
        equations: Floats = self._memo["equations"]
        return equations

    def is_valid(self) -> bool:
        return bool(self.equations()[:, :, VARIANCE].min() > 0 and self._memo["valid"])

    def _located(self, cases: Cases) -> tuple[Ints, Ints, Array]:
        return addresses_of(cases.numbers), *cases.configurations(self.cards)

    def log_density(self, cases: Cases) -> Floats:
        self.add_log_density(cases, logs := np.zeros((cases.options, cases.rows)))
        return logs

    def add_log_density(self, cases: Cases, logs: Floats) -> None:
        equations = self.equations()
        work = np.empty(
            (len(cases.numbers) + 1) * passes.STRIDE + len(equations) * (1 + equations.shape[1])
        )
        passes.log_density(self._shape, equations, *self._located(cases), work, logs)

    def statistics(self, cases: Cases, weights: Floats) -> Floats:
        records, width = np.zeros(self.statistics_size), len(cases.numbers)
        work = np.empty((2 * width + 2) * passes.STRIDE + 2 * record_size(width, self.diagonal))
        passes.accumulate(self._shape, *self._located(cases), cases.rows, weights, work, records)
        return records

    def combine(self, first: Floats, second: Floats) -> Floats:
        total = first.copy()
        passes.combine(self._shape, np.array(second), total)
        return total

    def _records(self, statistics: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the weights, the means and the scatters' diagonals."""
        width, records = sum(self._shape[:2]), statistics.reshape(self.configuration_count, -1)
        step = 1 if self.diagonal else width + 1
        return records[:, 0], records[:, 1 : 1 + width], records[:, 1 + width :: step]

    def scaled(self, statistics: Floats, share: float) -> Floats:
        scaled = statistics * share
        self._records(scaled)[1][:] = self._records(statistics)[1]
        return scaled

    def _scales(self, statistics: Floats) -> Floats:
        """Each number's overall mean, and its usual variance within a configuration."""
        scales = np.empty((2, sum(self._shape[:2])))
        algebra.scales(self._shape, np.array(statistics), scales)
        return scales

    def estimate(self, statistics: Floats) -> Floats:
        values, width = np.zeros(self.size), sum(self._shape[:2])
        work = np.empty((2, 0 if self.diagonal else width, width))
        algebra.estimate(self._shape, np.array(statistics), np.empty((2, width)), work, values)
        return values

    def score(self, statistics: Floats) -> float:
        return algebra.score(self._shape, self.equations(), np.array(statistics))

    def imagine(
        self, statistics: Floats, rows: float | None, like: Density | None = None
    ) -> Floats:
        imagined, (inputs, outputs) = np.zeros(self.statistics_size), self._shape[:2]
        # Rows around a configuration's own mean keep a few real ones from fitting too well. They
        # fade so fast that plenty of data gives maximum likelihood.
        needed = 1 + (1 if self.diagonal else inputs + outputs)
        weights, means, spreads = self._records(imagined)
        seen, own_means, own_spreads = self._records(statistics)
        if rows is None and min(seen.tolist()) > 80 * needed and own_spreads.all():
            return imagined
        (centre, variances), differing = self._scales(statistics), np.zeros_like(spreads)
        if rows is None:
            weights[:] = needed * np.exp(-np.minimum(seen / (2 * needed), 100))
            means[:] = np.where(seen[:, None] > 0, own_means, centre)
            # Rounding brings equal values about, so they do not rule out a row that differs.
            equal = (own_spreads <= algebra.FLOOR**2 * own_spreads.sum(axis=0)) & (
                own_spreads.sum(axis=0) > 0
            )
            differing[:, inputs:] = (equal * variances * _DIFFERING * (not self._shape.tied))[
                :, inputs:
            ]
            variances = variances * self._sharpness(statistics, variances[inputs:])
        else:
            between = seen @ (own_means - centre) ** 2 + own_spreads.sum(axis=0)
            variances = np.maximum(variances, between / (seen.sum() or 1))
            weights[:], means[:] = rows, centre
        spreads[:] = np.maximum(weights[:, None] * variances, differing)
        if isinstance(like, Gaussian):
            self._draw_from(like, imagined, variances[:inputs])
        return imagined

    def _sharpness(self, statistics: Floats, usual: Floats) -> Floats:
        """The largest share of the usual variance that each configuration's noise could well be.

        An exact fit is weaker evidence than a close one, since rounding brings it about.
        """
        seen, (inputs, outputs) = self.support(statistics)[:, None], self._shape[:2]
        spent = 1 + (0 if self.diagonal else inputs + np.arange(outputs))
        if self._shape.tied:
            seen, spent = (
                seen.sum(keepdims=True),
                spent + (int(np.count_nonzero(seen)) - 1) * (1 + inputs),
            )
        freedom = np.maximum(seen - spent, 0.1)
        noise = self.at(self.estimate(statistics)).equations()[:, :, VARIANCE] / usual
        lucky = freedom * _UNLIKELY ** (2 / freedom) / 1.5  # About that quantile of a chi-square.
        equal = np.exp(-np.minimum(freedom**2 / 2, 40))
        shares: Floats = np.where(
            noise > 10 * algebra.FLOOR, noise * np.maximum(seen, 1) / lucky, equal
        ).clip(0, 1)
        return shares

    def _draw_from(self, like: Gaussian, imagined: Floats, variances: Floats) -> None:
        """Make the imaginary rows' own numbers follow `like`, given their parents."""
        inputs, outputs = self._shape[:2]
        (coefficients, noise), (weights, means, _) = like._split(), self._records(imagined)
        slopes = coefficients[:, :, 1:]
        means[:, inputs:] = coefficients[:, :, 0] + slopes @ means[0, :inputs]
        if not self.diagonal:
            effects = np.concatenate([np.tile(np.eye(inputs), (len(slopes), 1, 1)), slopes], axis=1)
            scatter = (effects * variances) @ effects.transpose(0, 2, 1)
            scatter[:, inputs:, inputs:] += noise
            noise = np.tril(scatter).reshape(len(slopes), -1)
        imagined.reshape(len(slopes), -1)[:, 1 + inputs + outputs :] = weights[:, None] * noise

    def units(self, statistics: Floats) -> Floats:
        inputs, outputs = self._shape[:2]
        noise = self._split()[1].reshape(self.configuration_count, -1)
        sd = np.sqrt(noise[:, :: 1 if self.diagonal else outputs + 1]) + 1e-150
        centre, variances = self._scales(statistics)[:, :inputs]
        per_input = 1 / np.sqrt(variances)
        coefficients = sd[:, :, None] * np.append(1 + np.abs(centre) @ per_input, per_input)
        spread = sd**2 if self.diagonal else sd[:, :, None] * sd[:, None]
        return np.hstack([each.reshape(len(sd), -1) for each in (coefficients, spread)]).reshape(-1)

    def free_parameters(self) -> int:
        inputs, outputs, diagonal, tied = self._shape
        covariance = outputs if diagonal else outputs * (outputs + 1) // 2
        count = self.configuration_count
        return count * outputs * (1 + inputs) + covariance * (1 if tied else count)

    def notes(self, statistics: Floats) -> Iterator[str]:
        usual = np.empty((2, sum(self._shape[:2])))
        floored, idle = algebra.oddities(self._shape, self.equations(), np.array(statistics), usual)
        if floored:
            yield (
                f"{self.name!r} has no variance left, in some or all states of its parents. It was "
                "given a tiny one, which makes the log-likelihood huge."
            )
        if idle >= 0 and not floored:
            names = repr(self.family.numeric_parents[idle])
            yield (
                f"{self.name!r} has a slope of 0 on {names}, which is constant or follows from the "
                "other parents."
            )

    def draw(self, cases: Cases, random: np.random.Generator) -> Sequence[Array]:
        numbers, places = list(cases.numbers), cases.places(self.cards)[0]
        for output, equation in enumerate(self.equations().transpose(1, 2, 0)):
            drawn = np.sqrt(equation[VARIANCE])[places] * random.standard_normal(cases.rows)
            drawn += equation[INTERCEPT][places]
            for slope, column in zip(
                equation[SLOPES:], numbers[: self._shape.inputs + output], strict=False
            ):
                drawn += slope[places] * column
            numbers.append(drawn)
        return numbers[self._shape.inputs :]

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        inputs = self.family.numeric_parents
        names = ["intercept" if inputs else "mean", *(f"x {name}" for name in inputs), "variance"]
        names[0] = f"{self.name}: {names[0]}"
        return self.family.text(dict(zip(names, self.parts.T, strict=True)), most_rows)


class MultivariateGaussian(Gaussian):
    """A leaf that is several numbers, jointly normal given the discrete parents.

    columns: the numbers' names, by which data, evidence and questions refer to them. "{}" in a name
        stands for the variable's, which tied variables need. A count n is short for "{}_0" and on.
    mean, covariance: one for all, or a mapping from the parents' states.
    form: "full"; "diagonal", for which the covariance is a list of variances; or "tied", which
        learns one full covariance for all the parents' states.
    """

    kind = "multivariate-gaussian"
    takes_numbers = False
    learned = ("mean", "covariance")

    def __init__(
        self,
        columns: Sequence[str] | int,
        mean: Any = None,
        covariance: Any = None,
        *,
        form: str | None = None,
    ) -> None:
        if isinstance(columns, int):
            columns = [f"{{}}_{index}" for index in range(options.whole(columns, "columns", 1))]
        names = list(names_in(columns, "The columns"))
        if not names:
            raise ModelError("A MultivariateGaussian needs at least one column.")
        mean, covariance = (
            in_order(mean, "mean=", names),
            in_order(covariance, "covariance=", *[names] * (1 + (form != "diagonal"))),
        )
        Density.__init__(self, columns=names, mean=mean, covariance=covariance, form=_checked(form))

    def number_names(self, variable: str) -> tuple[str, ...]:
        return tuple(name.replace("{}", variable) for name in self._given["columns"])

    def read(self) -> None:
        given, count = self._given, len(self._given["columns"])
        self._measure(count)
        if not given.keys() & set(self.learned):
            return
        if not given.keys() >= set(self.learned):
            raise ModelError(f"Give {self.title} both mean= and covariance=, or neither.")
        means = self.family.by_state(given["mean"], "mean", (count,))
        shape = (count,) if self.diagonal else (count, count)
        spread = self.family.by_state(given["covariance"], "covariance", shape)
        mirrored = spread if self.diagonal else spread.transpose(0, 2, 1)
        self._set(np.hstack([means, ((spread + mirrored) / 2).reshape(len(means), -1)]))
        self.equations()
        if not self._memo["valid"] or not np.allclose(spread, mirrored, 1e-6, 1e-12 * spread.max()):
            raise ModelError(
                f"In {self.title}, a covariance is not symmetric and positive semidefinite."
            )

    def written(self) -> dict[str, Any]:
        means, covariances = self._split()
        labelled = self.family.labelled
        return self._given | {"mean": labelled(means[:, :, 0]), "covariance": labelled(covariances)}

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        (means, noise), names = self._split(), self.number_names(self.family.variables[-1])
        variances = noise if self.diagonal else np.einsum("cii->ci", noise)
        columns = {f"mean {name}": each for name, each in zip(names, means[:, :, 0].T, strict=True)}
        columns |= {f"variance {name}": each for name, each in zip(names, variances.T, strict=True)}
        return self.family.text(columns, most_rows)


def _checked(form: Any) -> str | None:
    if form is not None:
        options.choice(form, "form", _FORMS)
    return None if form == "full" else form
