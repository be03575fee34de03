//! Interpreters whose frames are not read. Knowing them is enough to tell the user so.

use crate::binary::Elf;
use crate::model::{Recognised, Uninterpreted};

/// What only the interpreter's file exports, and its name.
const INTERPRETERS: [(&str, &str); 4] = [
    ("pypy_main_startup", "PyPy"),
    ("luaJIT_setmode", "LuaJIT"),
    ("lua_pcallk", "Lua"),
    ("lua_pcall", "Lua"),
];
/// A file with more code than this only embeds Lua, and most of its samples miss nothing.
const LUA_BYTES: u64 = 768 << 10;

pub fn recognise(file: &Elf) -> Option<Recognised> {
    let &(_, title) = INTERPRETERS.iter().find(|(symbol, _)| file.exported(symbol).is_some())?;
    let is_embedded =
        title.starts_with("Lua") && file.code_segments().any(|it| it.size > LUA_BYTES);
    let readable = Err(Uninterpreted::UnknownLanguage);
    (!is_embedded).then(|| Recognised { title: title.into(), readable })
}
