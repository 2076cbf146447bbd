"""The stand-ins for `torch_npu`, `npugraph_ex` and `pypto`, which are served only once the emulated device is on."""

from tilepipe.compat.finder import Refused, TableFinder, attributes_from
from tilepipe.unsupported import NO_IR

STAND_INS = TableFinder(
    {
        "npugraph_ex.scope": attributes_from("tilepipe.npu.device", limit_core_num="_limit_core_num"),
        "pypto": attributes_from("tilepipe.compat.pypto_options", "options"),
        "pypto.error": attributes_from("tilepipe.errors", PyptoError="Error"),
        "pypto.pypto_impl.ir": Refused(NO_IR),
        "torch_npu": attributes_from(
            "tilepipe.npu.operators",
            *("Format", "get_npu_format", "hifloat8", "npu_dtype_cast", "npu_format_cast", "npu_trans_quant_param"),
        ),
        "torch_npu.npu": "tilepipe.npu.device",
        "torch_npu.profiler": "tilepipe.npu.profiler",
    },
    needs={"torch_npu": "torch", "npugraph_ex": "torch"},
)
