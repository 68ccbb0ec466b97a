"""Windows, resizing, colours and detection, against OpenVINO."""

import numpy as np

from tests.importers.ir.oracle import Fixed, Layer, each, shares, specified, whole
from tests.support import assert_close, noise

X = noise(2, 4, 7, 8)
WINDOW = {"strides": [2, 3], "dilations": [1, 1], "pads_begin": [1, 0], "pads_end": [0, 2], "auto_pad": "explicit"}
PADDINGS = ("explicit", "valid", "same_upper", "same_lower")


def weights(*shape):
    return Fixed(noise(*shape))


@each(
    *(Layer("Convolution-1", X, weights(3, 4, 2, 3), **WINDOW | {"auto_pad": padding}) for padding in PADDINGS),
    Layer("GroupConvolution-1", X, noise(2, 3, 2, 3, 3), **WINDOW, fixed_sizes=True),
    *(
        Layer("ConvolutionBackpropData-1", X, weights(4, 3, 3, 4), *sizes, **WINDOW | {"auto_pad": padding})
        for padding in PADDINGS
        for sizes in ([], [[14, 22]])
    ),
    Layer("GroupConvolutionBackpropData-1", X, weights(2, 2, 3, 3, 3), **WINDOW, output_padding=[1, 2]),
    *(
        Layer(
            "DeformableConvolution-8",
            X,
            noise(2, 24, 4, 3),
            weights(6, 2, 2, 3),
            shares(2, 12, 4, 3),
            **WINDOW,
            group=2,
            deformable_group=2,
            bilinear_interpolation_pad=blends,
        )
        for blends in (True, False)
    ),
    Layer("DeformableConvolution-1", X, noise(2, 12, 4, 3), weights(6, 4, 2, 3), **WINDOW, group=1, deformable_group=1),
)
def test_convolution(layer):
    layer.check()


def test_transposed_convolution_takes_its_target_at_run_time():
    operands, window = (X, weights(4, 3, 3, 4)), WINDOW | {"auto_pad": "same_upper"}
    [y] = Layer("ConvolutionBackpropData-1", *operands, np.array([14, 22]), **window).result()
    assert_close(y, *Layer("ConvolutionBackpropData-1", *operands, [14, 22], **window).result())


POOLS = [
    {"kernel": [3, 2], "strides": [2, 2], "pads_begin": before, "pads_end": after, "auto_pad": padding}
    for before, after, padding in [
        ([0, 0], [0, 0], "explicit"),
        ([1, 1], [0, 0], "explicit"),
        ([1, 1], [1, 1], "valid"),
        ([0, 0], [0, 0], "same_lower"),
    ]
]
OVERHANG = {"kernel": [2, 2], "strides": [2, 2], "pads_begin": [1, 1], "pads_end": [1, 1], "auto_pad": "explicit"}


@each(
    *(Layer("MaxPool-1", noise(1, 2, 6, 7), **pool, rounding_type="ceil") for pool in [*POOLS, OVERHANG]),
    Layer("MaxPool-14", X, **OVERHANG, dilations=[1, 1], rounding_type="ceil_torch", index_element_type="i64", axis=0),
    *(
        Layer("MaxPool-8", X, **POOLS[1], dilations=[2, 1], rounding_type="floor", index_element_type="i32", axis=axis)
        for axis in (1, 2)
    ),
    *(
        Layer("AvgPool-14", noise(1, 2, 6, 7), **pool, rounding_type=rounding, **{"exclude-pad": exclude})
        for pool in POOLS
        for rounding in ("ceil", "ceil_torch")
        for exclude in (True, False)
    ),
    Layer("AvgPool-1", noise(1, 1, 5, 5), **OVERHANG, rounding_type="ceil", **{"exclude-pad": False}),
    Layer("AvgPool-16", X, **POOLS[1], dilations=[2, 2], rounding_type="floor", **{"exclude-pad": True}),
    *(Layer("AdaptiveAvgPool-8", X, sizes) for sizes in ([1, 1], [3, 5], [9, 8])),
    *(Layer("AdaptiveMaxPool-8", x, [3, 5], index_element_type="i32") for x in (X, X.round())),
)
def test_pooling(layer):
    layer.check()


def interpolate(target, axes=(2, 3), **attributes):
    calculation = "scales" if isinstance(target[0], float) else "sizes"
    return Layer("Interpolate-11", X, target, list(axes), shape_calculation_mode=calculation, share=1e-4, **attributes)


@each(
    *(
        Layer("Interpolate-1", X, [12, 5], axes=[2, 3], mode=mode, align_corners=corners, pads_begin=[0], pads_end=[0])
        for mode in ("nearest", "linear", "cubic")
        for corners in (True, False)
    ),
    Layer("Interpolate-4", X, [10, 4], [1.5, 0.6], [2, 3], mode="linear_onnx", shape_calculation_mode="scales"),
    Layer("Interpolate-4", X, [2, 4, 10, 4], [1.0] * 4, mode="nearest", shape_calculation_mode="sizes"),
    *(
        interpolate(target, mode="nearest", nearest_mode="simple", coordinate_transformation_mode=coordinates)
        for target in ([11, 5], [1.6, 0.7], [2.0, 3.0])
        for coordinates in ("asymmetric", "tf_half_pixel_for_nn")
    ),
    interpolate([3, 5], mode="linear", antialias=True, oracle=specified),
    interpolate([3, 13], mode="linear", antialias=False),
    interpolate([11, 5], mode="linear", coordinate_transformation_mode="asymmetric"),
    *(
        interpolate(target, mode=mode, cube_coeff=-0.5)
        for mode in ("bilinear_pillow", "bicubic_pillow")
        for target in ([3, 13], [0.6, 1.7])
    ),
    interpolate([12, 5], mode="cubic", pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 2, 1]),
    interpolate([5, 12], axes=(3, 2), mode="linear_onnx", coordinate_transformation_mode="align_corners"),
)
def test_interpolation(layer):
    layer.check()


def pixels(*shape, dtype=np.float32, seed=0):
    return whole(0, 256, *shape, dtype=dtype, seed=seed)


@each(
    *(Layer(f"{name}-8", pixels(2, 6, 8, 1)) for name in ("NV12toRGB", "NV12toBGR", "I420toRGB", "I420toBGR")),
    Layer("NV12toBGR-8", pixels(2, 4, 8, 1, dtype=np.uint8), pixels(2, 2, 4, 2, dtype=np.uint8)),
    Layer("I420toRGB-8", pixels(2, 4, 8, 1), pixels(2, 2, 4, 1), pixels(2, 2, 4, 1, seed=1)),
)
def test_colours(layer):
    layer.check()


def test_conversion_to_nv12_is_the_inverse_of_that_from_it():
    picture = pixels(2, 2, 3, 3, dtype=np.uint8).repeat(2, axis=1).repeat(2, axis=2)
    for order, single in (("RGB", True), ("BGR", False)):
        planes = Layer(f"{order}toNV12-17", picture, single_plane=single).result()
        [back] = Layer(f"NV12to{order}-8", *planes).result()
        assert np.abs(back.astype(int) - picture).max() <= 2


def boxes(*shape, size=1.0):
    low = shares(*shape, 2) * size * 0.6
    return np.concatenate([low, low + (0.1 + shares(*shape, 2, seed=1) * 0.3) * size], axis=-1)


def regions(size):
    return np.hstack([np.array([[0], [1], [1], [0]], np.float32), boxes(4, size=size)])


BOXES, SCORES = boxes(2, 12), shares(2, 3, 12)
LISTING = {"nms_top_k": 8, "keep_top_k": 9, "background_class": 1, "score_threshold": 0.2, "output_type": "i32"}
ORDERS = [
    {"sort_result_type": key, "sort_result_across_batch": across}
    for key in ("score", "classid")
    for across in (True, False)
]


@each(
    *(
        Layer(f"NonMaxSuppression-{opset}", BOXES, SCORES, 4, 0.2, 0.5, sort_result_descending=True)
        for opset in (1, 3, 4, 5, 9)
    ),
    Layer(
        "NonMaxSuppression-9",
        BOXES,
        SCORES,
        4,
        0.3,
        0.1,
        0.0,
        box_encoding="center",
        sort_result_descending=False,
        output_type="i32",
    ),
    Layer("NonMaxSuppression-9", BOXES, SCORES, 4, sort_result_descending=False),
    Layer("NonMaxSuppression-5", BOXES, SCORES, 6, 0.1, 0.3, 0.05, sort_result_descending=True),
    Layer("NonMaxSuppression-9", BOXES, SCORES, 20, 0.1, 0.3, 0.5, box_encoding="center", sort_result_descending=False),
    *(Layer("MulticlassNms-9", BOXES, SCORES, iou_threshold=0.2, **LISTING, **order) for order in ORDERS),
    Layer("MulticlassNms-8", BOXES * 30, SCORES, iou_threshold=0.2, normalized=False, **ORDERS[1]),
    *(Layer("MatrixNms-8", BOXES, SCORES, post_threshold=0.3, **LISTING, **order) for order in ORDERS[:3]),
    Layer(
        "MatrixNms-8", BOXES * 30, SCORES, decay_function="gaussian", gaussian_sigma=1.5, normalized=False, **ORDERS[1]
    ),
)
def test_suppression(layer):
    layer.check()


PROPOSAL = {
    "base_size": 16,
    "pre_nms_topn": 40,
    "post_nms_topn": 12,
    "nms_thresh": 0.4,
    "feat_stride": 8,
    "min_size": 6,
}
PROPOSAL |= {"ratio": [0.5, 2.0], "scale": [1.0, 1.5]}
MAPS = shares(2, 8, 4, 5), noise(2, 16, 4, 5) * 0.3
LIMITS = {"min_size": 5.0, "nms_threshold": 0.4, "pre_nms_count": 30, "post_nms_count": 20}


def floats(*items):
    return np.array(items, np.float32)


@each(
    Layer(
        "RegionYolo-1", noise(2, 16, 3, 4), coords=4, classes=3, num=2, do_softmax=True, axis=1, end_axis=3, mask=[0]
    ),
    Layer(
        "RegionYolo-1",
        noise(2, 16, 3, 4),
        coords=4,
        classes=3,
        num=6,
        do_softmax=False,
        axis=1,
        end_axis=3,
        mask=[0, 1],
    ),
    Layer("Proposal-1", *MAPS, floats(32, 40, 1), **PROPOSAL | {"post_nms_topn": 35}),
    Layer(
        "Proposal-4",
        *MAPS,
        floats(32, 40, 1, 2),
        **PROPOSAL,
        clip_before_nms=False,
        clip_after_nms=True,
        normalize=True,
    ),
    Layer(
        "Proposal-4",
        *MAPS,
        floats(32, 40, 1),
        **PROPOSAL,
        framework="tensorflow",
        box_size_scale=5.0,
        box_coordinate_scale=10.0,
    ),
    *(
        Layer(
            "GenerateProposals-9",
            floats([32, 40, 1], [30, 35, 1.2]),
            boxes(4, 5, 4, size=40),
            MAPS[1],
            shares(2, 4, 4, 5),
            **LIMITS,
            normalized=normalized,
        )
        for normalized in (True, False)
    ),
    Layer(
        "ExperimentalDetectronGenerateProposalsSingleImage-6",
        floats(32, 40, 1),
        boxes(80, size=40),
        MAPS[1][0],
        shares(4, 4, 5),
        **LIMITS,
    ),
    Layer(
        "ExperimentalDetectronPriorGridGenerator-6",
        boxes(3),
        X,
        noise(2, 3, 21, 32),
        flatten=True,
        h=0,
        w=0,
        stride_x=0.0,
        stride_y=0.0,
    ),
    Layer(
        "ExperimentalDetectronPriorGridGenerator-6",
        boxes(3),
        X,
        noise(2, 3, 21, 32),
        flatten=False,
        h=0,
        w=0,
        stride_x=2.0,
        stride_y=5.0,
    ),
    Layer("ExperimentalDetectronTopKROIs-6", boxes(9), shares(9), max_rois=4),
    *(
        Layer(
            "ExperimentalDetectronDetectionOutput-6",
            boxes(9, size=40),
            noise(9, 12) * 4,
            shares(9, 3),
            floats([32, 30, 1]),
            score_threshold=0.3,
            nms_threshold=0.3,
            max_delta_log_wh=1.0,
            num_classes=3,
            post_nms_count=5,
            max_detections_per_image=most,
            class_agnostic_box_regression=False,
            deltas_weights=[10.0, 10.0, 5.0, 5.0],
        )
        for most in (4, 20)
    ),
)
def test_proposals(layer):
    layer.check()


POOLED = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.5}
ITEMS = np.array([0, 1, 1, 0])
SENSITIVE = {"output_dim": 2, "group_size": 2, "spatial_bins_x": 2, "spatial_bins_y": 3}


@each(
    Layer("ROIAlign-3", X, boxes(4, size=16), ITEMS, **POOLED, sampling_ratio=0, mode="avg"),
    *(
        Layer("ROIAlign-9", X, boxes(4, size=16), ITEMS, **POOLED, sampling_ratio=2, mode=mode, aligned_mode=aligned)
        for mode in ("avg", "max")
        for aligned in ("asymmetric", "half_pixel", "half_pixel_for_nn")
    ),
    *(
        Layer("ROIAlignRotated-15", X, shares(4, 5) * 14, ITEMS, **POOLED, sampling_ratio=2, clockwise_mode=turn)
        for turn in (True, False)
    ),
    Layer("ROIPooling-2", X, regions(16), output_size=[2, 3], spatial_scale=0.5, method="max"),
    Layer("ROIPooling-2", X, regions(1.3), output_size=[1, 3], spatial_scale=1.0, method="bilinear"),
    Layer(
        "ROIPooling-2",
        X,
        regions(16) * floats([1], [1], [-1], [1]),
        output_size=[2, 3],
        spatial_scale=0.5,
        method="max",
    ),
    Layer("PSROIPooling-1", noise(2, 8, 7, 8), regions(18), **SENSITIVE, spatial_scale=0.5, mode="average"),
    Layer("PSROIPooling-1", noise(2, 12, 7, 8), regions(1), **SENSITIVE, spatial_scale=1.0, mode="bilinear"),
    *(
        Layer(
            "DeformablePSROIPooling-1",
            noise(2, 8, 7, 8),
            regions(18),
            *offsets,
            **SENSITIVE,
            spatial_scale=0.5,
            mode="bilinear_deformable",
            trans_std=0.1,
            part_size=2,
        )
        for offsets in ([], [noise(4, 4, 2, 2)])
    ),
    *(
        Layer(
            "ExperimentalDetectronROIFeatureExtractor-6",
            boxes(9, size=600),
            noise(1, 2, 16, 16),
            noise(1, 2, 8, 8),
            output_size=2,
            sampling_ratio=2,
            pyramid_scales=[32, 64],
            aligned=aligned,
        )
        for aligned in (True, False)
    ),
)
def test_regions(layer):
    layer.check()
