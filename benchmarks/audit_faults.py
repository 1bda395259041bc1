"""One-line faults in `online/`, for audit_study.py. A model wrote them from reading that package.

Each replaces a text that occurs once in its file.
"""

from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str


def _in(file: str, **faults: tuple[str, str]) -> list[Fault]:
    return [Fault(name, file, *texts) for name, texts in faults.items()]


FAULTS = [
    *_in(
        "langevin/chain.py",
        noise_sd_5_percent=("math.sqrt(2.0 * step_size)", "1.05 * math.sqrt(2.0 * step_size)"),
        noise_variance_5_percent=("math.sqrt(2.0 * step_size)", "math.sqrt(1.9 * step_size)"),
        groups_start_from_first=("= particles[k, first + m]", "= particles[k, m]"),
        last_group_left_out=("range(0, total, _GROUP)", "range(0, max(1, total - 127), _GROUP)"),
        ball_ignores_late_axes=(
            "square += theta[k, m] ** 2",
            "square += theta[k, m] ** 2 * (k < 3)",
        ),
        box_reuses_second_side=("problem.upper[k])", "problem.upper[min(k, 1)])"),
        box_never_grows_up=("box[0, k] <= theta[k, m] <= box[1, k]", "box[0, k] <= theta[k, m]"),
        loss_of_one_group=("math.log(mass / count)", "math.log(mass / min(count, _GROUP))"),
    ),
    *_in(
        "langevin/gradient.py",
        scores_wrap_at_four=("load(theta, k * count + m)", "load(theta, k % 4 * count + m)"),
        fourth_row_takes_third=("fused(table[i, row, 3], d,", "fused(table[i, row, 3], c,"),
    ),
    *_in(
        "langevin/history.py",
        grown_buffer_not_zero=("np.zeros_like(self._buffer)", "self._buffer"),
        rotation_is_banded=("range(j, len(new))", "range(j, min(j + 4, len(new)))"),
    ),
    *_in(
        "langevin/interpolant.py",
        too_few_nodes=("13 * 2.0**55", "13 * 2.0**5"),
        nodes_of_other_axis=("(m % second + 0.5) / second", "(m % second + 0.5) / first"),
    ),
    *_in(
        "langevin/learner.py",
        warm_start_ignored=("if not self.warm_start:", "if True:"),
        same_noise_each_round=("spawn_key=(self.rounds,)", "spawn_key=(min(self.rounds, 1),)"),
        batch_keeps_first_plan=("schedules[row])", "schedules[0])"),
    ),
    *_in("langevin/prior.py", radii_of_a_disc=("model.dim / 2,", "min(model.dim, 2) / 2,")),
    *_in(
        "langevin/schedule.py",
        diameter_of_two_axes=(
            "math.dist(domain.lower, domain.upper)",
            "math.dist(domain.lower[:2], domain.upper[:2])",
        ),
    ),
    *_in("langevin/mode.py", mode_search_cut_short=("_MOST_STEPS = 20_000", "_MOST_STEPS = 5")),
    *_in(
        "truncated/learner.py",
        growth_drops_first=("used = self._keys != 0", "used = self._keys > 1"),
        growth_rounds_rows=("self._rows[used])", "self._rows[used].astype('f4').astype('f8'))"),
        batch_restarts_outcomes=("ys[done:]", "ys[: len(ys) - done]"),
        posterior_lists_64=("self._keys[self._keys != 0])", "self._keys[self._keys != 0])[:64]"),
        copy_shares_rows=("_rows=self._rows.copy()", "_rows=self._rows"),
    ),
    *_in(
        "truncated/table.py",
        one_probe_only=("while keys[slot] != coordinate", "if keys[slot] != coordinate"),
        growth_drops_low_sum=("for column in range(COLUMNS)", "for column in range(SUM_LOW)"),
        count_saturates=("= count + 1.0, total", "= min(count + 1.0, 65535.0), total"),
        unseen_takes_first_prior=(
            "if row[KAPPA] else _rough_strength(prior, coordinate)",
            "if row[KAPPA] else _rough_strength(prior, 1)",
        ),
    ),
    *_in(
        "truncated/conjugate.py",
        beta_form_too_early=("> 0.5 * _DROP", "> 0.05 * _DROP"),
        plain_exponent_always=("_MILD = 1000.0", "_MILD = 1e30"),
        panels_too_long=("_PANEL = 8.0", "_PANEL = 80.0"),
    ),
    *_in("truncated/family.py", stirling_term=("1 / 1260", "1 / 1620")),
    *_in(
        "sparse/rounds.py",
        blocks_reuse_inputs=("xs, t, ys[t], block, b)", "xs, b, ys[t], block, b)"),
        tail_of_first_block=("block.weights[b] + out[1, t]", "block.weights[b] + out[1, b]"),
        batch_loss_short_tau=("math.log(math.tau * variance)", "math.log(6.283185 * variance)"),
    ),
    *_in(
        "sparse/factor.py",
        fourth_steep_ignored=(" | steep[t + 3])", ")"),
        tile_takes_wrong_round=("block, t + 1, column - 1, False)", "block, t, column - 1, False)"),
        tile_with_seven_blanks=("min(first, column - 2)", "first"),
        rotation_index_wraps=("np.uint64(2 * j)", "np.uint64(2 * j % 256)"),
        eigenvalue_floor=("1e-300", "1e-12"),
    ),
    *_in(
        "sparse/basis.py",
        lattice_too_small=("math.ceil(pairs ** (1 / dim)) + 1", "min(pairs, 7)"),
        axis_stride=("axis * pairs + k * WIDTH", "axis * WIDTH + k * WIDTH"),
    ),
    *_in(
        "sparse/learner.py",
        posterior_without_root=("solved / np.sqrt(precisions)", "solved / precisions"),
        weights_lose_signs=("upper, weights.T,", "upper, abs(weights.T),"),
        pickle_in_float32=('state["_panels"])', 'state["_panels"].astype("f4").astype("f8"))'),
    ),
]
