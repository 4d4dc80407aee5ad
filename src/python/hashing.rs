//! Hashing an iterable of documents.

use std::collections::HashMap;
use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyString};

use super::arrays::{Array, optional_slice};
use super::call::{Interpreter, detached};
use super::rows::{Csr, precision};
use crate::Result;
use crate::runtime::Runtime;
use crate::text::hashing::{
    self, Analyzer, Casing, Character, Describe, Documents, Norm, Options, Source, Weights,
};

/// The folding table for one analyzer, filled by `describe(start, stop)` as texts need it.
#[pyclass(frozen, module = "fastlogit._fastlogit")]
struct Alphabet {
    table: Arc<hashing::Alphabet>,
    describe: Py<PyAny>,
}

#[pymethods]
impl Alphabet {
    #[new]
    fn new(analyzer: &str, lowercase: bool, describe: Py<PyAny>) -> PyResult<Self> {
        let analyzer = match analyzer {
            "word" => Analyzer::Word,
            "char" => Analyzer::Char,
            "char_wb" => Analyzer::CharInWord,
            _ => return Err(PyValueError::new_err(format!("unknown analyzer {analyzer:?}"))),
        };
        Ok(Self { table: Arc::new(hashing::Alphabet::new(analyzer, lowercase)), describe })
    }
}

impl Alphabet {
    fn describe(&self, interpreter: &Interpreter, codes: Range<u32>) -> Result<Vec<Character>> {
        let facts: Vec<(Vec<u8>, bool, bool, bool)> = interpreter
            .attach(|py| self.describe.call1(py, (codes.start, codes.end))?.extract(py))?;
        let character = |(folded, space, cased, ignorable)| {
            let casing = match (cased, ignorable) {
                (true, _) => Casing::Cased,
                (_, true) => Casing::Ignorable,
                _ => Casing::Uncased,
            };
            Character { folded, space, casing }
        };
        Ok(facts.into_iter().map(character).collect())
    }
}

/// Borrowing a string's UTF-8 would leave a copy of it in every string that is not ASCII.
fn utf8<'py>(text: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyBytes>> {
    text.encode_utf8().or_else(|_| {
        let encode = text.py().get_type::<PyString>().getattr("encode")?;
        Ok(encode.call1((text, "utf-8", "surrogatepass"))?.cast_into()?)
    })
}

/// `as_text(document, row)` converts or refuses whatever is neither a string nor good bytes.
#[pyclass(frozen, module = "fastlogit._fastlogit")]
struct Hasher {
    core: hashing::Hasher,
    alphabet: Py<Alphabet>,
    weights: Weights<'static>,
    encoding: CString,
    as_text: Py<PyAny>,
}

#[pymethods]
impl Hasher {
    #[new]
    #[pyo3(signature = (alphabet, *, ngram_range, n_features, alternate_sign, stop_words, binary,
        sublinear_tf, norm, encoding, as_text))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        alphabet: Py<Alphabet>,
        ngram_range: (usize, usize),
        n_features: u32,
        alternate_sign: bool,
        stop_words: Vec<Bound<'_, PyString>>,
        binary: bool,
        sublinear_tf: bool,
        norm: Option<&str>,
        encoding: &str,
        as_text: Py<PyAny>,
    ) -> PyResult<Self> {
        let norm = match norm {
            None => None,
            Some("l1") => Some(Norm::L1),
            Some("l2") => Some(Norm::L2),
            Some(other) => return Err(PyValueError::new_err(format!("unknown norm {other:?}"))),
        };
        let stop_words = stop_words.iter().map(|word| Ok(utf8(word)?.as_bytes().to_vec()));
        let options = Options {
            ngrams: ngram_range.0..=ngram_range.1,
            columns: n_features,
            alternate_sign,
            stop_words: stop_words.collect::<PyResult<_>>()?,
        };
        let core = hashing::Hasher::new(alphabet.get().table.clone(), options)?;
        let weights = Weights { binary, sublinear: sublinear_tf, idf: None, norm };
        Ok(Self { core, alphabet, weights, encoding: CString::new(encoding)?, as_text })
    }

    #[pyo3(signature = (documents, idf=None, single=false, n_jobs=None))]
    fn transform<'py>(
        &self,
        documents: &Bound<'py, PyAny>,
        idf: Option<Array<'py, f64>>,
        single: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Csr<'py>> {
        let weights = Weights { idf: optional_slice(&idf)?, ..self.weights };
        let rows = self.consume(documents, n_jobs, |runtime, source, describe| {
            self.core.transform(runtime, source, describe, weights, precision(single))
        })?;
        Ok(Csr::new(documents.py(), rows))
    }

    #[pyo3(signature = (documents, n_jobs=None))]
    fn fit_transform<'py>(
        &self,
        documents: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Csr<'py>, Bound<'py, PyAny>)> {
        let (rows, idf) = self.consume(documents, n_jobs, |runtime, source, describe| {
            self.core.fit_transform(runtime, source, describe, self.weights)
        })?;
        Ok((Csr::new(documents.py(), rows), idf.into_pyarray(documents.py()).into_any()))
    }

    fn terms(&self, document: &Bound<'_, PyAny>) -> PyResult<HashMap<String, (u32, u64)>> {
        let bytes = self.encode(document, 0)?;
        let bytes = bytes.as_bytes();
        detached(document.py(), Some(1), |runtime, interpreter| {
            let mut terms = HashMap::new();
            let describe = |codes| self.alphabet.get().describe(interpreter, codes);
            self.core.terms(runtime, bytes, &describe, |term, column| {
                terms.try_reserve(1).map_err(|_| {
                    crate::runtime::alloc::shortage::<(String, u32, u64)>(terms.len(), "the terms")
                })?;
                terms.entry(String::from_utf8_lossy(term).into()).or_insert((column, 0)).1 += 1;
                Ok(())
            })?;
            Ok(terms)
        })
    }
}

impl Hasher {
    fn encode<'py>(
        &self,
        document: &Bound<'py, PyAny>,
        row: usize,
    ) -> PyResult<Bound<'py, PyBytes>> {
        if let Ok(text) = document.cast::<PyString>() {
            return utf8(text);
        }
        if document.is_instance_of::<PyBytes>()
            && let Ok(text) = PyString::from_encoded_object(document, Some(&self.encoding), None)
        {
            return utf8(&text);
        }
        utf8(self.as_text.bind(document.py()).call1((document, row))?.cast()?)
    }

    fn fill(&self, documents: &Bound<'_, PyIterator>, batch: &mut Documents) -> PyResult<bool> {
        for document in documents {
            batch.push(self.encode(&document?, batch.next_row())?.as_bytes())?;
            if batch.is_full() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn consume<T: Send>(
        &self,
        documents: &Bound<'_, PyAny>,
        n_jobs: Option<isize>,
        work: impl FnOnce(&Runtime, Source, Describe) -> Result<T> + Send,
    ) -> PyResult<T> {
        let iterator = documents.try_iter()?.unbind();
        detached(documents.py(), n_jobs, |runtime, interpreter| {
            work(
                runtime,
                &mut |batch| interpreter.attach(|py| self.fill(iterator.bind(py), batch)),
                &|codes| self.alphabet.get().describe(interpreter, codes),
            )
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Alphabet>()?;
    module.add_class::<Hasher>()
}
