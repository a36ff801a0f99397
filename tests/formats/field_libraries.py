"""Random datasets written with each format's own library, and what that library reads back.

A writer takes a seed and a slice of rows: the same seed gives batches of one dataset.
"""

import dataclasses
import posixpath
import warnings

import h5py
import netCDF4
import numpy as np
import xarray as xr
import zarr

ROW_COUNT = 12
NUMERIC_DTYPES = ["f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
BIG_ENDIAN_SEEDS = (4, 5)  # NetCDF-4, and both versions of Zarr.


@dataclasses.dataclass
class Node:
    metadata: object
    stored: np.ndarray | None = None
    mask: np.ndarray | bool = False
    scale: float = 1.0


def generate_values(rng, dtype, shape):
    values = rng.normal(60, 15, shape).clip(5, 110)
    if np.dtype(dtype).kind == "f":
        return np.where(rng.random(shape) < rng.choice([0, 0.1]), np.nan, values).astype(dtype)
    return values.astype(dtype)


def apply_byte_order(values, seed):
    return values.astype(values.dtype.newbyteorder(">")) if seed in BIG_ENDIAN_SEEDS else values


def generate_timestamps(rng):
    return 1_700_000_000_000_000_001 + rng.integers(10**9, 10**10, ROW_COUNT).cumsum()


def generate_strings(rng):
    return rng.choice(["", "a", "buoy 7", "é"], ROW_COUNT)


def describe_attributes(attrs):
    return {key: repr(value) for key, value in attrs.items()}


def write_netcdf(path, seed, rows):
    rng = np.random.default_rng(seed)
    is_classic = seed % 3 == 0
    dtypes = ["f4", "f8", "i1", "i2", "i4"] if is_classic else NUMERIC_DTYPES
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC" if is_classic else "NETCDF4") as file:
        for name, length in {"unused": 3, "x": 9, "time": None, "strlen": 8}.items():
            file.createDimension(name, length)
        file.setncatts({"title": "é", "version": np.int16(seed)})

        def add_variable(name, datatype, dims, values, fill=None, **attrs):
            endian = "native"
            if seed in BIG_ENDIAN_SEEDS and datatype in NUMERIC_DTYPES:
                datatype, endian = f">{datatype}", "big"
            node = file.createVariable(name, datatype, dims, fill_value=fill, endian=endian)
            node.set_auto_maskandscale(False)
            node[...] = values[rows] if "time" in dims else values
            node.setncatts(attrs)

        days = rng.random(ROW_COUNT).cumsum()
        add_variable("time", "f8", ("time",), days, units="days since 2000-1-1", calendar="noleap")
        add_variable("x", "f4", ("x",), np.sort(rng.random(9)))
        names = np.char.encode(generate_strings(rng)).astype("S8").view("S1").reshape(-1, 8)
        add_variable("platform", "S1", ("time", "strlen"), names, fill=b" ")
        for index, dtype in enumerate(["f4", *rng.choice(dtypes, 4)]):
            cast, attrs, fill = np.dtype(dtype).type, {"units": "K"}, None
            values, missing = generate_values(rng, dtype, (ROW_COUNT, 9)), []
            if rng.random() < 0.4:
                missing.append(fill := cast(rng.choice([0, 60, 127])))
            else:
                missing.append(cast(netCDF4.default_fillvals[dtype]))
            if rng.random() < 0.4:
                attrs["missing_value"] = np.arange(50, 50 + rng.integers(1, 12), dtype=dtype)
                missing.extend(attrs["missing_value"])
            limit_dtype = rng.choice([dtype, "f8"])
            attrs |= rng.choice(
                [{}, {"valid_range": np.array([40, 80], limit_dtype)}, {"valid_max": cast(75)}]
            )
            if rng.random() < 0.4:
                attrs |= {"scale_factor": rng.choice([0.125, -0.5]), "add_offset": 270.0}
            values.flat[rng.choice(values.size, len(missing), replace=False)] = missing
            add_variable(f"field{index}", dtype, ("time", "x"), values, fill, **attrs)
        if not is_classic:
            sky = file.createEnumType("u1", "sky_type", {"clear": 0, "low cloud": 7})
            add_variable("sky", sky, ("time",), rng.choice(np.uint8([0, 7]), ROW_COUNT))
            add_variable("note", str, ("time",), generate_strings(rng).astype(object))
            add_variable("inner/timestamp", "i8", ("time",), generate_timestamps(rng))
            samples = np.zeros(ROW_COUNT, np.dtype([("id", "i2"), ("volts", "f8")], align=True))
            samples["id"], samples["volts"] = rng.integers(0, 9, ROW_COUNT), rng.random(ROW_COUNT)
            sample_type = file.createCompoundType(samples.dtype, "sample_type")
            add_variable("samples", sample_type, ("time",), samples, comment="compound")


def read_netcdf(path):
    def read_group(group):
        dims = [(name, len(dim), dim.isunlimited()) for name, dim in group.dimensions.items()]
        yield group.path, Node((dims, describe_attributes(vars(group)), list(group.variables)))
        for name, node in group.variables.items():
            node.set_auto_chartostring(False)
            with warnings.catch_warnings(action="ignore"):  # About attributes that it ignores.
                mask = (
                    np.ma.getmaskarray(node[...]) if np.dtype(node.dtype).kind in "iuf" else False
                )
            node.set_auto_maskandscale(False)
            metadata = node.dimensions, str(node.datatype), describe_attributes(vars(node))
            scale = abs(getattr(node, "scale_factor", 1.0))
            yield (
                posixpath.join(group.path, name),
                Node(metadata, np.asarray(node[...]), mask, scale),
            )
        for child in group.groups.values():
            yield from read_group(child)

    with netCDF4.Dataset(path) as file:
        return dict(read_group(file))


def write_hdf5(path, seed, rows):
    rng = np.random.default_rng(seed)
    with h5py.File(path, "w") as file:
        file.attrs.update(fixed=np.bytes_("m"), ascii=b"text", utf8="é", empty=h5py.Empty("f4"))
        file.attrs.update(names=np.bytes_(["a", "bcd"]), words=["a", "é"], enabled=True)
        file["time"] = apply_byte_order(generate_timestamps(rng), seed)[rows]
        file["time"].make_scale("acquisition time")

        def add_dataset(name, values, **options):
            node = file.create_dataset(name, data=apply_byte_order(values, seed)[rows], **options)
            node.dims[0].attach_scale(file["time"])
            return node

        for index, dtype in enumerate(["f2", *rng.choice(NUMERIC_DTYPES, 3)]):
            values, fill = generate_values(rng, dtype, (ROW_COUNT, 9)), rng.choice([None, 60, 127])
            values[rng.integers(ROW_COUNT), 0] = fill or 0
            node = add_dataset(f"run/field{index}", values, fillvalue=fill)
            node.attrs["units"] = np.array(b"K", h5py.string_dtype("utf-8", 4))
            node.attrs["gain"] = rng.random(2).astype("f4")
            node.dims[1].label = rng.choice(["", "channel"])
        sky_dtype = h5py.enum_dtype({"clear": 0, "low cloud": 7}, "u1")
        text_dtype = h5py.string_dtype(rng.choice(["ascii", "utf-8"]))
        fields = [("timestamp", "i8"), ("volts", "f4"), ("sky", sky_dtype), ("note", text_dtype)]
        fields += [("gyro", [("u", "f8"), ("w", "f4", (3,))]), ("code", "S5"), ("on", "?")]
        log = np.zeros(ROW_COUNT, np.dtype(fields, align=bool(seed % 2)))
        log["timestamp"], log["note"] = (
            generate_timestamps(rng),
            np.char.encode(generate_strings(rng)),
        )
        log["sky"], log["on"] = rng.choice([0, 7], ROW_COUNT), rng.random(ROW_COUNT) < 0.5
        log["code"] = np.char.encode(generate_strings(rng))
        for field in (log["volts"], log["gyro"]["u"], log["gyro"]["w"]):
            field[...] = generate_values(rng, "f4", field.shape)
        add_dataset("log", log).attrs["TITLE"] = np.bytes_("a table")
        add_dataset("sky", log["sky"], dtype=sky_dtype)
        add_dataset("note", log["note"], dtype=text_dtype)
        file["view/signal"] = h5py.SoftLink("/run/field1")
        file["view/dangling"] = h5py.SoftLink("/absent")
        file["view/run"] = file["run"]


def describe_hdf5_dtype(dtype):
    if dtype.names:
        return [
            (name, dtype[name].shape, describe_hdf5_dtype(dtype[name].base)) for name in dtype.names
        ]
    return dtype.str, dtype.metadata


def read_hdf5(path):
    nodes = {}
    with h5py.File(path) as file:

        def read_node(name, link):
            if isinstance(link, h5py.SoftLink):
                nodes[name] = Node(link.path)
                return
            node = file[name]
            attrs = {
                key: (repr(node.attrs[key]), describe_hdf5_dtype(node.attrs.get_id(key).dtype))
                for key in node.attrs
                if key not in ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST")
            }
            nodes[name] = Node((attrs, h5py.h5o.get_info(node.id).rc))
            if isinstance(node, h5py.Dataset):
                axes = [(axis.label, axis.keys()) for axis in node.dims]
                fill = node.fillvalue if node.dtype.kind in "iuf" else None
                metadata = attrs, axes, describe_hdf5_dtype(node.dtype), fill
                nodes[name] = Node(metadata, node[...], node[...] == fill if fill else False)

        read_node("/", None)
        file.visititems_links(read_node)
    return nodes


def write_zarr(path, seed, rows):
    rng, version = np.random.default_rng(seed), 2 + seed % 2
    root = zarr.create_group(path, zarr_format=version, attributes={"run": {"by": [1, None]}})

    def add_array(name, values, dims, attrs=(), **options):
        attrs = dict(attrs) | ({"_ARRAY_DIMENSIONS": dims} if version == 2 else {})
        options["dimension_names"] = dims if version == 3 else None
        with warnings.catch_warnings(action="ignore"):  # About dtypes without a specification.
            values = values if values.dtype.kind == "T" else apply_byte_order(values, seed)
            if version == 3 and values.dtype.byteorder == ">":
                options["serializer"] = zarr.codecs.BytesCodec(endian="big")
            root.create_array(name, data=values[rows], attributes=attrs, **options)

    add_array("time", generate_timestamps(rng).astype("M8[ns]"), ["time"])
    add_array("note", generate_strings(rng).astype("T"), ["time"])
    add_array("code", generate_strings(rng).astype("U6"), ["time"])
    add_array("on", rng.random(ROW_COUNT) < 0.5, ["time"])
    for index, dtype in enumerate(["f4", *rng.choice(NUMERIC_DTYPES, 3)]):
        values, fill = generate_values(rng, dtype, (ROW_COUNT, 9)), rng.choice([None, 60, 127])
        if fill:
            values[rng.integers(ROW_COUNT)] = fill  # A chunk that is not written.
        options = {"fill_value": fill, "chunks": (1, 9)}
        add_array(f"inner/field{index}", values, ["time", "x"], {"units": "K"}, **options)


def read_zarr(path):
    root = zarr.open_group(path, mode="r")
    nodes = {}
    for name, node in [("", root), *root.members(None)]:
        nodes[name] = Node((node.metadata.zarr_format, dict(node.attrs)))
        if isinstance(node, zarr.Array):
            dims, fill = getattr(node.metadata, "dimension_names", None), node.fill_value
            mask = node[...] == fill if node.dtype.kind in "iuf" and fill else False
            nodes[name] = Node(
                (dims, dict(node.attrs), repr(fill), node.serializer), node[...], mask
            )
    return nodes


def write_xarray_zarr(path, seed, rows):
    rng = np.random.default_rng(seed)
    variables = {
        name: (("time", "x"), generate_values(rng, "f4", (ROW_COUNT, 9)), {"units": "K"})
        for name in ("plain", "filled", "packed")
    }
    times = np.datetime64("2024-01-01", "ns") + np.arange(ROW_COUNT) * np.timedelta64(1, "h")
    coordinates = {"time": times, "depth": ("x", rng.random(9))}
    encoding = {
        "time": {"units": "hours since 2024-01-01"},
        "filled": {"_FillValue": -9.5},
        "packed": {"dtype": "i2", "_FillValue": -1, "scale_factor": 0.125},
    }
    dataset = xr.Dataset(variables, coordinates).isel(time=rows)
    dataset.to_zarr(path, encoding=encoding, zarr_format=2 + seed % 2, consolidated=False)


def read_xarray_zarr(path):
    dataset = xr.load_dataset(path, engine="zarr", consolidated=False)
    return {
        name: Node(
            (node.dims, node.attrs, name in dataset.coords), node.values, node.isnull().values
        )
        for name, node in dataset.variables.items()
    }


def write_npz(path, seed, rows):
    rng = np.random.default_rng(seed)
    arrays = {
        f"field{index}": generate_values(rng, dtype, ROW_COUNT)
        for index, dtype in enumerate(["f2", *rng.choice(NUMERIC_DTYPES, 3)])
    }
    arrays |= {"time": generate_timestamps(rng).astype("M8[ns]")}
    arrays |= {"note": generate_strings(rng).astype("U6")}
    arrays = {name: apply_byte_order(values, seed) for name, values in arrays.items()}
    if path.suffix == ".npz":
        np.savez(path, **{name: values[rows] for name, values in arrays.items()})
    elif seed % 2:
        np.save(path, np.rec.fromarrays(list(arrays.values()), names=list(arrays))[rows])
    else:
        values = generate_values(rng, rng.choice(NUMERIC_DTYPES), (ROW_COUNT, 5, 4))
        np.save(path, np.asfortranarray(apply_byte_order(values, seed)[rows]))


def read_npz(path):
    if path.suffix == ".npy":
        return {"": Node(None, np.load(path))}
    with np.load(path) as archive:
        return {name: Node(index, archive[name]) for index, name in enumerate(archive)}


FORMATS = {
    "netcdf": (".nc", write_netcdf, read_netcdf),
    "hdf5": (".h5", write_hdf5, read_hdf5),
    "zarr": (".zarr", write_zarr, read_zarr),
    "xarray": (".zarr", write_xarray_zarr, read_xarray_zarr),
    "npz": (".npz", write_npz, read_npz),
    "npy": (".npy", write_npz, read_npz),
}
