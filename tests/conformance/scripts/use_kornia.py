"""Registering images by a homography; augmentation, filters, colours, features and geometry."""

import kornia as K
import torch
from harness import report, train

images = K.filters.gaussian_blur2d(torch.rand(2, 3, 24, 24), (5, 5), (1.5, 1.5))
moved = K.geometry.rotate(images, torch.tensor([4.0, -3.0]))
pose = torch.tensor([[0.02, 0.3, -0.2], [-0.01, 0.1, 0.4]], requires_grad=True)


def loss():
    homography = K.geometry.liegroup.Se2.exp(pose.roll(-1, 1)).matrix()
    warped = K.geometry.warp_perspective(images, homography, (24, 24))
    return K.losses.ssim_loss(warped, moved, 5) + (warped - moved).square().mean()


train(torch.optim.SGD([pose], 0.001), loss)

A = K.augmentation
augment = A.AugmentationSequential(
    A.RandomHorizontalFlip(),
    A.RandomAffine(20, (0.1, 0.1), p=1),
    A.ColorJiggle(0.2, 0.2, 0.2, 0.1, p=1),
    A.RandomPerspective(0.2, p=1),
    A.RandomResizedCrop((8, 8)),
    data_keys=["input", "keypoints"],
)
augmented, points = augment(images, 24 * torch.rand(2, 8, 2))
report(augmented, "augmented")
report(points, "keypoints")

gray = K.color.rgb_to_grayscale(images)
report(K.color.rgb_to_lab(images), "Lab")
report(K.filters.canny(gray)[0], "edges")
report(K.filters.median_blur(gray, (3, 3)), "median")
report(K.morphology.opening(gray, torch.ones(3, 3)), "opening")
report(K.enhance.equalize_clahe(gray, grid_size=(2, 2)), "equalized")
report(K.feature.harris_response(gray), "corners")
report(K.feature.SIFTDescriptor(24)(gray), "descriptors")
report(K.geometry.find_homography_dlt(points, 1.1 * points.flip(-1) + 1), "homography")
rotations = K.geometry.axis_angle_to_rotation_matrix(torch.randn(4, 3))
report(K.geometry.rotation_matrix_to_quaternion(rotations), "quaternions")
