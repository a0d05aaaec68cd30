"""Writes arrow.parquet, which has the types and encodings that DuckDB does not write. Needs pyarrow."""
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

table = pa.table({
    "flag": [True, None, False],
    "word": ["apple", None, "apply"],
    "code": pa.array([b"abc", None, b"abd"], pa.binary(3)),
    "half": pa.array([-1.5, None, 2 ** -24], pa.float16()),
    "wide": pa.array([Decimal("-1234567890123456789012.500000000000000007"), None, Decimal("7e-18")], pa.decimal256(40, 18)),
    "old": pa.array([-1000, None, 86_400_000_001_000], pa.timestamp("ns")),
    "clock": pa.array([1, None, 86_399_999], pa.time32("ms")),
    "nothing": pa.nulls(3),
    "lists": [[[1], [], None], None, []],
})
pq.write_table(table, "arrow.parquet", data_page_version="2.0", use_dictionary=False, store_schema=False,
               use_deprecated_int96_timestamps=True, write_page_checksum=True,
               column_encoding={"flag": "RLE", "word": "DELTA_BYTE_ARRAY", "code": "DELTA_BYTE_ARRAY", "half": "BYTE_STREAM_SPLIT"})
