"""The names that well-known PyTorch courses use, beyond those of test_api.py."""

import pkgutil

import pytest

import tinygrad_nn as tn

NAMES = {
    "tinygrad_nn": """
        bfloat16 short multiply divide subtract range arccos arcsin arctan atan2 nan_to_num cumprod
        median count_nonzero diff diagonal trace tile narrow masked_select take_along_dim index_add
        scatter_add bucketize searchsorted cdist tensordot histc logaddexp broadcast_to
        broadcast_tensors bitwise_and bitwise_or bitwise_not det inverse randint_like
        set_default_dtype get_default_dtype set_default_device set_num_threads get_num_threads
        set_float32_matmul_precision
    """,
    "tinygrad_nn.Tensor": """
        element_size data_ptr stride storage_offset short bfloat16 new_empty random_ squeeze_
        unsqueeze_ index_add_ scatter_add_ index_put_
    """,
    "tinygrad_nn.version": "cuda",
    "tinygrad_nn.linalg": "norm inv det slogdet solve cholesky svd qr eigh",
    "tinygrad_nn.func": "functional_call grad vjp jvp jacrev jacfwd hessian vmap",
    "tinygrad_nn.nn": """
        LazyLinear LazyConv2d LazyBatchNorm1d LazyBatchNorm2d MultiheadAttention
        TransformerEncoderLayer TransformerEncoder TransformerDecoderLayer TransformerDecoder
        Transformer GroupNorm InstanceNorm2d RMSNorm Upsample ReflectionPad2d ZeroPad2d PixelShuffle
        AvgPool1d ConvTranspose1d ParameterDict DataParallel
    """,
    "tinygrad_nn.nn.Module": """
        get_submodule get_parameter get_extra_state set_extra_state register_full_backward_hook
    """,
    "tinygrad_nn.nn.functional": """
        interpolate group_norm instance_norm rms_norm pixel_shuffle avg_pool1d conv_transpose1d
        gumbel_softmax
    """,
    "tinygrad_nn.nn.init": "trunc_normal_",
    "tinygrad_nn.nn.utils": "parameters_to_vector vector_to_parameters",
    "tinygrad_nn.optim": "LBFGS RAdam NAdam",
    "tinygrad_nn.optim.lr_scheduler": """
        LinearLR SequentialLR OneCycleLR CosineAnnealingWarmRestarts
    """,
    "tinygrad_nn.distributions": "Normal Bernoulli Uniform Multinomial Independent kl_divergence",
    "tinygrad_nn.utils.checkpoint": "checkpoint",
    "tinygrad_nn.utils.tensorboard": "SummaryWriter",
    "tinygrad_nn.cuda": """
        current_device memory_allocated max_memory_allocated memory_reserved reset_peak_memory_stats
    """,
    "tinygrad_nn.vision.transforms": """
        Resize CenterCrop RandomResizedCrop Pad RandomRotation RandomVerticalFlip ColorJitter
        Grayscale ToPILImage
    """,
    "tinygrad_nn.vision.transforms.functional": """
        to_tensor to_pil_image resize crop center_crop hflip normalize
    """,
    "tinygrad_nn.vision.transforms.v2": "Compose ToImage ToDtype Normalize Resize",
    "tinygrad_nn.vision.datasets": "ImageFolder CIFAR100",
    "tinygrad_nn.vision.io": "read_image",
    "tinygrad_nn.vision.utils": "make_grid save_image",
    "tinygrad_nn.vision.models": """
        resnet18 resnet34 resnet50 vgg16 vgg19 alexnet ResNet18_Weights ResNet34_Weights
        ResNet50_Weights VGG16_Weights
    """,
}


@pytest.mark.parametrize("path", NAMES)
def test_every_name_exists(path):
    owner = pkgutil.resolve_name(path)
    assert [name for name in NAMES[path].split() if not hasattr(owner, name)] == []


def test_a_function_that_is_also_a_method_in_pytorch_is_one_here():
    torch = pytest.importorskip("torch")
    functions = [name for name in NAMES["tinygrad_nn"].split() if hasattr(torch.Tensor, name)]
    assert [name for name in functions if not hasattr(tn.Tensor, name)] == []
