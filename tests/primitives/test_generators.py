import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

POSITION, VELOCITY = np.array([0.5, -1.0]), np.array([0.8, 0.3])
LEARNED_TIMING = {"learn_tau": True, "learn_delay": True}


def random_params(generator, *timing):
    blocks = np.random.default_rng(0).normal(size=generator.num_params - len(timing))
    return np.concatenate([timing, blocks])


def assert_close(actual, expected, share_of_scale=1e-4):
    tolerance = share_of_scale * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def unroll(generator, *start):
    def advance(cursor, _):
        cursor, position, velocity = generator.next(cursor)
        return cursor, (position, velocity)

    return jax.lax.scan(advance, generator.start(*start), length=generator.num_steps)[1]


def integrate_spring(weights, goal, alpha, alpha_phase, tau, times, init_time):
    """The continuous DMP equation by fine Runge-Kutta steps in float64."""
    centres = np.exp(-alpha_phase * np.linspace(0, 1, weights.shape[1]))
    spacing = np.append(np.diff(centres), centres[-1] - centres[-2])

    def slope(time, state):
        phase = np.exp(-alpha_phase * time / tau)
        exponents = -1.5 * ((phase - centres) / spacing) ** 2
        forcing = phase * weights @ np.exp(exponents - np.logaddexp.reduce(exponents))
        pull = alpha * (alpha / 4 * (goal - state[0]) - tau * state[1])
        return np.stack([state[1], (pull + forcing) / tau**2])

    state, rows, step = np.stack([POSITION, VELOCITY]), [], (times[0] - init_time) / 4
    for time in init_time + step * np.arange(4 * len(times)):
        first = slope(time, state)
        second = slope(time + step / 2, state + step / 2 * first)
        third = slope(time + step / 2, state + step / 2 * second)
        fourth = slope(time + step, state + step * third)
        state = state + step / 6 * (first + 2 * second + 2 * third + fourth)
        rows.append(state)
    return np.moveaxis(rows[3::4], 1, 0)


@pytest.mark.parametrize(
    ("num_basis", "alpha_phase", "tau", "init_time"),
    [
        pytest.param(30, 3.0, 1.5, 0.0, id="narrow Gaussians"),
        pytest.param(5, 0.5, 0.5, 3.0, id="still forced after five times tau"),
        pytest.param(5, 3.0, 0.5, 60.0, id="long after the table ends"),
        pytest.param(5, 3.0, 1.23456, 0.2, id="tau not a multiple of the table step"),
    ],
)
def test_prodmp_solves_the_dmp_equation(build, num_basis, alpha_phase, tau, init_time):
    # The table is fine enough for its own discretisation error to be out of the picture.
    generator = build(
        "prodmp",
        {"weights_scale": 100},
        {"tau": tau, "alpha_phase": alpha_phase},
        {"num_basis": num_basis, "alpha": 10, "dt": 5e-4},
    )
    params = random_params(generator)
    blocks, times = params.reshape(2, -1), init_time + 0.02 * np.arange(1, 101)
    expected = integrate_spring(
        100 * blocks[:, :-1], blocks[:, -1], 10, alpha_phase, tau, times, init_time
    )
    actual = generator(params, POSITION, VELOCITY, init_time)
    assert_close(actual[0], expected[0])
    assert_close(actual[1], expected[1])


def test_prodmp_keeps_time_when_the_table_step_does_not_divide_tau(build):
    # The table has 34 steps per tau, so these rows fall on its points and need no interpolation.
    tau = 0.344
    generator = build("prodmp", {"disable_weights": True}, {"tau": tau}, duration=tau, dt=tau / 17)
    positions, _ = generator([1.0, 1.0], [0.0, 0.0], [0.0, 0.0])
    scaled = 12.5 * np.arange(1, 18) / 17
    assert_close(positions[:, 0], 1 - (1 + scaled) * np.exp(-scaled))


def test_prodmp_rows_on_table_points_do_not_depend_on_how_xla_rounds(build):
    # Every third row falls on a table point, and constant arguments change XLA's fusions.
    generator = build("prodmp", {"weights_scale": 100}, {"learn_tau": True})
    start = random_params(generator, 1.5), POSITION, VELOCITY, 0.2
    assert_close(jax.jit(lambda: generator(*start)[0])(), generator(*start)[0], 1e-5)


@pytest.mark.parametrize("kind", ["dmp", "prodmp"])
def test_relative_goal_is_added_to_the_start_after_scaling(build, kind):
    generator = build(kind, {"relative_goal": True, "goal_scale": 0.5}, {"tau": 1.0})
    params = np.zeros((2, 6))
    params[:, -1] = [1.0, 3.0]
    positions, _ = generator(params.ravel(), POSITION, VELOCITY)
    assert_close(positions[-1], POSITION + np.array([0.5, 1.5]))


def test_disabled_relative_goal_holds_the_start(build):
    generator = build("prodmp", {"relative_goal": True, "disable_goal": True})
    positions, _ = generator(np.zeros(10), POSITION, np.zeros(2))
    assert_close(positions, np.tile(POSITION, (100, 1)))


@pytest.mark.parametrize("kind", ["dmp", "prodmp"])
def test_replanning_from_a_row_continues_the_plan(build, kind):
    generator = build(kind, {"weights_scale": 100})
    params = random_params(generator)
    positions, velocities = map(np.asarray, generator(params, POSITION, VELOCITY))
    later = generator(params, positions[19], velocities[19], 0.4)
    assert_close(later[0][:80], positions[20:])
    assert_close(later[1][:80], velocities[20:])


@pytest.mark.parametrize("kind", ["dmp", "prodmp"])
def test_a_moving_start_waits_at_rest_for_the_delay(build, kind):
    generator = build(kind, phase=LEARNED_TIMING)
    params = random_params(generator, 1.0, 0.21)
    moving = np.asarray(generator(params, POSITION, VELOCITY))
    np.testing.assert_array_equal(moving, generator(params, POSITION, np.zeros(2)))
    assert_close(moving[0, :10], np.tile(POSITION, (10, 1)))
    np.testing.assert_allclose(moving[1, :10], 0, atol=1e-5)


def test_batched_rows_from_the_table_equal_the_whole_plan(build, kind):
    generator = build(kind)
    params = np.random.default_rng(1).normal(size=(3, generator.num_params))
    batch = jax.jit(jax.vmap(lambda one: unroll(generator, one, POSITION, VELOCITY, 0.0)))(params)
    for index, one in enumerate(params):
        for rows, whole in zip(batch, generator(one, POSITION, VELOCITY), strict=True):
            assert_close(np.asarray(rows)[index], whole, 1e-5)


def test_fixed_timing_evaluates_no_basis_function_at_run_time(build, kind):
    generator = build(kind)
    program = jax.make_jaxpr(lambda params: unroll(generator, params, POSITION, VELOCITY))
    text = str(program(random_params(generator)))
    assert " exp " not in text


@pytest.mark.parametrize("phase", [{}, LEARNED_TIMING], ids=["fixed", "learned"])
def test_program_is_in_full_precision_and_does_not_grow_with_the_horizon(build, kind, phase):
    def program(duration):
        generator = build(kind, phase=phase, duration=duration)

        def both(params):
            start = params, POSITION, VELOCITY
            return generator(*start), unroll(generator, *start)

        return str(jax.make_jaxpr(both)(np.ones(generator.num_params)))

    short, long = program(2.0), program(20.0)
    assert short.count(" = ") == long.count(" = ")
    assert short.count("dot_general") == short.count("precision=(Precision.HIGHEST") > 0


@pytest.mark.slow_except("promp")
def test_gradient_in_timing_and_weights_matches_finite_differences(build, kind):
    make = functools.partial(build, kind, {"weights_scale": 10}, LEARNED_TIMING)
    params = random_params(make(), 1.3137, 0.1073)

    def cost(params):
        # JAX remembers the width it gave a NumPy constant, so each precision gets its own.
        positions, velocities = make()(params, POSITION.tolist(), VELOCITY.tolist())
        return jnp.mean(positions**2) + jnp.mean(velocities**2)

    gradient = jax.jit(jax.grad(cost))(params)
    with jax.enable_x64():
        steps = 1e-6 * np.eye(params.size)
        costs = np.asarray(jax.jit(jax.vmap(cost))(np.vstack([params + steps, params - steps])))
    assert_close(gradient, (costs[: params.size] - costs[params.size :]) / 2e-6, 1e-3)


def test_one_compilation_serves_every_start_time(build):
    generator, traces = build("prodmp"), []

    @jax.jit
    def plan(init_time):
        traces.append(init_time)
        return generator(random_params(generator), POSITION, VELOCITY, init_time)

    plan(0.0), plan(0.5)
    assert len(traces) == 1


def test_a_one_row_promp_has_the_slope_that_leads_to_it(build):
    generate = functools.partial(build, "promp", phase={"tau": 0.1})
    one_row, longer = generate(duration=0.02), generate(duration=0.1)
    params = random_params(one_row)
    position, velocity = np.asarray(one_row(params, POSITION, VELOCITY))[:, 0]
    before, first = np.asarray(longer(params, POSITION, VELOCITY, -0.02)[0])[:2]
    assert_close(position, first)
    assert_close(velocity, (first - before) / 0.02)
