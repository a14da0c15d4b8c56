"""Module: the base of every layer and model."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

from ..arrays import dtypes
from ..arrays.devices import DeviceLike
from ..engine.hooks import RemovableHandle
from ..engine.mode import mode
from ..ops.transfer import destination
from ..ops.writes import check_writable
from ..tensors.copying import copy_state
from ..tensors.creation import as_tensor
from ..tensors.tensor import Tensor
from . import loading
from .loading import EXTRA_STATE, IncompatibleKeys, overrides
from .members import Members
from .parameter import Parameter

T = TypeVar("T")
Hooks = dict[Any, Callable[..., Any]]


class Module:
    """A function with state. Subclass it, set attributes in `__init__`, and write `forward`.

    An attribute that is a Parameter is learned, and one that is a Module is a child. Nothing looks
    inside a plain list or dict: use ModuleList, ModuleDict or ParameterList.
    """

    # An instance gets its own value only when it needs one, so that a compiled step checks little.
    training = True
    _buffer_names: tuple[str, ...] = ()
    _unsaved_buffers: tuple[str, ...] = ()  # The buffers that stay out of `state_dict`.
    _forward_hooks: tuple[Hooks, Hooks] | None = None  # To call before `forward`, and after.
    _backward_hooks: Hooks | None = None
    _shown: tuple[str, ...] = ()  # The attributes that `print` shows.
    _version: int | None = None  # If a class sets it, it is saved for `_load_from_state_dict`.

    # PyTorch's tables, which course code reads.
    _modules = Members("_own_children", "add_module")
    _parameters = Members("_own_parameters", "register_parameter")
    _buffers = Members("_own_buffers", "register_buffer")

    def __init__(self) -> None:
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method; define one")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_hooks is None:
            return self.forward(*args, **kwargs)
        before, after = self._forward_hooks
        for hook in list(before.values()):
            if (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        call = None
        if self._backward_hooks and mode.grad_enabled:
            from .backward_hooks import HookedCall  # Few programs need it.

            call = HookedCall(self, list(self._backward_hooks.values()))
            args = call.inputs(args)
        output = self.forward(*args, **kwargs)
        for hook in list(after.values()):
            if (changed := hook(self, args, output)) is not None:
                output = changed
        return output if call is None else call.outputs(output)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, args)` before each forward. It may return other arguments."""
        self._forward_hooks = self._forward_hooks or ({}, {})
        return RemovableHandle(self._forward_hooks[0], hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, args, output)` after each forward. It may return another output."""
        self._forward_hooks = self._forward_hooks or ({}, {})
        return RemovableHandle(self._forward_hooks[1], hook)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` when the inputs' gradients are known.

        Both are tuples, for the positional arguments and for the outputs. The hook may return
        another `grad_input`.
        """
        self._forward_hooks = self._forward_hooks or ({}, {})
        if self._backward_hooks is None:
            self._backward_hooks = {}
        hooks, earlier = self._backward_hooks, list(self._backward_hooks)
        handle = RemovableHandle(hooks, hook)
        if prepend:
            hooks.update({key: hooks.pop(key) for key in earlier})
        return handle

    # Adding state.

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        for kind in (Parameter, Module):
            if isinstance(old, kind) and not isinstance(value, Parameter):
                self._check_kind(name, value, kind)
            elif isinstance(value, kind) and not isinstance(old, kind):
                self._forget_member(name)  # It takes its place in the order now.
        if name in self._buffer_names:
            self._check_kind(name, value, Tensor)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._forget_member(name)

    def _forget_member(self, name: str) -> None:
        vars(self).pop(name, None)
        if name in self._buffer_names:
            self._buffer_names = _without(self._buffer_names, name)
            self._unsaved_buffers = _without(self._unsaved_buffers, name)

    def _check_kind(self, name: str, value: Any, kind: type) -> None:
        if value is not None and not isinstance(value, kind):
            advice = "; wrap it in nn.Parameter, or assign to .data" if kind is Parameter else ""
            raise TypeError(
                f"{type(self).__name__}.{name} must be a {kind.__name__} or None, not "
                f"{type(value).__name__}{advice}"
            )

    def _register_member(self, name: str, value: Any, kind: type) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a {kind.__name__}'s name must be a string, not {name!r}")
        if not name or "." in name:
            raise KeyError(f"a {kind.__name__}'s name cannot be empty or have a dot: {name!r}")
        self._check_kind(name, value, kind)
        old = getattr(self, name, None)
        same_kind = name in self._buffer_names if kind is Tensor else isinstance(old, kind)
        if old is not None and not same_kind:
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}; rename it")
        setattr(self, name, value)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register_member(name, module, Module)

    register_module = add_module

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register_member(name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not learned: `to` moves it and, if persistent, it is saved."""
        if isinstance(tensor, Parameter):
            tensor = tensor.detach()
        self._register_member(name, tensor, Tensor)
        if name not in self._buffer_names:
            self._buffer_names += (name,)
        if not persistent:
            self._unsaved_buffers += (name,)
        elif name in self._unsaved_buffers:
            self._unsaved_buffers = _without(self._unsaved_buffers, name)

    # Finding state.

    def _own(self, kind: type[T]) -> list[tuple[str, T]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, kind)]

    def _own_parameters(self) -> list[tuple[str, Parameter]]:
        return self._own(Parameter)

    def _own_children(self) -> list[tuple[str, Module]]:
        return self._own(Module)

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        found = ((name, getattr(self, name)) for name in self._buffer_names)
        return [(name, buffer) for name, buffer in found if buffer is not None]

    def _find(self, target: str, kind: type[T]) -> T:
        found: Any = self
        for name in target.split(".") if target else ():
            if not hasattr(found, name):
                raise AttributeError(
                    f"{target!r}: {type(found).__name__} has no attribute {name!r}"
                )
            found = getattr(found, name)
        if not isinstance(found, kind):
            raise AttributeError(f"{target!r} is a {type(found).__name__}, not a {kind.__name__}")
        return found

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path, such as "layers.0"."""
        return self._find(target, Module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path, such as "layers.0.weight"."""
        return self._find(target, Parameter)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _distinct(self._own(Module))

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all those under it, each with its dotted path."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self
            for name, child in self._own(Module):
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def _named_members(
        self, own: Callable[[Module], list[tuple[str, T]]], prefix: str, recurse: bool, once: bool
    ) -> Iterator[tuple[str, T]]:
        modules = self.named_modules(None, prefix, once) if recurse else [(prefix, self)]
        found = ((_join(path, name), x) for path, module in modules for name, x in own(module))
        return _distinct(found) if once else found

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_members(Module._own_parameters, prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_members(Module._own_buffers, prefix, recurse, remove_duplicate)

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """What there is to learn. A weight that two layers share is listed once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    # Changing it.

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch statistics on, or off, here and in every child."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, not {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            if set_to_none:
                parameter._grad = None
            elif parameter._grad is not None:
                parameter._grad.detach_().zero_()

    def to(self, *args: Any, non_blocking: bool = False, **kwargs: Any) -> Self:
        """Move to a device or a floating dtype. Each Parameter stays the same object."""
        xp, dtype = destination(*args, **kwargs)
        if dtype is not None and dtype.kind not in dtypes.FLOATS:
            raise TypeError(f"to: a module takes only a floating dtype, not {dtype}")

        def moved(x: Tensor) -> Tensor:
            return x.to(device=xp and xp.device, dtype=dtype if x.is_floating_point() else None)

        for parameter in self.parameters():
            grad = parameter.grad
            parameter.data = moved(parameter.data)
            if grad is not None:
                parameter.grad = moved(grad)
        buffers = {buffer: moved(buffer) for buffer in self.buffers()}
        for module in self.modules():
            for name, buffer in module._own_buffers():
                setattr(module, name, buffers[buffer])
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: DeviceLike = None) -> Self:
        return self.to("cuda" if device is None else device)

    def half(self) -> Self:
        return self.to(dtypes.float16)

    def bfloat16(self) -> Self:
        return self.to(dtypes.bfloat16())

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    # Saving and loading.

    def _own_state(self) -> list[tuple[str, Tensor]]:
        saved = [(name, x) for name, x in self._own_buffers() if name not in self._unsaved_buffers]
        return [*self._own_parameters(), *saved]

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to save more than parameters and buffers."""
        raise NotImplementedError(f"{type(self).__name__} has no get_extra_state method")

    def set_extra_state(self, state: Any) -> None:
        """`load_state_dict` calls this with a copy of what `get_extra_state` returned."""
        raise NotImplementedError(f"{type(self).__name__} has no set_extra_state method")

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters, buffers and extra state by name. It is no copy: deepcopy it to keep it."""
        state: Any = OrderedDict() if destination is None else destination
        loading.note_version(state, prefix, self._version)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._own(Module):
            loading.save_child(child, state, f"{prefix}{name}.", keep_vars)
        return state  # type: ignore[no-any-return]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Add this module's own entries, without its children's."""
        for name, x in self._own_state():
            destination[prefix + name] = x if keep_vars else x.data
        if overrides(self, "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy tensors or arrays into this module. If any does not fit, nothing is changed."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state_dict).__name__}")
        with contextlib.ExitStack() as undo:
            for path, module in self.named_modules():
                module._prepare_to_load(state_dict, path and f"{path}.", undo)
            keys = loading.load(self, state_dict, strict)
            undo.pop_all()
        return keys

    def _prepare_to_load(
        self, state: Mapping[str, Any], prefix: str, undo: contextlib.ExitStack
    ) -> None:
        """A lazy layer takes its size from the state, and tells `undo` how to forget it again."""

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own entries, and add to the lists whatever does not fit."""
        own = {prefix + name: x.data for name, x in self._own_state()}
        for key in (key for key in own if key in state_dict):
            value, shape = state_dict[key], tuple(own[key].shape)
            if not hasattr(value, "shape"):
                error_msgs.append(f"{key} is a {type(value).__name__}, not a tensor")
            elif (given := tuple(value.shape)) != shape:
                error_msgs.append(f"size mismatch for {key}: got {given}, needs {shape}")
            else:
                check_writable(f"load_state_dict: {key}", own[key])
                value = as_tensor(value).detach()
                if not local_metadata.get("dry_run"):
                    own[key].copy_(value)

        known = dict.fromkeys(own)
        if overrides(self, "set_extra_state"):
            known[extra := prefix + EXTRA_STATE] = None
            if extra in state_dict:
                self.set_extra_state(copy_state(state_dict[extra]))
        if strict:
            children = tuple(f"{prefix}{name}." for name, _ in self._own(Module))
            here = (key for key in state_dict if key.startswith(prefix))
            missing_keys += [key for key in known if key not in state_dict]
            unexpected_keys += [k for k in here if k not in known and not k.startswith(children)]

    # Printing.

    def extra_repr(self) -> str:
        """The settings that `print` shows."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        children = [f"({name}): {child!r}" for name, child in self._own(Module)]
        if not children and len(lines) < 2:
            return f"{type(self).__name__}({''.join(lines)})"
        body = "\n".join(lines + children).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _without(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(other for other in names if other != name)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _distinct(named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    """Each object under the first of its names."""
    seen = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value
