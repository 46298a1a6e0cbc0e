"""MEMO's views, against Pillow and by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from datta_engine.nn.augmix import Draws, Operation, apply, draw, views
from helpers import images

WARP = {"resample": Image.Resampling.BILINEAR, "fillcolor": (128, 0, 0)}


def affine(*matrix):
    return lambda image: image.transform(image.size, Image.Transform.AFFINE, matrix, **WARP)


def pillow(levels):
    return Image.fromarray(levels.permute(1, 2, 0).byte().numpy())


def levels_of(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).float()


def uncorrupted(box, mirrored=False):
    nothing = torch.full((1, 3, 3), Operation.NOTHING)
    weights = torch.tensor([[0.4, 0.1, 0.2, 0.3]])
    return Draws(torch.tensor([box]).float(), torch.tensor([mirrored]), nothing, torch.ones(1, 3, 3), weights)


@pytest.mark.parametrize(
    ("operation", "strength", "expected"),
    [
        (Operation.AUTOCONTRAST, 1, ImageOps.autocontrast),
        (Operation.EQUALIZE, 1, ImageOps.equalize),
        (Operation.SOLARIZE, -0.9, lambda image: ImageOps.solarize(image, 233)),
        (Operation.POSTERIZE, 0.5, lambda image: ImageOps.posterize(image, 4)),
        (Operation.ROTATE, -0.9, lambda image: image.rotate(-2, **WARP)),
        (Operation.ROTATE, 0.3, lambda image: image),
        (Operation.SHEAR_X, 0.9, affine(1, 0.027, 0, 0, 1, 0)),
        (Operation.SHEAR_Y, -0.9, affine(1, 0, 0, -0.027, 1, 0)),
        (Operation.SHIFT_X, -0.95, affine(1, 0, -2, 0, 1, 0)),
        (Operation.SHIFT_Y, 0.95, affine(1, 0, 0, 0, 1, 1)),
    ],
)
def test_an_operation_is_pillows_and_leaves_other_images_alone(operation, strength, expected):
    before = (images(2, 70)[:, :, :40].square() * 220 + 25).byte()
    before[:, 2] = 77  # a flat channel has no contrast to stretch
    after = before.clone()
    apply(after, torch.tensor([Operation.NOTHING, operation]), torch.tensor([1.0, strength]))
    error = (after[1] - levels_of(expected(pillow(before[1])))).abs()
    assert error.max() <= 1
    assert error.mean() < 0.01
    assert torch.equal(after[0], before[0])


def test_a_small_image_is_truncated_shifted_into_black_and_mirrored():
    image = torch.tensor([[[1.9, 2, 3], [4, 5, 6]]]) / 255
    view = views(image, uncorrupted([-1, 0, 3, 2], mirrored=True))
    torch.testing.assert_close(view * 255, torch.tensor([[[[2.0, 1, 0], [5, 4, 0]]]]))


def test_a_large_image_is_cropped_and_resized():
    levels = (images(1, 80)[0] * 255).floor()
    expected = pillow(levels).crop((7, 20, 57, 61)).resize((80, 80), Image.Resampling.BILINEAR)
    assert (views(levels / 255, uncorrupted([7, 20, 50, 41]))[0] * 255 - levels_of(expected)).abs().max() < 1.01


def test_a_view_mixes_the_crop_with_chains_applied_in_order():
    solarize, posterize = Operation.SOLARIZE, Operation.POSTERIZE
    operations = torch.tensor([[[solarize, posterize, -1], [posterize, solarize, -1], [-1, -1, posterize]]])
    view = views(torch.full((3, 2, 2), 250 / 255), replace(uncorrupted([0, 0, 2, 2]), operations=operations))
    torch.testing.assert_close(view * 255, torch.full((1, 3, 2, 2), 0.4 * 250 + 0.1 * 0 + 0.2 * 15 + 0.3 * 240))


def test_the_draws_have_the_published_distributions():
    draws = draw(4000, 32, 32, torch.Generator().manual_seed(0))
    assert draws.boxes[:, :2].unique().tolist() == [*range(-4, 5)]
    assert (draws.operations >= 0).float().mean((0, 1)).tolist() == pytest.approx([1, 2 / 3, 1 / 3], abs=0.02)
    assert (draws.operations[..., 0].flatten().bincount() / 12000).tolist() == pytest.approx([1 / 9] * 9, abs=0.02)
    assert [draws.strengths.mean(), draws.strengths.abs().mean()] == pytest.approx([0, 0.55], abs=0.02)
    assert draws.weights.mean(0).tolist() == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6], abs=0.02)
    torch.testing.assert_close(draws.weights.sum(1), torch.ones(4000))


@pytest.mark.parametrize(("height", "width"), [(224, 224), (2, 400)])
def test_crops_of_a_large_image_lie_inside_it(height, width):
    corners, sizes = draw(500, height, width, torch.Generator().manual_seed(0)).boxes.split(2, 1)
    assert corners.min() >= 0
    assert (corners + sizes <= torch.tensor([width, height])).all()
    assert sizes.prod(1).min() > 0.07 * height * width
