import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl import Spec
from lit_metarl.core.spaces import Image, image_units
from lit_metarl.nn import observations
from lit_metarl.nn.normalisers import ObservationMoments
from lit_metarl.nn.observations import build_observation_encoder


def encoder_for(*images, others=0, **more):
    torch.manual_seed(0)
    return build_observation_encoder(Spec(sum(image.size for image in images) + others, 1, images=images, **more))


@given(st.integers(8, 100), st.integers(8, 100), st.integers(1, 4))
def test_every_pixel_of_an_image_of_any_size_is_seen(height, width, channels):
    encoder = encoder_for(image := Image((height, width, channels), uint8=False))
    features = encoder(pixels := torch.rand(4, image.size).requires_grad_())
    features[:, 0].sum().backward()
    assert features.shape == (4, encoder.size)
    assert pixels.grad.any(dim=0).all()


def test_channels_may_come_first_or_last():
    last = torch.randint(256, (2, 5, 9, 12, 3), dtype=torch.uint8)
    first = encoder_for(Image((3, 9, 12)))(last.movedim(-1, 2).flatten(2))
    torch.testing.assert_close(encoder_for(Image((9, 12, 3)))(last.flatten(2)), first)


def test_the_unit_of_the_pixels_and_a_fixed_background_do_not_matter():
    images, seen = (Image((8, 8, 1), uint8=False),), torch.rand(20, 64).double()

    def features(pixels):
        units = image_units(images, pixels.mean(dim=0).numpy(), pixels.std(dim=0).numpy())
        return encoder_for(*images, image_units=units)(pixels.float())

    torch.testing.assert_close(features(1000 * (seen + torch.rand(64))), features(seen), rtol=0, atol=1e-4)


def test_encoding_in_pieces_changes_nothing(monkeypatch):
    encoder, seen = encoder_for(Image((8, 8), 1), others=3), torch.rand(3, 5, 67)
    monkeypatch.setattr(observations, "_PIXELS_AT_ONCE", 4 * 64)
    whole = encoder(seen)
    with torch.no_grad():
        torch.testing.assert_close(encoder(seen), whole)
    assert torch.equal(whole[..., :3], seen[..., [0, 65, 66]])


def test_running_moments_leave_images_alone():
    moments = ObservationMoments(Spec(6, 1, images=(Image((2, 2), 1),)), bound=2)
    moments.update(torch.tensor([[0.0, 9, 9, 9, 9, 10], [2, 7, 7, 7, 7, 30]]))
    assert moments(torch.tensor([2.5, 255, 0, 1, 2, -900])).tolist() == pytest.approx([1.5, 255, 0, 1, 2, -2])
