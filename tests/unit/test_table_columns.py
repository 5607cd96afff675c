"""The right columns, in the right units."""

import math

import pytest
from pytest import approx

import scalingsweep as ss
from scalingsweep.tables import read_table
from tests.unit.lab_tables import RUNS, ladder, renamed, same_runs, scaled, with_columns


def flops(number, run):
    return 6 * run["params"] * run["tokens"]


def without(runs, key):
    return [{name: value for name, value in run.items() if name != key} for run in runs]


@pytest.mark.parametrize(
    ("quantity", "right", "wrong"),
    [
        ("loss", "eval/loss", "train/loss"),
        ("loss", "c4_val_loss", "train_loss"),
        ("loss", "C4 Eval Loss", "Training Loss"),
        ("loss", "heldout_nll", "final_loss"),
        ("loss", "loss/val", "loss/train"),
        ("loss", "valLoss", "best_val_loss"),
        ("loss", "best_val_loss", "loss"),
        ("loss", "eval/c4_en-validation/CrossEntropyLoss", "train/CrossEntropyLoss"),
        ("loss", "lm loss validation", "lm loss"),
        ("loss", "val_loss", "val_loss_std"),
        ("loss", "val_loss", "val/z_loss"),
        ("loss", "val_loss", "val_bpb"),
        ("loss", "val_loss", "test_loss"),
        ("loss", "smooth loss", "loss"),
        ("loss", "loss", "predicted_val_loss"),
        ("loss", "run - eval/loss", "run - eval/loss__MIN"),
        ("params", "active_params", "params"),
        ("params", "Activated Parameters", "total_params"),
        ("params", "params/active", "params/total"),
        ("params", "Na", "N"),
        ("params", "model/num_parameters", "embedding_params"),
        ("params", "config_n_params", "tokens/param"),
        ("params", "N", "D/N"),
        ("params", "Model Size", "batch.size"),
        ("params", "#Params", "vocab_size"),
        ("tokens", "train/num_input_tokens_seen", "eval/tokens"),
        ("tokens", "throughput/total_tokens", "tokens_per_sec"),
        ("tokens", "consumed_train_tokens", "batch_tokens"),
        ("tokens", "tokens_trained", "D"),
    ],
)
def test_of_two_columns_the_right_one_is_read(quantity, right, wrong):
    runs = [{wrong: run[right] * 0.9} | run for run in renamed(**{quantity: right})]
    table = read_table(runs)
    assert table.columns[quantity] == right and same_runs(table.runs)


def test_several_validation_sets_need_a_choice():
    runs = with_columns(renamed(loss="val/c4_loss"), **{"val/wiki_loss": 2.5, "train/loss": 2.4})
    with pytest.raises(ss.UserError, match=r"'val/c4_loss' and 'val/wiki_loss' could each.*--loss-column"):
        ss.read_runs(runs)
    assert same_runs(ss.read_runs(runs, {"loss": "c4_loss"}))


def test_a_plain_loss_beside_that_of_a_named_set_needs_a_choice():
    with pytest.raises(ss.UserError, match="'hellaswag_val_loss' and 'loss' could each"):
        ss.read_runs(with_columns(hellaswag_val_loss=2.5))


def test_the_epoch_that_was_reached_counts_before_the_epochs_that_were_asked_for():
    runs = with_columns(num_train_epochs=3, **{"train/epoch": 0.4})
    assert all(point.unique_tokens is None for point in ss.read_runs(runs))


def test_a_column_logged_twice_or_never_is_no_rival():
    assert same_runs(ss.read_runs(with_columns(val_loss="", active_params=None)))
    twice = with_columns(renamed(loss="val_loss"), eval_loss=lambda _, run: run["val_loss"])
    assert same_runs(ss.read_runs(twice))


def test_the_flops_tell_which_of_two_counts_they_were_made_from():
    runs = with_columns(flops=flops, non_embedding_params=lambda _, run: run["params"] * 0.7)
    assert same_runs(ss.read_runs(renamed(runs, params="total_params")))


@pytest.mark.parametrize(("quantity", "letter"), [("tokens", "D"), ("tokens", "d"), ("params", "N")])
def test_a_letter_that_is_a_width_or_a_depth_is_not_a_count(quantity, letter):
    runs = with_columns(
        without(with_columns(C=flops), quantity), **{letter: lambda number, _: 8 + 4 * number}
    )
    assert same_runs(ss.read_runs(runs))
    with pytest.raises(ss.UserError, match=f"by '{letter}'.*--{quantity}-column"):
        ss.read_runs(without(runs, "C"))


@pytest.mark.parametrize(
    ("quantity", "name", "unit", "factor"),
    [
        ("params", "params (k)", "k", 1e3),
        ("tokens", "kTokens", "k", 1e3),
        ("params", "params_m", "M", 1e6),
        ("params", "Params (billions)", "B", 1e9),
        ("params", "paramsM", "1e6", 1e6),
        ("params", "Mparams", "million", 1e6),
        ("tokens", "tokens [x10^9]", "B", 1e9),
        ("tokens", "tokens_in_millions", "M", 1e6),
        ("flops", "PFLOPs", "PFLOPs", 1e15),
        ("flops", "train_exaflops", "EFLOP", 1e18),
        ("flops", "compute (PF-days)", "PF-days", 8.64e19),
        ("flops", "petaflop/s-days", "petaflop/s-days", 8.64e19),
    ],
)
def test_a_count_in_a_large_unit_is_read_once_the_header_or_the_user_says_so(quantity, name, unit, factor):
    runs = without(with_columns(flops=flops), "tokens") if quantity == "flops" else RUNS
    runs = scaled(runs, **{quantity: 1 / factor})
    with pytest.raises(ss.UserError, match=f"--unit {quantity}="):
        ss.read_runs(runs)
    assert same_runs(ss.read_runs(runs, units={quantity: unit}))
    assert same_runs(ss.read_runs(renamed(runs, **{quantity: name})))


def test_one_count_without_its_suffix_is_caught():
    with pytest.raises(ss.UserError, match=r"1\.3 to"):
        ss.read_runs([*RUNS, {"params": 1.3, "tokens": 3e10, "loss": 2.4}])


def test_tiny_models_pass_when_their_counts_are_said_to_be_plain():
    runs = scaled(params=1e-6, tokens=1e-3)
    assert same_runs(ss.read_runs(runs, units={"params": "1", "tokens": "1"}), runs)


def test_flops_that_only_group_the_runs_are_dropped_if_they_are_in_some_other_unit():
    table = read_table(scaled(with_columns(flops=flops), flops=1e-15))
    assert same_runs(table.runs) and "flops" not in table.columns


def test_total_params_beside_the_flops_of_active_ones_stop_the_fit():
    runs = scaled(with_columns(flops=flops), params=8)
    with pytest.raises(ss.UserError, match=r"0\.125 times.*--ignore-column params"):
        ss.read_runs(runs)
    assert same_runs(ss.read_runs(runs, ignore_columns=["params"]))


@pytest.mark.parametrize("name", ["ppl", "eval/perplexity", "valPPL", "loss (perplexity)"])
def test_a_perplexity_is_read_as_its_logarithm(name):
    runs = with_columns(loss=lambda _, run: math.exp(run["loss"]))
    assert same_runs(ss.read_runs(with_columns(renamed(runs, loss=name), train_loss=2.0)))


@pytest.mark.parametrize("scale", [1, 0.7])
def test_a_perplexity_that_is_called_loss_stops_the_fit(scale):
    runs = with_columns(loss=lambda _, run: math.exp(scale * run["loss"]))
    with pytest.raises(ss.UserError, match="--unit loss=perplexity"):
        ss.read_runs(runs)
    assert same_runs(ss.read_runs(runs, units={"loss": "perplexity"}), scaled(loss=scale))
    assert same_runs(ss.read_runs(runs, units={"loss": "nats"}), runs)


@pytest.mark.parametrize("name", ["val_bpb", "bits_per_byte", "loss (bits/byte)", "eval/bpc"])
def test_bits_have_no_perplexity(name):
    (in_nats,), analysis = ss.fit(RUNS, 1e21).forecasts, ss.fit(renamed(scaled(loss=0.3), loss=name), 1e21)
    assert analysis.forecasts[0].loss == approx(0.3 * in_nats.loss, 1e-4) and in_nats.perplexity
    assert analysis.forecasts[0].perplexity is None and ss.plan(1e21, law=analysis).perplexity is None


@pytest.mark.parametrize("name", ["epochs", "num_train_epochs", "train/epoch"])
def test_epochs_mean_repeats(name):
    runs = with_columns(**{name: lambda number, _: [0.5, 1, 8][number % 3]})
    fresh = [run["tokens"] / max(run[name], 1) for run in runs]
    assert [run.fresh_tokens for run in read_table(runs).runs] == fresh


@pytest.mark.parametrize("told_by", ["flops", "dataset_size", "unique_tokens"])
def test_tokens_of_one_epoch_are_multiplied(told_by):
    runs = with_columns(epochs=4, **({"flops": flops} if told_by == "flops" else {}))
    table = read_table(
        renamed(scaled(runs, tokens=1 / 4), tokens="tokens" if told_by == "flops" else told_by)
    )
    assert same_runs(table.runs) and all(run.fresh_tokens == approx(run.tokens / 4) for run in table.runs)


def test_tokens_of_one_epoch_show_in_a_loss_that_falls_with_the_epochs():
    runs = with_columns(ladder(), epochs=lambda _, run: run["tokens"] / run["params"] / 10)
    runs = with_columns(runs, tokens=lambda _, run: 10 * run["params"])
    with pytest.raises(ss.UserError, match="--unique-tokens-column tokens"):
        ss.read_runs(runs)
    assert same_runs(ss.read_runs(runs, {"unique_tokens": "tokens"}), ladder())


def test_a_plain_accuracy_is_a_benchmarks():
    runs = with_columns(accuracy=lambda _, run: math.exp(-0.3 * run["loss"]))
    assert ss.fit(runs).laws.accuracy is None
    for told in renamed(runs, accuracy="eval/mean_token_accuracy"), with_columns(runs, exact_match=0.01):
        assert ss.fit(told).laws.accuracy.scale == approx(0.3)
