from pypto_pro import language as language
from tilepipe.frontend.enums import DataType as DataType
