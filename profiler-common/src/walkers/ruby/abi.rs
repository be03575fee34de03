//! What Ruby's walker is told.

use bytemuck::{Pod, Zeroable};

/// The settings of an attachment, whose base is the address of the table of symbols' names.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Settings {
    /// From the base to `rb_mComparable`. That module's one variable is its name, so it shows how
    /// such a variable is marked.
    pub comparable: i32,
    pub layout: Layout,
}

/// What moves from one release to the next, mostly offsets. `cargo xtask layouts` checks that the rest
/// does not.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Layout {
    pub context_thread: u16,
    pub thread_context: u16,
    pub frame_size: u16,
    /// In an `rb_iseq_constant_body`.
    pub location: u16,
    pub line_table: u16,
    /// 1 where the first line is a tagged integer.
    pub first_line_shift: u16,
    pub definition_name: u16,
    /// The last symbol whose id is its own serial number.
    pub last_operator: u16,
    pub singleton_flag: u16,
    /// Where a short string has its bytes.
    pub embedded_text: u16,
    /// One of [`class_form`], and the offsets that it needs.
    pub class_form: u16,
    pub class_name: u16,
    pub class_attached: u16,
    pub thread_vm: u16,
    pub vm_shapes: u16,
    pub unused: u16,
}

/// Where a class has its name, and a singleton class the object that it is for.
pub mod class_form {
    /// 3.1: in an entry of a table of variables.
    pub const TABLE: u16 = 0;
    /// 3.2: in the first of an array of variables, whose names are in the class's shape.
    pub const SHAPE: u16 = 1;
    pub const MEMBERS: u16 = 2;
}
