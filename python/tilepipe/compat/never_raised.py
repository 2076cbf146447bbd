"""Classes that device code imports and names in `except` clauses, for conditions that Tilepipe does not have."""

from tilepipe.errors import Error, KernelWarning


class KeyNotFound(Error, KeyError): ...


class BadFd(Error, OSError): ...


class CommonInner(Error, RuntimeError): ...


class PassInner(Error, RuntimeError): ...


class CodegenInner(Error, RuntimeError): ...


class CapacityUnknown(KernelWarning): ...


class CheckSkipped(KernelWarning): ...


class MutexMismatch(KernelWarning): ...
