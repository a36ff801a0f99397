"""Seeded random tables, built with pyarrow and with pandas."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa

ROW_COUNT = 24
WORDS = ["north", "", "NA", "007", "=1+1", 'é, "quoted"', "two\nlines", "C:\\new"]
BYTES = [b"north", b"", b"\xff\x00\x80", b"C:\\new\\x41", "é".encode()]
INTEGER_DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ARROW_TYPES = [
    *map(pa.type_for_alias, [*INTEGER_DTYPES, "float16", "float32", "float64", "bool", "null"]),
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.binary(16), pa.uuid(), pa.json_()),
    *(pa.date32(), pa.time32("ms"), pa.time64("us"), pa.time64("ns")),
    *(pa.timestamp("ms"), pa.timestamp("ns", "Europe/Berlin"), pa.timestamp("us", "+05:30")),
    *(pa.duration("s"), pa.duration("ns")),
    *(pa.decimal32(7, 2), pa.decimal64(18, 0), pa.decimal128(12, 4), pa.decimal128(38, 18)),
    pa.decimal256(60, 30),
    *(pa.dictionary(pa.int8(), pa.string()), pa.dictionary(pa.int32(), pa.binary())),
]


def create_integers(rng, dtype):
    """Return values from all over the dtype's range, with both of its limits.

    The exception is -2**63, which a feed reserves for the gaps of a nullable column.
    """
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, ROW_COUNT, dtype, endpoint=True)
    values[rng.choice(ROW_COUNT, 2, replace=False)] = max(limits.min, 1 - 2**63), limits.max
    return values


def create_missing_mask(rng):
    """Return no gaps, scattered gaps, or a run that covers the first, a later or every batch."""
    rows = np.arange(ROW_COUNT)
    masks = [rows < 0, rng.random(ROW_COUNT) < 0.2, rows < 10, rows >= 12, rows >= 0]
    return masks[rng.choice(5, p=[0.3, 0.3, 0.15, 0.15, 0.1])]


def create_arrow_column(rng, arrow_type):
    if pa.types.is_dictionary(arrow_type):
        return create_arrow_column(rng, arrow_type.value_type).dictionary_encode().cast(arrow_type)
    if isinstance(arrow_type, pa.BaseExtensionType):
        return create_arrow_column(rng, arrow_type.storage_type).cast(arrow_type)
    pairs = zip(_create_values(rng, arrow_type), create_missing_mask(rng), strict=True)
    return pa.array([None if is_missing else value for value, is_missing in pairs], arrow_type)


def _create_values(rng, arrow_type):
    counts = rng.integers(0, 80_000, ROW_COUNT).tolist()
    if pa.types.is_integer(arrow_type):
        return create_integers(rng, arrow_type.to_pandas_dtype()).tolist()
    if pa.types.is_floating(arrow_type):
        return [*rng.normal(15, 3, ROW_COUNT - 1).tolist(), float("nan")]
    if pa.types.is_decimal(arrow_type):
        digit_count = min(arrow_type.scale, 4)
        return [decimal.Decimal(count - 9999).scaleb(-digit_count) for count in counts]
    if pa.types.is_boolean(arrow_type):
        return [count % 2 == 0 for count in counts]
    if pa.types.is_temporal(arrow_type):
        return counts
    if pa.types.is_null(arrow_type):
        return [None] * ROW_COUNT
    if pa.types.is_fixed_size_binary(arrow_type):
        return [rng.bytes(arrow_type.byte_width) for _ in counts]
    choices = BYTES if "binary" in str(arrow_type) else WORDS
    return [choices[count % len(choices)] for count in counts]


def create_arrow_table(seed):
    """Return a table with a float column "level", and one column of each type."""
    rng = np.random.default_rng(seed)
    columns = {str(arrow_type): create_arrow_column(rng, arrow_type) for arrow_type in ARROW_TYPES}
    table = pa.table(columns | {"level": rng.normal(15, 3, ROW_COUNT)})
    level = pa.field("level", pa.float64(), nullable=False, metadata={"unit": "m"})
    return table.cast(table.schema.set(table.num_columns - 1, level))


def create_frame(seed):
    """Return a DataFrame with a float column "level", and one column of each dtype."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-03-30", periods=ROW_COUNT, freq="7h")
    words = pd.Series(rng.choice(WORDS, ROW_COUNT))
    dtype = rng.choice(INTEGER_DTYPES)
    columns = {
        "nullable": pd.array(create_integers(rng, dtype)),
        "long": pd.array(create_integers(rng, "int64")),
        "boolean": pd.array(rng.random(ROW_COUNT) < 0.5),
        "boolean_objects": pd.Series(rng.random(ROW_COUNT) < 0.5, dtype=object),
        "float32": rng.normal(15, 3, ROW_COUNT).astype("float32"),
        "nullable_float": pd.array(rng.normal(15, 3, ROW_COUNT)),
        "text": words,
        "string": words.astype("string"),
        "kind": pd.Categorical(words, WORDS, ordered=bool(rng.integers(2))),
        "long_kind": pd.Categorical(2**60 + rng.integers(0, 3, ROW_COUNT)),
        "day_kind": pd.Categorical(times.floor("D")),
        "zoned": times.tz_localize("UTC").tz_convert("Europe/Berlin"),
        "period": times.to_period("D"),
        "span": times - times[3],
        "birthday": times.date,
        "clock": [datetime.time(hour, 5, 6, 7) for hour in times.hour],
        "amount": [decimal.Decimal(int(count)).scaleb(-2) for count in times.hour],
        "blob": [BYTES[index] for index in rng.integers(len(BYTES), size=ROW_COUNT)],
    }
    # pandas cannot compare string views.
    arrow_types = [arrow_type for arrow_type in ARROW_TYPES if arrow_type != pa.string_view()]
    for arrow_type in rng.choice(np.array(arrow_types, object), 4, replace=False):
        column = create_arrow_column(rng, arrow_type)
        columns[f"arrow {arrow_type}"] = pd.arrays.ArrowExtensionArray(column)
    frame = pd.DataFrame(columns)
    for name in list(frame)[:-4]:
        missing_mask = create_missing_mask(rng) & (np.arange(ROW_COUNT) != 5)
        frame[name] = frame[name].where(~missing_mask, None)
    frame["plain"], frame["level"] = create_integers(rng, dtype), rng.normal(15, 3, ROW_COUNT)
    indexes = [
        frame.index,
        pd.Index(times.to_numpy(), name="time"),
        pd.MultiIndex.from_arrays([words, 2**60 + np.arange(ROW_COUNT)], names=["site", "serial"]),
    ]
    return frame.set_axis(indexes[seed % len(indexes)])


def create_csv_frame(seed):
    """Return a DataFrame of the types that CSV can hold, with one row that is all gaps."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "time": pd.date_range("2024-03-30 01:00", periods=ROW_COUNT, freq="77min"),
            "long": pd.array(rng.integers(2**53, 2**63 - 1, ROW_COUNT)),
            "count": pd.array(rng.integers(-500, 500, ROW_COUNT)),
            "whole": rng.integers(0, 99, ROW_COUNT).astype(float),
            "tenths": rng.normal(15, 3, ROW_COUNT).round(1),
            "level": rng.normal(0, 1e3, ROW_COUNT),
            "sky": rng.choice(["rain", 'é, "quoted"', "two\nlines"], ROW_COUNT),
        }
    )
    for name in list(frame)[1:]:
        frame[name] = frame[name].where(~create_missing_mask(rng) | (frame.index == 5))
    frame.iloc[14] = None
    return frame
