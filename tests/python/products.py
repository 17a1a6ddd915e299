"""Small files in the layouts of real products."""

import h5py
import netCDF4
import numpy as np

STRUCT_METADATA = """GROUP=SwathStructure
\tGROUP=SWATH_1
\t\tSwathName="Orbit"
\t\tGROUP=DimensionMap
\t\t\tOBJECT=DimensionMap_1
\t\t\t\tGeoDimension="nXtrack"
\t\t\t\tDataDimension="nXtrackFine"
\t\t\tEND_OBJECT=DimensionMap_1
\t\tEND_GROUP=DimensionMap
\t\tGROUP=GeoField
\t\t\tOBJECT=GeoField_1
\t\t\t\tGeoFieldName="Latitude"
\t\t\t\tDimList=("nTimes","nXtrack")
\t\t\tEND_OBJECT=GeoField_1
\t\tEND_GROUP=GeoField
\t\tGROUP=DataField
\t\t\tOBJECT=DataField_1
\t\t\t\tDataFieldName="NO2"
\t\t\t\tDimList=({swath_dimensions})
\t\t\t\tMaxdimList=("Unlim","Unlim","Unlim")
\t\t\tEND_OBJECT=DataField_1
\t\tEND_GROUP=DataField
\tEND_GROUP=SWATH_1
END_GROUP=SwathStructure
GROUP=GridStructure
\tGROUP=GRID_1
\t\tGridName="Global Map"
\t\tUpperLeftPointMtrs=({left},90000000.000000)
\t\tProjection=HE5_GCTP_GEO
\t\tGROUP=DataField
\t\t\tOBJECT=DataField_1
\t\t\t\tDataFieldName="NO2"
\t\t\t\tDimList=({grid_dimensions})
\t\t\tEND_OBJECT=DataField_1
\t\tEND_GROUP=DataField
\tEND_GROUP=GRID_1
\tGROUP=GRID_2
\t\tGridName="Polar Map"
\t\tProjection=HE5_GCTP_PS
\t\tGROUP=DataField
\t\t\tOBJECT=DataField_1
\t\t\t\tDataFieldName="NO2"
\t\t\t\tDimList=("YDim","nBand","XDim")
\t\t\tEND_OBJECT=DataField_1
\t\tEND_GROUP=DataField
\tEND_GROUP=GRID_2
END_GROUP=GridStructure
END
"""
EOS_GRID = "/HDFEOS/GRIDS/Global Map/Data Fields/NO2"
EOS_SWATH = "/HDFEOS/SWATHS/Orbit/Data Fields/NO2"


def write_tree(path, datasets, attributes=None):
    """Writes datasets or links by path, then attributes by the path of their dataset or group."""
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for node, attrs in (attributes or {}).items():
            (file[node] if node in file else file.create_group(node)).attrs.update(attrs)
    return path


def write_odim(path, stored, what, attributes=None):
    attributes = {"/": {"Conventions": np.bytes_("ODIM_H5/V2_3")}} | (attributes or {})
    write_tree(path, {"dataset2/data1/data": stored}, attributes | {"dataset2/data1/what": what})
    return f"{path}:/dataset2/data1/data"


def write_knmi(path, stored, calibration, dataset="image1/image_data", attributes=None):
    group = dataset.split("/")[0]
    common = {"overview": {"hdftag_version_number": "3.6"}, f"{group}/calibration": calibration}
    write_tree(path, {dataset: stored}, common | (attributes or {}))
    return f"{path}:/{dataset}"


def write_bag(path, depths, corners="0,0 30,20", date="2020"):
    xml = f"<MD><date>{date}</date><gmd:cornerPoints>{corners}</gmd:cornerPoints></MD>"
    write_tree(path, {"BAG_root/elevation": depths}, {"BAG_root": {"Bag Version": "2.0.1"}})
    with h5py.File(path, "a") as file:
        file.create_dataset("BAG_root/metadata", data=np.array(list(xml), "S1"), compression=6)
    return f"{path}:/BAG_root/elevation"


def write_neon(path, stored, attrs, map_info="UTM, 1, 1, 368000, 4307000, 1, 1"):
    dataset = "/SERC/Reflectance/Reflectance_Data"
    datasets = {dataset: stored, "SERC/Reflectance/Metadata/Coordinate_System/Map_Info": map_info}
    write_tree(path, datasets, {dataset: attrs})
    return f"{path}:{dataset}"


def write_hdf_eos(path, dataset, stored, attrs=None, dimensions="YDim,XDim", left=0, latitude=0):
    """StructMetadata continues in a second dataset, from the middle of a line."""
    dimensions = ",".join(f'"{name}"' for name in dimensions.split(","))
    text = STRUCT_METADATA.format(
        swath_dimensions=dimensions if dataset == EOS_SWATH else '"nTimes"',
        grid_dimensions=dimensions,
        left=left,
    )
    split = text.index("Global Map") + 3
    datasets = {
        dataset: stored,
        "HDFEOS INFORMATION/StructMetadata.0": np.array(text[:split], "S32000"),
        "HDFEOS INFORMATION/StructMetadata.1": np.array(text[split:], "S32000"),
    }
    if dataset == EOS_SWATH:
        datasets["HDFEOS/SWATHS/Orbit/Geolocation Fields/Latitude"] = np.full((2, 2), latitude)
    write_tree(path, datasets, {dataset: attrs or {}})
    return f"{path}:{dataset}"


def write_netcdf(path, coordinates, attrs=None):
    """Writes /field of ones. `coordinates` maps each dimension to its values and attributes."""
    with netCDF4.Dataset(path, "w") as file:
        for name, (points, point_attrs) in coordinates.items():
            points = np.asarray(points)
            file.createDimension(name, len(points))
            variable = file.createVariable(name, points.dtype, name)
            variable[:] = points
            variable.setncatts(point_attrs)
        file.createVariable("field", "f4", tuple(coordinates))[:] = 1
        file["field"].setncatts(attrs or {})
    return path
