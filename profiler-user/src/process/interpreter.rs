//! The interpreter that a program runs.

use std::rc::Rc;

use super::{Binary, Mapping};
use crate::model::{Address, Attachment, Interpreter, Uninterpreted};

#[derive(Clone)]
pub struct Running {
    binary: Rc<Binary>,
    bias: u64,
}

impl Running {
    /// If the mapping's file has been found, and holds one.
    #[inline]
    pub fn in_mapping(mapping: &Mapping) -> Option<Self> {
        let found = mapping.origin.as_ref()?.binary.borrow();
        let binary = found.as_ref().ok()?;
        let bias = binary.info.interpreter.as_ref()?.bias(&mapping.region)?;
        Some(Self { binary: binary.clone(), bias })
    }

    fn interpreter(&self) -> Option<&Interpreter> {
        self.binary.info.interpreter.as_deref()
    }

    pub fn title(&self) -> &str {
        self.interpreter().map_or("", |interpreter| &interpreter.found.title)
    }

    /// The runtime and the base that a sample's frames must have been read with.
    pub fn identity(&self) -> Result<(u16, Address), Uninterpreted> {
        let interpreter = self.interpreter().ok_or(Uninterpreted::UnknownBuild)?;
        let readable = interpreter.found.readable.as_ref().map_err(|&reason| reason)?;
        Ok((interpreter.runtime, Address(readable.base.0.wrapping_add(self.bias))))
    }

    pub fn attachment(&self) -> Option<Attachment> {
        let (runtime, base) = self.identity().ok()?;
        let settings = self.interpreter()?.found.readable.as_ref().ok()?.settings.clone();
        Some(Attachment { runtime, base, settings })
    }

    /// Whether the address is in the interpreter's own file.
    pub fn has_code_at(&self, address: Address) -> bool {
        let address = address.0.wrapping_sub(self.bias);
        let mut code = self.interpreter().into_iter().flat_map(|interpreter| &interpreter.code);
        code.any(|segment| address.wrapping_sub(segment.address.0) < segment.size)
    }
}

impl PartialEq for Running {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.binary, &other.binary) && self.bias == other.bias
    }
}
