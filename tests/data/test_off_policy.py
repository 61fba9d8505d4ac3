import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_lightning import Callback

from lit_metarl import InputError
from lit_metarl.callbacks import Checkpoints, resume_point
from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.envs import CheetahVel, HopperParams
from tests.off_policy import small_replay, small_sac
from tests.on_policy import built, small_rollouts, small_varibad
from tests.support import Crash, assert_same_run, fit, load, metric_rows


@given(
    batches=st.lists(st.lists(st.integers(0, 2), max_size=9), max_size=6),
    capacity=st.integers(1, 8),
    later_capacity=st.integers(1, 8),
)
def test_the_buffer_keeps_each_tasks_latest_rows_through_a_checkpoint(batches, capacity, later_capacity):
    buffer, kept, count = ReplayBuffer(Spec(1, 1), 3, capacity), [[], [], []], 0
    for tasks in [[0, 1, 2], *batches]:
        for task in tasks:
            kept[task] = [*kept[task], count := count + 1][-capacity:]
        rows = torch.arange(count - len(tasks) + 1.0, count + 1)[:, None].expand(-1, 5)
        buffer.add(torch.tensor(tasks, dtype=torch.long), rows)

    def drawn(buffer):
        return buffer.sample(torch.arange(3), 150, Stream(0))["reward"]

    assert [row.unique().tolist() for row in drawn(buffer)] == kept
    state = buffer.state_dict()
    assert state["rows"].untyped_storage().nbytes() == sum(map(len, kept)) * 5 * 4, "only filled rows are saved"
    same, other = ReplayBuffer(Spec(1, 1), 3, capacity), ReplayBuffer(Spec(1, 1), 3, later_capacity)
    for each in (same, other):
        each.load_state_dict(state, torch.zeros(1))
    assert [row.unique().tolist() for row in drawn(other)] == [rows[-later_capacity:] for rows in kept]
    for each in (buffer, same):
        each.add(torch.arange(3), torch.zeros(3, 5))
    assert torch.equal(drawn(same), drawn(buffer))


@pytest.mark.parametrize("settings", [{}, {"environments": None}, {"environments": 20, "tasks_per_batch": 5}])
def test_a_slot_holds_rows_of_its_own_training_task_alone(settings):
    data = small_replay(**settings)
    method, seen = built(small_sac(), data), set()
    for step in range(12):
        batch = data.training_batch(method, step)
        goals, rows = batch["task_parameters"], batch["transitions"]
        torch.testing.assert_close(rows["reward"], -(rows["next_observation"] - goals[:, None]).norm(dim=-1))
        assert torch.equal(rows["terminated"], rows["next_observation"][..., 0].abs() > 0.7), "a time limit is none"
        seen |= set(map(tuple, goals.tolist()))
    assert seen == set(map(tuple, data.tasks[data.split["train"]].float().tolist()))


def test_the_schedule_and_the_warm_up():
    data = small_replay(environments=8, warm_up_steps=800, buffer_rows=500)
    method, counts = built(small_sac(), data), []
    method.act = lambda belief, observation, **_: belief.select().set("action", 0 * observation)
    for step in range(7):
        data.training_batch(method, step)
        counts.append(data.env_steps)
    assert counts == [824] * 3 + [848] * 3 + [872]
    actions = data.state_dict()["buffer"]["rows"][:, 2:4].view(8, 109, 2)
    assert actions[:, :100].std() == pytest.approx(3**-0.5, abs=0.02)
    assert not actions[:, 100:].any()


def test_only_an_oracle_is_given_the_tasks():
    data = small_replay()
    method = built(small_sac(), data)
    method.privilege = None
    assert list(data.training_batch(method, 0).keys()) == ["transitions"]


def test_a_run_goes_on_from_a_checkpoint_without_the_buffer():
    fit(None, model=small_sac())
    assert "buffer" not in load("run", "step-5")["OffPolicyDataModule"]
    with pytest.warns(UserWarning, match="Only last.ckpt holds the buffer"):
        assert fit(None, "other", model=small_sac(), ckpt_path="run/checkpoints/step-5.ckpt").global_step == 12


def test_bad_settings():
    with pytest.raises(InputError, match="each of the 8 tasks needs its share"):
        fit(None, model=small_sac(per_task=True), data=small_replay(tasks_per_batch=6))


# On MuJoCo

on_mujoco = pytest.mark.parametrize(
    ("make", "rollouts"), [(small_sac, small_replay), (small_varibad, small_rollouts)], ids=["sac", "varibad"]
)


@on_mujoco
def test_exact_resume_where_episodes_end_early(make, rollouts):
    def data():
        return rollouts(HopperParams(horizon=30), task_count=11, rollout_steps=7)

    fit(None, "whole", model=make(), data=data())
    assert float(metric_rows("whole")[0]["online/train/length"]) < 30
    for step in (3, 7):
        with pytest.raises(ZeroDivisionError):
            fit(None, "broken", model=make(), data=data(), extra=[Crash(step)], ckpt_path=resume_point("broken"))
    fit(None, "broken", model=make(), data=data(), ckpt_path=resume_point("broken"))
    assert_same_run("whole", "broken")


class Unstable(CheetahVel):
    """Blows up on an episode's third step, in tasks above 1 m/s. No sound step is paid 0."""

    def step(self, action):
        self._qvel[(self._steps == 2) & (self._tasks[:, 0] > 1)] = 1e6
        return super().step(action)


@on_mujoco
def test_a_simulation_that_diverges_is_counted_and_never_stored(make, rollouts):
    class Count(Callback):
        void = 0

        def on_train_batch_start(self, trainer, module, batch, index):
            self.void += int(batch.rollout["diverged"].sum()) if hasattr(batch, "rollout") else 0

    data = rollouts(Unstable(horizon=4), task_count=11)
    with pytest.warns(UserWarning, match="A cheetah-vel simulation diverged"):
        fit(None, model=make(), data=data, extra=[count := Count()], checkpoints=Checkpoints())
    buffer, row = data.state_dict()["buffer"], metric_rows("run")[-1]
    rewards = buffer["rows"][:, 26] if "rows" in buffer else buffer["trials"]["reward"]
    assert (rewards < 0).all()
    assert count.void <= float(row["rollout/diverged"]) == data.diverged > 0
    fast = data.tasks[data.split["train"]] > 1
    assert float(row["online/train/diverged"]) == fast.double().mean()
