"""Every constant of the forecasts and their intervals, each with its reason. docs/methods.md has the method.

Losses, sizes and widths are in natural logs, so 0.01 is about 1%. All were chosen with six published sets
of runs in view. `benchmarks.forecasts` chooses the first five again, with the scored source left out.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    # Which runs count in the last fit, at full doubt.
    flops_power: float = 0.75
    """A run's weight grows as its FLOPs to this power, as the largest runs are most like the target."""
    gap: float = 0.02
    """A run this far above the frontier has half the weight, as forecasts are for runs on it."""

    # The priors: what published laws have in common.
    alpha: float = 0.15
    """The frontier's exponent."""
    alpha_width: float = 0.2
    """Narrow, since over a short range of FLOPs a higher floor and a steeper exponent fit equally well."""
    gamma: float = 0.55
    """The outer exponent. Real runs put it below the Chinchilla form's 1."""
    gamma_width: float = 0.3
    """Wide enough for clean runs to reach 1."""
    size_exponent_width: float = 0.1
    """In ln(p / q), around the even split between params and tokens that most laws come near."""
    size_width: float = 3
    """Around the runs' middle size. It only keeps a valley that no run has seen within their reach."""
    line_alpha_width: float = 2**0.5
    """Along one size or one token count the exponent is not the frontier's, so its prior is loose."""

    # The valley.
    valley_gap: float = 0.04
    """As `gap`, for the fit that finds the best size. It is wider, as only the walls show where that is."""
    size_drift: float = 0.1
    """How far the last fit, which sees little of the walls, may move the best size from there."""

    # The first fit, whose priors only settle what the runs leave open.
    first_alpha: float = 0.17
    first_gamma: float = 0.7
    first_alpha_stiffness: float = 1e-9
    first_shape_stiffness: float = 1e-8
    """Of the size exponent and gamma. Both stiffnesses are far below what any residual costs."""

    # Doubt: each rises from 0 to 1 between two values.
    doubtful_noise: tuple[float, float] = (0.0045, 0.007)
    """Residuals larger than this are more than seeds explain."""
    doubtful_lack_of_fit: tuple[float, float] = (3.5, 7)
    """An F statistic this high shows a smooth pattern in them."""
    luck: float = 1.5
    """Few runs can look clean by luck, so the noise is raised by this over the root of the spare runs."""
    least_misfit: float = 0.001
    """A pattern smaller than this does not count, however clearly it shows."""
    additive_errors: float = 2.5
    """The Chinchilla form holds if ln(gamma) is within this many standard errors of 0..."""
    additive_width: float = 0.5
    """...if they span less than this, so that the runs could have shown otherwise..."""
    additive_spare_runs: int = 8
    """...and if there are this many more runs than coefficients."""

    # How the runs are weighed against the priors.
    noise_delta: float = 0.01
    """Huber's threshold without doubt. Residuals are then noise, for which squares are best."""
    form_error: float = 0.01
    """How far a real run is taken to lie from any simple form, at full doubt."""
    clean_prior_discount: float = 50
    """Without doubt the priors count this many times less, so that clean runs can overrule them."""

    # The interval.
    least_scatter: float = 0.002
    """Seeds differ by about this much, however well a few runs fit."""
    largest_residual: float = 0.03
    """No run adds more than this to the scatter, so that one outlier does not widen every interval."""
    loss_coefficients: int = 3
    """The degrees of freedom that the last fit takes from the scatter: E, R and alpha."""
    least_precision: float = 0.1
    """Keeps the variance finite for a coefficient that neither the runs nor a prior speak of."""
    error_per_decade: tuple[float, float] = (0.008, 0.014)
    """The form's own error for each decade of reach, without doubt and with it. No resampling sees it."""
    wall_error: float = 0.25
    """The share of a run's loss above the frontier that may be wrong."""
    backtest_share: float = 0.5
    """Of the backtest's miss. It is one noisy reading, from fewer runs than the forecast has."""
    backtest_reaches: tuple[float, ...] = (8.5, 2.4, 1.45)
    """The first that leaves enough runs is used. They are not round, so no budget sits on a boundary."""
    backtest_span: float = 2.9
    """The backtest predicts the runs within this factor of the largest."""
    least_backtest_decades: float = 0.5
    """A miss is spread over at least this reach, since at a shorter one it is mostly noise."""
    same_flops: float = 0.05
    """Runs this close in FLOPs share a place on the frontier."""


SHIPPED = Constants()
