from tilepipe.language.tiling_key import TilingKeyField as TilingKeyField
