"""The stand-ins for `torch_npu` and `pypto`, which are served only once the emulated device is on."""

from tilepipe.compat.finder import Refused, TableFinder, attributes_from

STAND_INS = TableFinder(
    {
        "pypto": attributes_from("tilepipe.compat.pypto_options", "options"),
        "pypto.error": attributes_from("tilepipe.errors", PyptoError="Error"),
        "torch_npu": attributes_from(
            "tilepipe.npu.operators",
            *("Format", "get_npu_format", "hifloat8", "npu_dtype_cast", "npu_format_cast", "npu_trans_quant_param"),
        ),
        "torch_npu.npu": "tilepipe.npu.device",
        "torch_npu.profiler": Refused("the device's profiler has nothing to measure on a CPU"),
    },
    needs={"torch_npu": "torch"},
)
