import os
from typing import NamedTuple

import jax
import numpy as np
import pytest

import biomezoo as bz
from biomezoo.inference.run import cache, compilation
from biomezoo.inference.run.process_settings import TRACE_CACHE, process_defaults


class Pair(NamedTuple):
    total: jax.Array
    parts: dict


@pytest.fixture
def run_afresh(monkeypatch, tmp_path):
    """Calls as a new process would, and says whether the function had to be traced."""
    monkeypatch.setenv(TRACE_CACHE, str(tmp_path))
    traced = []

    def add(values):
        traced.append(True)
        return Pair(sum(jax.tree.leaves(values)), {"values": values})

    def run(values):
        traced.clear()
        with jax.default_device("cpu"):
            return compilation.compiled(add)(values), bool(traced)

    return run


def test_a_stored_trace_serves_only_the_same_shapes_and_code(run_afresh, monkeypatch):
    ones = np.ones(3, np.float32)
    assert run_afresh((ones, ones))[1]
    result, was_traced = run_afresh((ones, 4 * ones))
    assert (result.total.tolist(), len(result.parts["values"]), was_traced) == ([5, 5, 5], 2, False)
    for other in ([ones, ones], (ones[:2], ones[:2]), (ones, ones.astype(np.int32))):
        assert run_afresh(other)[1]
    monkeypatch.setattr(compilation, "_code_digest", lambda: b"another release")
    assert run_afresh((ones, ones))[1]


@pytest.mark.parametrize("damage", [lambda x: x[:50], lambda x: x[:600] + bytes(512) + x[1112:]])
def test_a_damaged_trace_is_made_again(damage, run_afresh, tmp_path):
    run_afresh((1.0, 2.0))
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert run_afresh((1.0, 2.0))[0].total == 3
    assert not run_afresh((1.0, 2.0))[1]


def test_compiled_code_that_changes_on_disk_is_dropped_before_jax_reads_it(tmp_path):
    sound, damaged = (tmp_path / f"jit_step-{key * 64}-cache" for key in "ab")
    for entry in (sound, damaged):
        entry.write_bytes(b"machine code")
    cache.check_compiled(tmp_path, "step")
    damaged.write_bytes(b"machine c\0de")
    cache.check_compiled(tmp_path, "step")
    assert {path.name for path in tmp_path.iterdir()} == {sound.name, f"{sound.name}.sha256"}


def test_the_cache_drops_what_was_longest_unused_and_nothing_of_the_users(monkeypatch, tmp_path):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("JAX_COMPILATION_CACHE_MAX_SIZE", "250")
    (tmp_path / "traces").mkdir()
    forms = "jit_flat-{}-cache", "traces/{}"
    entries = [tmp_path / forms[age % 2].format(str(age) * 64) for age in range(4)]
    own = [tmp_path / "my-cache", tmp_path / "traces/notes.txt"]
    for used, path in enumerate([*own, *entries]):
        path.write_bytes(bytes(100))
        os.utime(path, (used, 0))
    cache.trim(since=0)
    assert set(filter(os.path.isfile, tmp_path.rglob("*"))) == {*own, *entries[2:]}


def test_workers_that_may_run_a_users_kernel_store_no_traces(monkeypatch):
    monkeypatch.delenv(TRACE_CACHE, raising=False)
    assert TRACE_CACHE not in process_defaults()
    assert TRACE_CACHE in process_defaults(built_in_only=True)


def test_a_second_fit_of_the_same_shapes_compiles_nothing(orthus_fit):
    events = []

    def listen(event, seconds, **details):
        events.append(event)

    other = bz.sim.orthus(24, 5, 2, zeros=0.3, seed=4)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        bz.Orthus(**other.inputs, **other.options).fit(seed=2, warmup=140)
        assert not events
        jax.jit(lambda x: x + 1)(1)
        assert events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
