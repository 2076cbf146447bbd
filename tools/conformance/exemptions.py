"""The expected refusals that the conformance tool does not count, and why. docs/conformance.md explains the groups."""

from __future__ import annotations

from fnmatch import fnmatch

#: A verdict, its reason, and the tests as globs of `file::test`, without `test_` and `.py`.
_EXEMPTIONS = [
    (
        "not a kernel",
        "it misuses an object of the compiler in a way that no source can",
        """builder::* builder_control_flow::* registry::* scope_manager::*
        make_tile::builder_treats_address_zero_* argument_conversion::validate_args_dyn_inconsistent""",
    ),
    (
        "not a kernel",
        "it is about programs of IR functions, or their text, which nothing launches",
        """decorator::empty_class_error decorator::undefined_method_call_error decorator::program_without_source_*
        text_parser::parse_reports_syntax_error text_parser::parse_rejects_missing_*""",
    ),
    (
        "not a kernel",
        "it is about the shapes given to the offline compiler",
        "shape_policy::binary_binding_* shape_policy::static_shapes_requires_*",
    ),
    ("not a kernel", "compiling a kernel does not apply this check", "type_converter::*"),
    ("not a kernel", "it tests Python itself", "indexing::string_element_type_raises"),
    (
        "not run",
        "it builds IR, or evaluates an expression, without a kernel around it",
        """matmul_mx::* make_tile::slot_size_* make_tile::builder_* scalar_ops::* operator_spans::*
        expr_evaluator::*""",
    ),
    (
        "not run",
        "its annotation belongs on a helper, and on a kernel would be refused for that alone",
        """shape_resolution::dynamic_policy_is_not_a_tile_* layout_resolution::tile_with_layout_*
        type_resolver::resolve_nested_tuple_error""",
    ),
    (
        "not run",
        "its fault is in an argument of `pl.tensor.*`, which Tilepipe does not have",
        """closure_var_resolution::unsupported_closure_type_* enum_kwarg_resolution::*_kwarg_int_literal_rejected
        enum_kwarg_resolution::dtype_kwarg_int_* enum_kwarg_resolution::*_still_rejected_*
        enum_kwarg_resolution::mixed_enum_int_*""",
    ),
    ("not run", "it calls a decorator, and decorates nothing", "simt::simt_function_requires_max_threads_or_*"),
    (
        "not run",
        "its kernel has a second fault, which Tilepipe meets first",
        "name_validation::global_name_conflict_raises",
    ),
]

#: Words of an error or a finding that is not about the fault that these tests mean.
_UNRELATED = {
    "needs a shape of two extents": "*",
    "must be a scalar or a list of scalars": "struct_array_field_error::err_subscript_nested_struct_*",
    "`astype` needs": "indexing::slice_*",
}


def short_name(file: str, test: str) -> str:
    return f"{file.removeprefix('test_').removesuffix('.py')}::{test.removeprefix('test_')}"


def _is_among(name: str, patterns: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns.split())


def exemption(name: str) -> tuple[str, str] | None:
    """The verdict and the reason."""
    return next(((verdict, why) for verdict, why, patterns in _EXEMPTIONS if _is_among(name, patterns)), None)


def is_unrelated(name: str, message: str) -> bool:
    return any(words in message and _is_among(name, patterns) for words, patterns in _UNRELATED.items())
