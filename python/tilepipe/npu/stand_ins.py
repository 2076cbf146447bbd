"""The stand-ins for `torch_npu`, `npugraph_ex` and `pypto`, which are served only once the emulated device is on."""

from tilepipe.compat.finder import Refused, TableFinder, attributes_from
from tilepipe.npu.availability import require_device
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
            "__version__",
        ),
        "torch_npu.contrib.transfer_to_npu": "tilepipe.npu.transfer_to_npu",
        "torch_npu.npu": "tilepipe.npu.device",
        "torch_npu.npu.amp": "tilepipe.npu.amp",
        "torch_npu.profiler": "tilepipe.npu.profiler",
    },
    # Importing torch loads the device's modules, so torch goes first.
    needs={"torch_npu": require_device, "npugraph_ex": require_device},
)
