"""The core's record of each operation, by the operation's full name, such as "vf.add"."""

from tilepipe import _core

RECORDS = {record.name: record for record in _core.records()}
