from tilepipe.runtime.platform import NpuArch as NpuArch
from tilepipe.runtime.platform import PlatformInfo as PlatformInfo
from tilepipe.runtime.platform import get_memory_limit as get_memory_limit
from tilepipe.runtime.platform import get_platform_info as get_platform_info
from tilepipe.runtime.platform import normalize_arch as normalize_arch
