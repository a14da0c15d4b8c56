"""The public names. Course code counts on each of them."""

import inspect
import pkgutil

import pytest

import tinygrad_nn as tn

NAMES = {
    "tinygrad_nn": """
        Tensor Size device dtype Generator tensor as_tensor from_numpy from_dlpack is_tensor zeros
        ones full empty eye arange linspace rand randn randint randperm normal bernoulli multinomial
        zeros_like ones_like full_like empty_like rand_like randn_like meshgrid manual_seed no_grad
        enable_grad inference_mode set_grad_enabled is_grad_enabled set_printoptions save load
        compile pi inf nan float16 float32 float64 int32 int64 uint8 bool float double long
        FloatTensor LongTensor add sub mul div neg pow square sqrt rsqrt reciprocal exp expm1 log
        log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh sigmoid relu erf abs sign floor
        ceil round remainder clamp clip maximum minimum where eq ne lt le gt ge logical_and
        logical_or logical_not isnan isinf isfinite equal allclose all any sum mean prod var std
        norm max min amax amin argmax argmin logsumexp cumsum softmax log_softmax sort argsort topk
        unique nonzero histogram matmul mm bmm mv dot outer einsum reshape flatten squeeze unsqueeze
        transpose permute cat stack split chunk unbind flip roll repeat_interleave tril triu diag
        gather scatter index_select BoolTensor IntTensor ByteTensor finfo iinfo concatenate
        clamp_min bincount
    """,
    "tinygrad_nn.Tensor": """
        shape ndim dtype device data grad grad_fn requires_grad is_leaf is_cuda T mT size dim numel
        nelement item tolist numpy backward retain_grad register_hook requires_grad_ detach clone
        contiguous to cpu cuda type type_as float double long int bool byte view view_as expand
        expand_as repeat t swapaxes ravel masked_fill new_zeros new_ones zero_ fill_ copy_ add_ sub_
        mul_ div_ clamp_ masked_fill_ scatter_ normal_ uniform_ bernoulli_ reshape_as ndimension
    """,
    "tinygrad_nn.autograd": """
        grad Function gradcheck gradgradcheck detect_anomaly Variable
    """,
    "tinygrad_nn.autograd.functional": """
        jacobian hessian
    """,
    "tinygrad_nn.nn": """
        Module Parameter Sequential ModuleList ModuleDict ParameterList Identity Flatten Linear
        Embedding EmbeddingBag Dropout Dropout2d Sigmoid Tanh Hardtanh ReLU LeakyReLU PReLU ELU GELU
        SiLU Softplus Softmax LogSoftmax Conv1d Conv2d ConvTranspose2d MaxPool1d MaxPool2d AvgPool2d
        AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveMaxPool2d BatchNorm1d BatchNorm2d LayerNorm RNN
        LSTM GRU RNNCell LSTMCell GRUCell MSELoss L1Loss SmoothL1Loss BCELoss BCEWithLogitsLoss
        NLLLoss CrossEntropyLoss KLDivLoss MultiMarginLoss MarginRankingLoss TripletMarginLoss SReLU
        Highway HingeLoss MulticlassHingeLoss LogLoss PerceptronLoss LogRankingLoss ReLU6 HuberLoss
        CosineSimilarity LazyLinear LazyConv2d LazyBatchNorm1d LazyBatchNorm2d MultiheadAttention
        TransformerEncoderLayer TransformerEncoder TransformerDecoderLayer TransformerDecoder
        Transformer GroupNorm InstanceNorm2d RMSNorm Upsample ReflectionPad2d ZeroPad2d PixelShuffle
        AvgPool1d ConvTranspose1d ParameterDict DataParallel
    """,
    "tinygrad_nn.nn.Module": """
        parameters named_parameters buffers named_buffers children modules named_modules add_module
        register_buffer register_forward_hook apply train eval zero_grad to cuda cpu float double
        state_dict load_state_dict get_submodule get_parameter get_extra_state set_extra_state
        register_full_backward_hook
    """,
    "tinygrad_nn.nn.functional": """
        linear embedding embedding_bag dropout sigmoid logsigmoid tanh hardtanh relu leaky_relu
        prelu elu gelu silu softplus softmax log_softmax conv1d conv2d conv_transpose2d max_pool1d
        max_pool2d avg_pool2d adaptive_avg_pool2d batch_norm layer_norm scaled_dot_product_attention
        pad one_hot normalize cosine_similarity mse_loss l1_loss smooth_l1_loss binary_cross_entropy
        binary_cross_entropy_with_logits nll_loss cross_entropy kl_div multi_margin_loss
        margin_ranking_loss triplet_margin_loss srelu hinge_loss multiclass_hinge_loss log_loss
        perceptron_loss log_ranking_loss relu6 huber_loss interpolate group_norm instance_norm
        rms_norm pixel_shuffle avg_pool1d conv_transpose1d gumbel_softmax
    """,
    "tinygrad_nn.nn.init": """
        zeros_ ones_ constant_ uniform_ normal_ xavier_uniform_ xavier_normal_ kaiming_uniform_
        kaiming_normal_ orthogonal_ calculate_gain
    """,
    "tinygrad_nn.nn.utils": """
        clip_grad_norm_ clip_grad_value_ l1_penalty l2_penalty parameters_to_vector
        vector_to_parameters
    """,
    "tinygrad_nn.nn.utils.rnn": """
        pad_sequence pack_padded_sequence pad_packed_sequence
    """,
    "tinygrad_nn.optim": """
        Optimizer SGD Adagrad Adadelta RMSprop Adam AdamW LBFGS RAdam NAdam
    """,
    "tinygrad_nn.optim.lr_scheduler": """
        LambdaLR StepLR MultiStepLR ExponentialLR CosineAnnealingLR ReduceLROnPlateau LinearLR
        SequentialLR OneCycleLR CosineAnnealingWarmRestarts
    """,
    "tinygrad_nn.utils.checkpoint": "checkpoint",
    "tinygrad_nn.utils.data": """
        Dataset TensorDataset Subset DataLoader RandomSampler random_split ConcatDataset
    """,
    "tinygrad_nn.cuda": """
        is_available device_count synchronize manual_seed manual_seed_all empty_cache
        get_device_name
    """,
    "tinygrad_nn.accelerator": """
        is_available current_accelerator
    """,
    "tinygrad_nn.distributions": """
        Categorical
    """,
    "tinygrad_nn.distributions.categorical": "Categorical",
    "tinygrad_nn.random": "manual_seed",
    "tinygrad_nn.backends.cudnn": "benchmark deterministic",
    "tinygrad_nn.backends.mps": "is_available",
}
# More, from a census of well-known courses.
COURSE_NAMES = {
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
NAMES |= {path: f"{NAMES.get(path, '')} {names}" for path, names in COURSE_NAMES.items()}


@pytest.mark.parametrize("path", NAMES)
def test_every_public_name_exists(path):
    owner = pkgutil.resolve_name(path)
    assert [name for name in NAMES[path].split() if not hasattr(owner, name)] == []


def test_a_function_that_is_also_a_method_in_pytorch_is_one_here():
    torch = pytest.importorskip("torch")
    functions = [name for name in NAMES["tinygrad_nn"].split() if hasattr(torch.Tensor, name)]
    assert [name for name in functions if not hasattr(tn.Tensor, name)] == []


def test_all_lists_every_name_that_the_package_imports_for_its_users():
    names = {name for name, x in vars(tn).items() if name[0] != "_" and not inspect.ismodule(x)}
    assert names - set(tn.__all__) == {"TYPE_CHECKING", "import_module"}
