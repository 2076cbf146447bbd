from pypto_pro import language as language
