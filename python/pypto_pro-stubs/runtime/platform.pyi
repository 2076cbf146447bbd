from tilepipe.runtime.platform import PlatformInfo as PlatformInfo
from tilepipe.runtime.platform import get_platform_info as get_platform_info
