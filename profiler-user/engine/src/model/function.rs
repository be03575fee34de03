//! A function, and a line in one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// Demangled.
    pub name: String,
    pub raw_name: String,
    pub file: String,
    /// 0 when unknown.
    pub start_line: u32,
}

impl Function {
    pub fn called(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { raw_name: name.clone(), name, ..Self::default() }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len() + self.raw_name.len() + self.file.len()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Line {
    pub function: Arc<Function>,
    /// 0 when unknown.
    pub line: u32,
}

impl From<Function> for Line {
    fn from(function: Function) -> Self {
        Self { function: Arc::new(function), line: 0 }
    }
}
