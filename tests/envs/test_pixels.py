import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from lit_metarl import InputError, Stream
from lit_metarl.core.rollout import episode_return, run_episode
from lit_metarl.envs import GymnasiumFamily, Image, PixelPointRobot
from lit_metarl.envs.checks import check_family
from lit_metarl.workflows.scripted import NoisyOracle
from tests.spaces import Panel


@pytest.mark.parametrize("side", [16, 32, 50])
def test_the_picture_shows_the_robot_and_not_its_goal_and_the_oracle_is_exact(side):
    family = PixelPointRobot(side=side)
    tasks = family.task_list(count=30).float()
    pictures = family.reset(tasks, Stream(0))
    assert torch.equal(family.reset(-tasks, Stream(0)), pictures)
    brightest = pictures.view(30, -1, 3)[..., 0].argmax(dim=1)
    shown = torch.stack([brightest % side, side - 1 - brightest // side], dim=1)
    torch.testing.assert_close((shown + 0.5) * 3.2 / side - 1.6, family.state["position"])

    oracle = NoisyOracle(family, tasks, noise=0, random_share=0)
    steps, _ = run_episode(oracle, oracle.prior(30), family, tasks, greedy=True, stream=Stream(0), starts=Stream(0))
    torch.testing.assert_close(family.oracle_return(tasks, pictures), episode_return(steps))
    assert not family.mismatch(tasks, steps).any()
    assert family.mismatch(-tasks, steps).max() > 1


def test_a_family_whose_images_do_not_fit_is_refused():
    family = PixelPointRobot()
    family.images = (Image((32, 32, 3), start=1),)
    with pytest.raises(InputError, match="does not fit an observation of 3072 entries"):
        check_family(family, family.task_list())


class Altered(Panel):
    def __init__(self, fault):
        super().__init__("Box", "image")
        self.fault = fault
        if fault == "huge":
            self.observation_space = Box(0, 255, (480, 640, 3), np.uint8)

    def seen(self):
        return super().seen() / 255 if self.fault == "scaled" else super().seen().transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    {"scaled": "not of bytes", "turned": "wrong shape", "huge": "921,600 entries in images"}.items(),
)
def test_an_environment_whose_images_cannot_be_taken_is_refused(fault, message):
    with pytest.raises(InputError, match=message):
        GymnasiumFamily(Altered, arguments={"fault": fault}, horizon=2).reset(torch.zeros(1, 1), Stream(0))
