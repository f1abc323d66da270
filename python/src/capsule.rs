//! Arrow's PyCapsule interface.

use std::ffi::CStr;

use arrow_array::RecordBatchReader;
use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_schema::{Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::raised;

const SCHEMA: &CStr = c"arrow_schema";
const STREAM: &CStr = c"arrow_array_stream";

pub struct ArrowSchema(pub SchemaRef);

impl FromPyObject<'_, '_> for ArrowSchema {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let capsule = object.call_method0("__arrow_c_schema__")?.cast_into::<PyCapsule>()?;
        // SAFETY: a capsule of this name holds a schema, and it is alive while that is read.
        let schema = unsafe { capsule.pointer_checked(Some(SCHEMA))?.cast::<FFI_ArrowSchema>().as_ref() };
        Ok(Self(Schema::try_from(schema).map_err(|error| raised(error.into()))?.into()))
    }
}

pub fn import_stream(table: &Bound<'_, PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    // SAFETY: a capsule of this name holds a stream. It is moved out, and marked as released.
    let stream =
        unsafe { FFI_ArrowArrayStream::from_raw(capsule.pointer_checked(Some(STREAM))?.cast().as_ptr()) };
    RecordBatchStreamReader::try_new(stream).map_err(|error| raised(error.into()))
}

pub fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = FFI_ArrowSchema::try_from(schema).map_err(|error| raised(error.into()))?;
    PyCapsule::new_with_value(py, schema, SCHEMA)
}

pub fn export_stream(
    py: Python<'_>,
    reader: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
}
