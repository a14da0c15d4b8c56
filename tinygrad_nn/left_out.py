"""What to say when a program asks for a name of PyTorch's that is not here."""

# For each namespace: patterns of names, and what to do without them.
ADVICE = {
    "": {
        "jit fx export onnx": "For speed use compile, and to keep a model save its state_dict().",
        "autocast amp GradScaler": "Train in float32: remove the autocast block and the scaler.",
        "multiprocessing": "For several processes, use distributed, which runs on MPI.",
        "profiler": "Use Python's cProfile.",
        "hub": "Use vision.models, or download the weights and pass them to load.",
        "complex* cfloat cdouble polar view_as_complex view_as_real fft stft": (
            "There are no complex numbers; keep the real and imaginary parts as two tensors."
        ),
        "sparse sparse_*": "Use a dense tensor, or sum over a list of edges with index_add.",
        "mps xpu": "The devices are 'cpu' and 'cuda'.",
        "quantization ao qint8 quint8": "Keep the weights in float32 or float16.",
        "uint16 uint32 uint64": "Use int32 or int64.",
        "set_default_tensor_type": "Use set_default_dtype and set_default_device.",
        "use_deterministic_algorithms": "On the CPU, manual_seed is enough to repeat a run.",
        "svd qr cholesky slogdet": "Use the function of that name in linalg.",
        "vmap": "Use func.vmap.",
        "special": "Its erf, expm1, log1p, logsumexp and softmax are at the top level.",
    },
    "nn": {
        "*3d": "There are at most two spatial axes; fold the third into the batch or channels.",
        "SyncBatchNorm": "Use BatchNorm1d or BatchNorm2d.",
        "modules": "Import the layers from nn itself.",
        "Upsampling*": "Use Upsample.",
        "*Pad?d": "Use nn.functional.pad.",
        "Lazy*": "Use the plain layer, and give it the size of its input.",
        "Mish": "Use x * tanh(nn.functional.softplus(x)).",
    },
    "nn.parallel": {"Distributed* data_parallel": "Use distributed, which runs on MPI."},
    "nn.functional": {
        "*3d": "There are at most two spatial axes; fold the third into the batch or channels.",
        "grid_sample affine_grid": "To resize, use interpolate.",
        "upsample*": "Use interpolate.",
        "mish": "Use x * tanh(softplus(x)).",
    },
    "optim": {"SparseAdam": "Use Adam, which takes sparse gradients too."},
    "optim.lr_scheduler": {"*LR": "Write its formula as a function, for LambdaLR."},
    "utils.data": {"distributed DistributedSampler": "Use distributed.ShardedLoader."},
    "autograd": {"profiler": "Use Python's cProfile.", "forward_ad": "Use func.jvp."},
    "cuda": {
        "amp": "Train in float32: remove the autocast block and the scaler.",
        "Event": "To time the GPU, call cuda.synchronize() and read the clock.",
        "set_device device": "A process uses one GPU; choose it with CUDA_VISIBLE_DEVICES.",
        "*Tensor": "Use tensor(data, device='cuda').",
    },
    "distributed": {
        "init_process_group destroy_process_group is_initialized is_available all_* ReduceOp": (
            "This module runs on MPI, and has its own functions: see docs/distributed.md."
        ),
    },
    "serialization": {
        "add_safe_globals safe_globals": "load reads only data; save state_dicts and plain values."
    },
    "testing": {"assert_close": "Use assert allclose(actual, expected)."},
    "vision": {"ops": "There are no detection ops."},
    "vision.datasets": {"[A-Z]*": "Use ImageFolder, or write a Dataset."},
    "vision.transforms": {"[A-Z]*": "Wrap a function of one image in Lambda."},
    "vision.transforms.v2": {"[A-Z]*": "Wrap a function of one image in Lambda."},
    "vision.models": {"[A-Za-z]*": "The models are alexnet, vgg16, vgg19 and resnet18, 34 and 50."},
}  # fmt: skip
