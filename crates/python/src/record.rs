//! Writes a dict as JSON, so that it is read exactly as a file's record is.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};

/// One more than the reader takes, which then names its limit. A dict may contain itself.
const MAX_DEPTH: usize = 129;

pub fn append(record: &Bound<PyAny>, out: &mut Vec<u8>) -> PyResult<()> {
    append_value(record, 0, out).map(drop)
}

/// False once it is too deep, and then nothing more is written.
fn append_value(value: &Bound<PyAny>, depth: usize, out: &mut Vec<u8>) -> PyResult<bool> {
    if depth > MAX_DEPTH {
        return Ok(false);
    }
    if let Ok(text) = value.cast::<PyString>() {
        append_string(text, out)?;
    } else if is_missing(value) {
        out.extend(b"null");
    } else if let Ok(switch) = value.cast::<PyBool>() {
        out.extend(switch.is_true().to_string().bytes());
    } else if let Ok(number) = value.cast::<PyFloat>() {
        let finite = number.value().clamp(f64::MIN, f64::MAX);
        out.extend(serde_json::json!(finite).to_string().bytes());
    } else if let Some(number) = value.cast::<PyInt>().ok().and_then(|n| n.extract::<i128>().ok()) {
        out.extend(number.to_string().bytes());
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        let elements = value.try_iter()?.map(|element| Ok((None, element?)));
        return append_members(elements, *b"[]", depth, out);
    } else if let Ok(mapping) = value.cast::<PyMapping>() {
        let members = mapping.items()?.into_iter().map(|member| {
            let (key, value): (Bound<PyAny>, Bound<PyAny>) = member.extract()?;
            Ok((Some(key.str()?), value))
        });
        return append_members(members, *b"{}", depth, out);
    } else if let Some(plain) = plainer(value) {
        return append_value(&plain, depth + 1, out);
    } else {
        // An image, say. It does no harm unless it is wanted as the text.
        out.extend(b"{}");
    }
    Ok(true)
}

fn append_members<'py>(
    members: impl Iterator<Item = PyResult<(Option<Bound<'py, PyString>>, Bound<'py, PyAny>)>>,
    [open, close]: [u8; 2],
    depth: usize,
    out: &mut Vec<u8>,
) -> PyResult<bool> {
    out.push(open);
    for (number, member) in members.enumerate() {
        let (key, value) = member?;
        out.extend((number > 0).then_some(b','));
        if let Some(key) = key {
            append_string(&key, out)?;
            out.push(b':');
        }
        if !append_value(&value, depth + 1, out)? {
            return Ok(false);
        }
    }
    out.push(close);
    Ok(true)
}

/// `None`, or how pandas marks that.
pub fn is_missing(value: &Bound<PyAny>) -> bool {
    value.is_none()
        || value.cast::<PyFloat>().is_ok_and(|number| number.value().is_nan())
        || is_named(value, &["NAType", "NaTType"])
}

fn is_named(value: &Bound<PyAny>, types: &[&str]) -> bool {
    value.get_type().name().is_ok_and(|name| types.iter().any(|&known| name == known))
}

/// For bytes, UUIDs, NumPy's values, times and decimals.
fn plainer<'py>(value: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    // As it prints: widened, a float32's 0.7 would be less than 0.7.
    if is_named(value, &["float16", "float32"]) {
        return value.py().get_type::<PyFloat>().call1((value.str().ok()?,)).ok();
    } else if is_named(value, &["UUID"]) {
        return value.str().ok().map(Bound::into_any);
    }
    let methods: &[&str] = match value.is_instance_of::<PyBytes>() {
        true => &["decode"],
        false => &["tolist", "isoformat", "__float__"],
    };
    methods.iter().find_map(|&method| value.call_method0(method).ok())
}

fn append_string(text: &Bound<PyString>, out: &mut Vec<u8>) -> PyResult<()> {
    if let Ok(bytes) = text.encode_utf8() {
        let text = String::from_utf8_lossy(bytes.as_bytes());
        serde_json::to_writer(out, &text).expect("writing to memory cannot fail");
        return Ok(());
    }
    // Python escapes half of a surrogate pair, which the reader then counts.
    let escaped = text.py().import("json")?.call_method1("dumps", (text,))?;
    out.extend(escaped.extract::<String>()?.bytes());
    Ok(())
}
